// A checkpoint of version 1 does not list its pictures. They are found again by splitting the
// folder as its run did, and the checkpoint's digest of their names tells whether that has worked.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>

#include "tasks/digest.h"
#include "tasks/run/notes.h"

namespace gradine::tasks {
namespace {

/// That run read JPEG and PNG files under these endings, and followed no link inside a class.
bool was_read(const std::filesystem::path& file, const std::filesystem::path& class_folder) {
  static constexpr auto kEndings =
      std::to_array<std::string_view>({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".avif", ".bmp",
                                       ".gif", ".heic", ".tif", ".tiff", ".webp"});
  std::string ending = file.extension().string();
  std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
  for (auto folder = file.parent_path(); folder != class_folder && folder.has_relative_path();
       folder = folder.parent_path()) {
    if (is_symlink(folder)) return false;
  }
  std::string start(2, 0);
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return std::ranges::count(kEndings, ending) > 0 && (start == "\xff\xd8" || start == "\x89P");
}

}  // namespace

FirstSplit split_of_version_1(const TrainFlags& flags, const io::LabelledSet& folder) {
  std::vector<io::LabelledPicture> images = folder.train;
  if (folder.validation_split.empty())
    images.insert(images.end(), folder.validation.begin(), folder.validation.end());
  std::ranges::sort(images, {}, [](auto& image) {
    return std::pair(image.file.parent_path(), image.file.filename());
  });
  // By the names of their folders, as those are spelled.
  std::map<std::string, std::vector<io::LabelledPicture>> classes;
  for (const io::LabelledPicture& image : images) {
    const std::filesystem::path name = *image.file.lexically_relative(folder.train_folder).begin();
    if (was_read(image.file, folder.train_folder / name))
      classes[io::as_utf8(name.string())].push_back(image);
  }

  FirstSplit split;
  std::mt19937_64 bits(flags.seed);
  const double share = folder.validation_split.empty() ? flags.val_share : 0;
  std::int64_t names = 0;
  for (auto& [name, own] : classes) {
    split.classes.push_back(folder.classes[own[0].labels[0]]);
    const std::int64_t size = std::ssize(own);
    for (auto held = std::min<std::int64_t>(std::llround(share * size), size - 1); held > 0;
         --held) {
      std::swap(own[bits() % own.size()], own.back());
      own.pop_back();
    }
    for (const io::LabelledPicture& image : own)
      names = digest(name + '/' + image.file.filename().string(), names);
    split.train.insert(split.train.end(), own.begin(), own.end());
  }
  split.identity = fmt::format("{} pictures ({:012x})", split.train.size(), names);
  return split;
}

}  // namespace gradine::tasks
