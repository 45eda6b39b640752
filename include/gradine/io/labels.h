// Pictures with classes, boxes or masks, in the layouts that labelling tools write. Part of
// gradine::io. docs/labels.md has the rules.
//
//   gr::io::LabelledSet set = gr::io::LabelFiles("blood-cells").survey();
#pragma once

#include <gradine/io/images.h>

namespace gradine::io {

enum class LabelKind : std::uint8_t { classes, boxes, masks };

/// In pixels of the upright picture, whose top left corner is at (0, 0).
struct Box {
  double x1 = 0;
  double y1 = 0;
  double x2 = 0;
  double y2 = 0;

  double area() const { return (x2 - x1) * (y2 - y1); }
  bool operator==(const Box&) const = default;
};

struct Object {
  Box box;
  std::int64_t label = 0;
  /// COCO's mark for many objects in one box, in which no detection is right or wrong.
  bool is_crowd = false;
};

struct LabelledPicture {
  std::filesystem::path file;
  /// As in `SurveyedImage`.
  std::uint64_t fingerprint = 0;
  /// The classes that it shows, each once and in rising order.
  std::vector<std::int64_t> labels{};
  /// Upright. They are 0 for a picture in a class's folder.
  std::int64_t width = 0;
  std::int64_t height = 0;
  /// Each has an area, and lies inside the picture.
  std::vector<Object> objects{};
  std::filesystem::path mask{};
  /// The mask's pixels of each of `labels`.
  std::vector<std::int64_t> pixels{};
  /// The EXIF orientation that the mask needs, if it was drawn before the picture was turned.
  int mask_orientation = 0;
};

/// How the pixels of a set's masks stand for classes.
struct MaskCoding {
  enum class Key : std::uint8_t {
    value,          ///< A grey value, or 0x1RRGGBB.
    palette_index,  ///< The place in a PNG's palette.
    brightness,     ///< 1 for a pixel that is nearer to white than to black, or else 0.
  };

  Key key = Key::value;
  /// A pixel with any other key is unlabelled.
  std::map<std::uint32_t, std::uint8_t> classes{};
};

/// A class for each pixel, row by row.
struct Mask {
  static constexpr std::uint8_t kUnlabelled = 255;

  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<std::uint8_t> classes{};
};

struct LabelledSet {
  LabelKind kind = LabelKind::classes;
  /// In words, such as "Pascal VOC".
  std::string format;
  /// A label is a place in this list.
  std::vector<std::string> classes;
  /// Pictures have any number of classes, and not one each.
  bool is_multi_label = false;
  /// No fingerprint is in both. Either may be empty.
  std::vector<LabelledPicture> train;
  std::vector<LabelledPicture> validation;
  /// What the set calls its validation pictures. Empty if they were held out by fingerprint.
  std::string validation_split;
  /// Where the class folders of `train` lie, if there are any.
  std::filesystem::path train_folder;
  MaskCoding coding;
  std::vector<SkippedImage> skipped;
  /// All else that was left out, mended or assumed, as one printable line for each kind.
  std::vector<std::string> notes;
};

struct LabelOptions {
  /// For data that have several kinds of labels.
  std::optional<LabelKind> kind{};
  /// The heading of a table's column of labels, where several could be.
  std::string column{};
  /// "train", "val" or "test": only this split is read, as the validation set.
  std::string split{};
};

/// The labels of a folder, or of one label file, before any picture is decoded.
class GRADINE_API LabelFiles {
 public:
  /// Finds and reads them. Throws `FileError`, or `InvalidArgument` for an unknown split.
  explicit LabelFiles(const std::filesystem::path& data, const LabelOptions& options = {});

  LabelKind kind() const;
  /// Decodes each picture and mask once, so that all that it lists can be read. Throws `FileError`.
  LabelledSet survey(const FolderOptions& options = {}) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

/// The picture's mask, upright and at its own size. Throws `FileError`.
GRADINE_API Mask read_mask(const LabelledPicture& picture, const MaskCoding& coding);

}  // namespace gradine::io
