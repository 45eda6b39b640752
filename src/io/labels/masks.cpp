#include "io/labels/masks.h"

#include <algorithm>
#include <cmath>

#include "io/images/picture.h"
#include "io/labels/text_file.h"

namespace gradine::io {
namespace labels {
namespace {

/// A palette's index, a grey value at the file's own depth, or a colour.
std::uint32_t sample_at(const Picture& mask, std::int64_t pixel) {
  const std::int64_t at = pixel * mask.channels;
  if (mask.deep && mask.channels == 1) {
    return std::lrint(std::clamp<float>(mask.levels[at] * 257, 0, kColourBit - 1));
  }
  const auto level = [&](std::int64_t i) -> std::uint32_t {
    return mask.deep ? std::lrint(std::clamp<float>(mask.levels[i], 0, 255)) : mask.bytes[i];
  };
  if (mask.channels == 1) return level(at);
  return key_of_colour(level(at) << 16 | level(at + 1) << 8 | level(at + 2));
}

std::uint32_t value_of(const Picture& mask, std::uint32_t sample) {
  return sample < mask.palette.size() ? key_of_colour(mask.palette[sample]) : sample;
}

/// The least and the greatest of red, green and blue.
std::pair<std::uint32_t, std::uint32_t> range_of(std::uint32_t value) {
  const std::uint32_t rgb = colour_of_key(value);
  return std::minmax({rgb >> 16, rgb >> 8 & 0xff, rgb & 0xff});
}

std::uint32_t key_of(const Picture& mask, std::uint32_t sample, MaskCoding::Key key) {
  if (key == MaskCoding::Key::palette_index) return sample;
  const std::uint32_t value = value_of(mask, sample);
  return key == MaskCoding::Key::value ? value : range_of(value).second >= 128 ? 1 : 0;
}

/// Calls `visit(sample, first, count)` for each run of equal pixels, as they are stored.
void for_each_run(const Picture& mask, const auto& visit) {
  const std::int64_t pixels = mask.width * mask.height;
  for (std::int64_t first = 0, end = 0; first < pixels; first = end) {
    const std::uint32_t sample = sample_at(mask, first);
    while (end < pixels && sample_at(mask, end) == sample) ++end;
    visit(sample, first, end - first);
  }
}

bool mentions(const Path& folder, std::initializer_list<const char*> words) {
  const std::string name = keyword(folder.string());
  return std::ranges::any_of(
      words, [&](const char* word) { return name.find(word) != std::string::npos; });
}
bool tells_of_masks(const Path& folder) {
  return is_label_folder(folder) || mentions(folder, {"mask", "label"});
}
bool tells_of_pictures(const Path& folder) {
  return is_picture_folder(folder) || mentions(folder, {"image", "img"});
}

bool is_mask(const Tree& tree, const Path& file) {
  // A name such as "eye_L" says too little, outside a folder of masks.
  const std::optional<std::string> stem = without_mask_suffix(file);
  if (stem && file.stem().string().size() > stem->size() + 2) return true;
  // A folder that is just called images/ has only pictures, so that images/mask/ is a class.
  // Otherwise the innermost that tells counts.
  bool is_among_masks = false;
  for (const Path& folder : tree.below_root(file).parent_path()) {
    if (is_picture_folder(folder) || is_label_folder(folder)) return is_label_folder(folder);
    if (tells_of_masks(folder) || tells_of_pictures(folder))
      is_among_masks = tells_of_masks(folder);
  }
  return is_among_masks;
}

}  // namespace

MaskCensus census_of(const Path& file) {
  constexpr std::size_t kMostKeys = 1024;
  return working_on(file, [&] {
    const Picture mask(file, kMostPixels, Content::numbers);
    MaskCensus census;
    census.file = file;
    census.frame = mask.frame();
    census.is_lossy = mask.is_lossy;
    for_each_run(mask, [&](std::uint32_t sample, std::int64_t /*first*/, std::int64_t count) {
      const std::uint32_t value = value_of(mask, sample);
      if (census.values.size() < kMostKeys || census.values.contains(value))
        census.values[value] += count;
      census.brightness[key_of(mask, sample, MaskCoding::Key::brightness)] += count;
      if (const auto [least, most] = range_of(value); least < 224 && most >= 32)
        census.midtones += count;
      if (mask.palette.empty()) return;
      census.indices[sample] += count;
      census.palette[sample] = value;
    });
    return census;
  });
}

std::optional<Annotations> find_masks(Tree& tree, bool insists) {
  std::vector<Path> pictures;
  std::vector<Path> masks;
  std::set<Path> with_masks;
  for (const Path& file : tree.pictures()) {
    if (!is_mask(tree, file)) continue;
    masks.push_back(file);
    with_masks.insert(file.parent_path());
  }
  for (const Path& file : tree.pictures()) {
    // Beside a folder mask/, no_mask/ is a class of faces.
    const Path folders = tree.below_root(file).parent_path();
    const bool may_have_mask = std::ranges::any_of(folders, tells_of_pictures) || folders.empty() ||
                               split_name(folders.filename().string()).plain ||
                               with_masks.contains(file.parent_path());
    if (may_have_mask && !std::ranges::binary_search(masks, file)) pictures.push_back(file);
  }
  Annotations found{.kind = LabelKind::masks, .format = "masks"};
  const std::vector<Path> pairs = pair_up(tree, pictures, masks);
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (!pairs[i].empty())
      found.all.push_back({pictures[i], pairs[i], tree.split_of(pictures[i]).split});
  }
  const bool are_apart = !masks.empty() && is_label_folder(masks[0].parent_path());
  // A few such names among many pictures are chance.
  if (found.all.empty() ||
      2 * found.all.size() <
          (are_apart ? std::min(pictures.size(), masks.size()) : pictures.size())) {
    const auto is_in_images = [](const Path& picture) {
      return is_picture_folder(picture.parent_path());
    };
    if (!insists || !are_apart || std::ranges::none_of(pictures, is_in_images)) return {};
    fail(masks[0].parent_path(),
         "has {} masks, of which only {} have the name of a picture; give each its picture's name, "
         "or give --task classify",
         masks.size(), found.all.size());
  }

  const std::set<Path> paired(pairs.begin(), pairs.end());
  for (const Path& mask : masks) {
    if (!paired.contains(mask)) tree.notes().add(Remark::missing_picture, mask);
  }
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (pairs[i].empty()) tree.notes().add(Remark::unlabelled_picture, pictures[i]);
  }
  found.legend = find_class_list(tree);
  return found;
}

}  // namespace labels

Mask read_mask(const LabelledPicture& picture, const MaskCoding& coding) {
  return working_on(picture.mask, [&] {
    const Picture file(picture.mask, kMostPixels, Content::numbers);
    Mask stored{file.width, file.height, std::vector<std::uint8_t>(file.width * file.height)};
    labels::for_each_run(file, [&](std::uint32_t sample, std::int64_t first, std::int64_t count) {
      const auto found = coding.classes.find(labels::key_of(file, sample, coding.key));
      std::fill_n(&stored.classes[first], count,
                  found != coding.classes.end() ? found->second : Mask::kUnlabelled);
    });
    Frame frame = file.frame();
    if (picture.mask_orientation != 0)
      frame.orientation = numbered_orientation(picture.mask_orientation);
    if (frame.orientation == Orientation()) return stored;
    Mask upright = stored;
    std::tie(upright.width, upright.height) = frame.upright();
    for (std::int64_t i = 0; std::uint8_t& label : upright.classes) {
      label = stored.classes[frame.stored_at(i % upright.width, i / upright.width)];
      ++i;
    }
    return upright;
  });
}

}  // namespace gradine::io
