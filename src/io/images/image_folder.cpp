// Which files in a folder are examples, and of which class.
#include <gradine/info.h>
#include <gradine/io/text.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <random>
#include <utility>

#include "io/folder.h"
#include "io/images/picture.h"

namespace gradine::io {
namespace {

/// The pictures of each class.
using Classes = std::map<std::string, std::vector<Path>>;

using WordList = std::span<const std::string_view>;
constexpr std::array<std::string_view, 2> kTrainNames{"train", "training"};
constexpr std::array<std::string_view, 4> kValidationNames{"val", "valid", "validation", "test"};

bool is_one_of(std::string_view word, WordList words) {
  return std::ranges::find(words, word) != words.end();
}

/// Formats that we lack count too, so that their owner hears of them.
bool is_picture(const Path& file) {
  static constexpr auto kEndings =
      std::to_array<std::string_view>({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".avif", ".bmp",
                                       ".gif", ".heic", ".tif", ".tiff", ".webp"});
  return is_one_of(Path(lower_name(file)).extension().string(), kEndings);
}

/// Links to folders are not followed, since they may lead in a circle.
void gather(const Path& folder, std::vector<Path>& pictures) {
  const Listing listing = list_folder(folder);
  std::ranges::copy_if(listing.files, std::back_inserter(pictures), is_picture);
  for (const Path& inner : listing.folders) {
    if (std::error_code ignored; !is_symlink(inner, ignored)) gather(inner, pictures);
  }
}

Classes classes_in(const Path& folder) {
  Classes classes;
  for (const Path& inner : list_folder(folder).folders) {
    gather(inner, classes[as_utf8(inner.filename().string())]);
  }
  std::erase_if(classes, [](const auto& entry) { return entry.second.empty(); });
  return classes;
}

/// The classes in the first subfolder with one of these names, if there are at least `fewest`.
Classes part_of(const Path& folder, WordList names, std::size_t fewest) {
  const std::vector<Path> folders = list_folder(folder).folders;
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(folders, name, lower_name);
    if (found == folders.end()) continue;
    if (Classes classes = classes_in(*found); classes.size() >= fewest) return classes;
  }
  return {};
}

/// A subfolder with pictures that cannot be meant as a part of its own. `test/` may be one with no
/// classes, since its pictures often have no labels.
Path stray_in(const Path& folder) {
  for (const Path& inner : list_folder(folder).folders) {
    const std::string name = lower_name(inner);
    if (name == "test") continue;
    const bool is_part = is_one_of(name, kTrainNames) || is_one_of(name, kValidationNames);
    if (is_part && !classes_in(inner).empty()) continue;
    std::vector<Path> pictures;
    gather(inner, pictures);
    if (!pictures.empty()) return inner;
  }
  return {};
}

/// Why each file cannot be read, or "".
std::vector<std::string> faults_of(const std::vector<Path>& files, const Context& context) {
  std::vector<std::string> faults(files.size());
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> short_of_memory = false;
  const auto work = [&](int /*job*/) {
    for (std::size_t i = next++; i < files.size() && !short_of_memory; i = next++) {
      try {
        static_cast<void>(Picture(files[i], 1));
      } catch (const FileError& error) {
        faults[i] = error.what();
      } catch (const std::exception&) {
        // To skip it would make the data depend on the machine.
        if (!short_of_memory.exchange(true)) faults[i] = "memory";
      }
    }
  };
  const int threads = context.threads > 0 ? context.threads : info().threads;
  if (context.parallel_for) {
    context.parallel_for(threads, work);
  } else {
    // Where no thread can be had, a job is deferred, and then finds nothing left to do.
    std::vector<std::future<void>> others(threads - 1);
    for (std::future<void>& other : others) other = std::async(work, 0);
    work(0);
  }
  if (!short_of_memory) return faults;
  const Path& file = files[std::ranges::find(faults, "memory") - faults.begin()];
  fail<OutOfMemory>(file, "out of memory");
}

/// A class that is left without pictures goes too.
void drop_unreadable(Classes& classes, std::vector<SkippedImage>& skipped, const Context& context) {
  std::vector<Path> files;
  for (const auto& [name, own] : classes) files.insert(files.end(), own.begin(), own.end());
  const std::vector<std::string> faults = faults_of(files, context);
  for (auto fault = faults.begin(); auto& [name, own] : classes) {
    for (Path& file : std::exchange(own, {})) {
      fault->empty() ? own.push_back(std::move(file))
                     : skipped.push_back({std::move(file), *fault});
      ++fault;
    }
  }
  std::erase_if(classes, [](const auto& entry) { return entry.second.empty(); });
}

Classes hold_out(Classes& classes, const FolderOptions& options) {
  Classes held;
  std::mt19937_64 bits(options.seed);
  for (auto& [name, files] : classes) {
    const std::int64_t size = std::ssize(files);
    const auto count =
        std::min<std::int64_t>(std::llround(options.validation_share * size), size - 1);
    for (std::int64_t i = 0; i < count; ++i) {
      std::swap(files[bits() % files.size()], files.back());
      held[name].push_back(std::move(files.back()));
      files.pop_back();
    }
  }
  return held;
}

std::vector<LabelledImage> labelled(const Classes& classes, const std::vector<std::string>& names) {
  std::vector<LabelledImage> images;
  for (const auto& [name, files] : classes) {
    const auto found = std::ranges::lower_bound(names, name);
    if (found == names.end() || *found != name) {
      fail(files[0].parent_path(), "holds the class '{}', of which there is no picture to train on",
           name);
    }
    for (const Path& file : files) images.push_back({file, found - names.begin()});
  }
  return images;
}

}  // namespace

ImageFolder read_image_folder(const Path& folder, const FolderOptions& options) {
  if (std::isnan(options.validation_share) || options.validation_share < 0 ||
      options.validation_share >= 1) {
    throw InvalidArgument(fmt::format("the validation share is {}, expected from 0 to below 1",
                                      options.validation_share));
  }
  // A `train` with fewer than two classes in it is itself a class, of pictures of trains.
  Classes train = part_of(folder, kTrainNames, 2);
  const bool has_parts = !train.empty();
  Classes validation;
  if (has_parts || (options.validation_only && stray_in(folder).empty())) {
    validation = part_of(folder, kValidationNames, has_parts ? 1 : 2);
  }
  if (const Path stray = has_parts && validation.empty() ? stray_in(folder) : Path();
      !stray.empty()) {
    fail(stray,
         "holds pictures that would go unused, since the classes are the folders in train/. Give "
         "it such folders as val/, or move it; or if train is one class of many, rename that");
  }
  const bool has_validation = !validation.empty();
  if (options.validation_only && has_validation) {
    train.clear();
  } else if (!has_parts) {
    train = classes_in(folder);
  }

  ImageFolder result;
  drop_unreadable(train, result.skipped, options.context);
  drop_unreadable(validation, result.skipped, options.context);
  const Classes& named = options.validation_only && has_validation ? validation : train;
  if (named.empty() && result.skipped.empty()) {
    fail(folder, "has no pictures in subfolders; expected one for each class, as in {}",
         (folder / "cats" / "1.jpg").string());
  }
  if (named.empty()) fail(folder, "has no picture that can be read; {}", result.skipped[0].message);
  for (const auto& [name, files] : named) result.classes.push_back(name);
  if (!has_validation) validation = hold_out(train, options);
  result.train = labelled(train, result.classes);
  result.validation = labelled(validation, result.classes);
  return result;
}

}  // namespace gradine::io
