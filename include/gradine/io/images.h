// Pictures, and folders of them, as a network's input. Part of gradine::io.
// docs/pictures.md has the rules and the limits.
#pragma once

#include <gradine/trainer.h>

#include <filesystem>
#include <map>
#include <optional>

namespace gradine::io {

/// What becomes of a picture whose proportions are not the input's.
enum class Fit : std::uint8_t {
  crop,     ///< The largest part from its middle that has those proportions.
  stretch,  ///< All of it.
};

/// From a picture to an example. The defaults are those of most networks from ImageNet.
struct Preprocessing {
  /// [3, H, W] for red, green and blue, or [1, H, W] for grey.
  Shape shape{3, 224, 224};
  Fit fit = Fit::crop;
  /// Values from 0 to 1 become `(value - mean) / deviation`. Each has one number for each channel,
  /// or one for all. Without any, they are ImageNet's: 0.485, 0.456, 0.406 and 0.229, 0.224, 0.225,
  /// or for grey 0.449 and 0.226.
  std::vector<double> mean{};
  std::vector<double> deviation{};

  bool operator==(const Preprocessing&) const = default;
};

/// How training varies pictures. `{0, 1}` leaves them as they are.
struct Augmentation {
  /// The chance that left and right change places.
  double flip = 0.5;
  /// An example shows a part of what it otherwise would, anywhere in the picture: from this share
  /// of the area, to all.
  double crop = 0.7;
  /// The chance that top and bottom change places.
  double flip_vertical = 0;
  /// Or it shows more, up to this many times the area, with the mean colour around the picture.
  double zoom_out = 1;
  /// Brightness, contrast and saturation each change by up to this share.
  double colour = 0;
};

/// A part of an axis, in coordinates from 0 to 1. It is mirrored if `end` is below `begin`.
struct AxisRange {
  double begin = 0;
  double end = 1;
};

/// A part of the upright picture. It may reach beyond the picture.
struct Window {
  AxisRange x;
  AxisRange y;
};

/// What an example shows of a picture, whose upright size in pixels is given too.
struct View {
  Window window;
  std::int64_t width = 0;
  std::int64_t height = 0;
};

/// Decodes a picture, turns it upright and resizes it. Returns f32 of `preprocessing.shape`.
/// Throws `FileError`, or `InvalidArgument` for preprocessing that makes no sense.
GRADINE_API Tensor read_image(const std::filesystem::path& file,
                              const Preprocessing& preprocessing = {});

/// The same into `example`, which is augmented if there is a seed. Boxes and masks must follow the
/// result's window.
GRADINE_API View load_picture(const std::filesystem::path& file, const Preprocessing& preprocessing,
                              const Augmentation& augmentation, std::optional<std::uint64_t> seed,
                              std::span<float> example);

/// A picture, and the number of its class.
struct LabelledImage {
  std::filesystem::path file;
  std::int64_t label = 0;
};

/// A picture that cannot be read.
struct SkippedImage {
  std::filesystem::path file;
  /// One line, with its name and the cause.
  std::string message;
};

/// What `read_image_folder` found.
struct ImageFolder {
  /// The subfolders' `normalized` names, sorted by their bytes. A label is a place in this list.
  std::vector<std::string> classes;
  std::vector<LabelledImage> train;
  /// May be empty.
  std::vector<LabelledImage> validation;
  std::vector<SkippedImage> skipped;
};

/// A picture, the number of its class, and what tells it from other pictures.
struct SurveyedImage {
  std::filesystem::path file;
  std::int64_t label = 0;
  /// A hash of the decoded picture. It is the same on every machine, and for a copy under another
  /// name, with other metadata or in another lossless format.
  std::uint64_t fingerprint = 0;
};

/// What `survey_image_folder` found.
struct FolderSurvey {
  /// The subfolders' `normalized` names, sorted by their bytes. A label is a place in this list.
  std::vector<std::string> classes;
  /// Each is sorted by class, then by path, and no fingerprint is in both. Either may be empty.
  std::vector<SurveyedImage> train;
  std::vector<SurveyedImage> validation;
  /// If not, the validation set was held out by fingerprint.
  bool has_validation_folder = false;
  /// Where the class folders lie. Empty for a split that has no folder, or was left unread.
  std::filesystem::path train_folder;
  std::filesystem::path validation_folder;
  std::vector<SkippedImage> skipped;
  /// All else that was left out or assumed, as one printable line each.
  std::vector<std::string> notes;
};

struct FolderOptions {
  /// Where there is no `val/`, each picture is held out with this chance, by its fingerprint and
  /// the seed alone. One picture of each class always stays.
  double validation_share = 0.2;
  std::uint64_t seed = 0;
  /// Leaves `train/` unread if there is a `val/`, which then gives the classes.
  bool validation_only = false;
  /// For its threads.
  Context context{};
  /// Is called between pictures, on the calling thread. What it throws ends the survey.
  std::function<void()> on_picture{};
};

/// Lists a folder that has one subfolder for each class, with or without splits such as `train/`
/// and `val/` above them. It decodes each picture once, so that all that it lists can be read.
/// Throws `FileError`.
GRADINE_API FolderSurvey survey_image_folder(const std::filesystem::path& folder,
                                             const FolderOptions& options = {});

/// The same, with only the classes and the pictures.
GRADINE_API ImageFolder read_image_folder(const std::filesystem::path& folder,
                                          const FolderOptions& options = {});

/// Every picture at any depth below a folder, sorted by path, and not yet decoded. What is left out
/// is appended to `notes`. Throws `FileError` if the folder cannot be read.
GRADINE_API std::vector<std::filesystem::path> list_images(
    const std::filesystem::path& folder, std::vector<std::string>* notes = nullptr);

/// Pictures that are decoded as they are needed, and ahead of that. Loading throws `FileError`.
GRADINE_API Dataset image_dataset(std::vector<LabelledImage> images, std::int64_t classes,
                                  const Preprocessing& preprocessing = {},
                                  const Augmentation& augmentation = {});

/// What it takes to use a classifier on pictures, beside the network.
struct ImageTask {
  std::vector<std::string> classes;
  Preprocessing preprocessing;
};

/// Sets the keys "gradine.classes" and "gradine.preprocessing" of a model's metadata, to JSON. A
/// default mean or deviation is written out.
GRADINE_API void store_task(const ImageTask& task, std::map<std::string, std::string>& metadata);
/// Nothing if neither key is there. Throws `InvalidArgument` if they hold anything else.
GRADINE_API std::optional<ImageTask> stored_task(
    const std::map<std::string, std::string>& metadata);

}  // namespace gradine::io
