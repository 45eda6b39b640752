// Which class each value of a set's masks stands for. docs/labels.md has the rules.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "io/folder.h"
#include "io/labels/masks.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

using Key = MaskCoding::Key;

/// The colour that Pascal VOC's palette has for a class: its bits, dealt out to red, green and
/// blue.
std::uint32_t voc_colour(std::uint32_t number) {
  std::uint32_t rgb = 0;
  for (int bit = 0; bit < 8; ++bit) rgb |= (number >> bit & 1) << (23 - 8 * (bit % 3) - bit / 3);
  return rgb;
}

class CodingChooser {
 public:
  CodingChooser(const std::vector<MaskCensus>& masks, const ClassList& legend, LabelledSet& set,
                Notes& notes)
      : masks_(masks), legend_(legend), set_(set), notes_(notes), values_(total(Key::value)) {}

  void choose() {
    const bool has_colours = values_.rbegin()->first >= kColourBit;
    if (is_blurred_black_and_white()) return as_two_classes(Key::brightness, 0, 1);
    if (const auto lossy = std::ranges::find(masks_, true, &MaskCensus::is_lossy);
        lossy != masks_.end()) {
      fail(lossy->file, "is a JPEG, which blurs a mask's classes; save the masks as PNG");
    }
    if (values_.size() == 1 && !has_one_palette(false)) {
      fail(masks_[0].file.parent_path(),
           "has masks with nothing but #{:06x}; if they show their objects by transparency alone, "
           "save them in black and white",
           colour_of_key(values_.begin()->first));
    }
    if (is_explained_by_legend()) return by_listed_colours();
    if (has_one_palette(has_colours))
      return by_numbers(Key::palette_index, total(Key::palette_index));
    if (has_colours) return by_colours();
    if (is_spread_out()) return by_rank();
    by_numbers(Key::value, values_);
  }

 private:
  Histogram total(Key key) const {
    Histogram all;
    for (const MaskCensus& mask : masks_) {
      for (const auto& [value, pixels] : mask.by(key)) all[value] += pixels;
    }
    return all;
  }
  static double sum_of(const Histogram& histogram) {
    const auto counts = histogram | std::views::values;
    return std::accumulate(counts.begin(), counts.end(), 0.0);
  }
  std::size_t names() const { return legend_.entries.size(); }
  const Path& file_with(Key key, std::uint32_t value) const {
    return std::ranges::find_if(masks_, [&](auto& mask) { return mask.by(key).contains(value); })
        ->file;
  }

  /// A class that is called so has no pixels of its own: they are unlabelled.
  void add_class(const std::string& name, std::uint32_t key) {
    if (is_one_of(keyword(name), {"void", "ignore", "ignored"})) return;
    const auto known = std::ranges::find(set_.classes, name);
    set_.coding.classes[key] = static_cast<std::uint8_t>(known - set_.classes.begin());
    if (known != set_.classes.end()) return;
    if (set_.classes.size() == kMostMaskClasses) refuse_as_too_many();
    set_.classes.push_back(name);
  }
  [[noreturn]] void refuse_as_too_many() const {
    fail(masks_[0].file.parent_path(),
         "has masks with more than the limit of {} classes or colours; were they resized smoothly?",
         kMostMaskClasses);
  }

  /// As after JPEG's compression, or a smooth resizing.
  bool is_blurred_black_and_white() const {
    const auto is_grey = [](std::uint32_t key) { return key >= 200 && key < 255; };
    double midtones = 0;
    for (const MaskCensus& mask : masks_) midtones += static_cast<double>(mask.midtones);
    const bool is_blurred = std::ranges::any_of(masks_, &MaskCensus::is_lossy) ||
                            (values_.size() > (midtones > 0 ? 32 : 2) &&
                             std::ranges::any_of(values_ | std::views::keys, is_grey));
    Histogram brightness = total(Key::brightness);
    return is_blurred && names() <= 2 && brightness[1] > 0 && midtones < 0.1 * sum_of(brightness) &&
           midtones < static_cast<double>(brightness[1]);
  }

  void as_two_classes(Key key, std::uint32_t background, std::uint32_t foreground) {
    set_.coding.key = key;
    set_.format = key == Key::brightness ? "black and white masks" : "masks of two values";
    std::string first = names() == 2 ? legend_.entries[0].name : "background";
    std::string second = names() > 0 ? legend_.entries.back().name : "foreground";
    if (keyword(second) == "background" && !legend_.is_numbered) std::swap(first, second);
    add_class(first, background);
    add_class(second, foreground);
  }

  /// The list has colours, and so have the masks, but for a few pixels at the edges.
  bool is_explained_by_legend() const {
    if (names() == 0 || !legend_.entries[0].colour) return false;
    Histogram rest = values_;
    for (const ClassList::Entry& entry : legend_.entries) rest.erase(key_of_colour(*entry.colour));
    rest.erase(0);
    rest.erase(key_of_colour(voc_colour(255)));
    rest.erase(255);
    const bool has_colours = values_.rbegin()->first >= kColourBit;
    if (rest.empty() || !has_colours) return rest.empty();
    if (sum_of(rest) < 0.02 * sum_of(values_)) return true;
    if (has_one_palette(true)) return false;
    const std::uint32_t commonest =
        std::ranges::max_element(rest, {}, &Histogram::value_type::second)->first;
    fail(file_with(Key::value, commonest), "has the colour #{:06x}, which {} does not list",
         colour_of_key(commonest), legend_.file.string());
  }

  void by_listed_colours() {
    set_.format = "masks of colours";
    std::set<std::uint32_t> listed;
    for (const ClassList::Entry& entry : legend_.entries)
      listed.insert(key_of_colour(*entry.colour));
    if (values_.contains(0) && !listed.contains(0)) {
      notes_.add(about(legend_.file, "does not list black, which is taken for the background"));
      add_class("background", 0);
    }
    for (const ClassList::Entry& entry : legend_.entries)
      add_class(entry.name, key_of_colour(*entry.colour));
    const auto unlisted = std::ranges::count_if(
        values_, [&](auto& entry) { return entry.first != 0 && !listed.contains(entry.first); });
    if (unlisted == 0) return;
    notes_.add(
        about(legend_.file,
              fmt::format("does not list {} colours of the masks, whose pixels count as unlabelled",
                          unlisted)));
  }

  /// A program that packs pictures gives each file a palette of its own, in which only the colours
  /// mean anything. It also gives grey pictures a palette.
  bool has_one_palette(bool has_colours) const {
    std::map<std::uint32_t, std::uint32_t> palette;
    for (const MaskCensus& mask : masks_) {
      if (mask.palette.empty()) return false;
      for (const auto& [index, value] : mask.palette) {
        if (palette.try_emplace(index, value).first->second != value) return false;
      }
    }
    return has_colours || palette.size() > values_.size();
  }

  /// Such as 0 and 255, or 0, 128 and 255, which were chosen to be seen.
  bool is_spread_out() const {
    if (values_.rbegin()->first > 255) return true;
    const bool has_numbers =
        legend_.is_numbered && std::ranges::all_of(values_, [&](auto& entry) {
          return std::ranges::binary_search(legend_.entries, std::int64_t{entry.first}, {},
                                            &ClassList::Entry::number);
        });
    if (has_numbers || values_.size() < 2 ||
        (names() > values_.size() && names() > std::next(values_.rbegin())->first))
      return false;
    constexpr std::uint32_t kLeastStep = 16;
    const auto are_close = [](const auto& a, const auto& b) {
      return b.first - a.first < kLeastStep;
    };
    return std::ranges::adjacent_find(values_, are_close) == values_.end();
  }

  void by_rank() {
    if (values_.size() == 2 && names() <= 2)
      return as_two_classes(Key::value, values_.begin()->first, values_.rbegin()->first);
    set_.format = "masks of grey levels";
    if (names() > 0 && names() != values_.size()) {
      fail(legend_.file,
           "names {} classes, but the masks have {} grey levels; put its level before each name, "
           "as in '128 road'",
           names(), values_.size());
    }
    for (std::size_t i = 0; const std::uint32_t value : values_ | std::views::keys) {
      add_class(names() > 0 ? legend_.entries[i++].name : std::to_string(value), value);
    }
  }

  void by_colours() {
    if (values_.size() == 2 && values_.contains(0) && names() <= 2)
      return as_two_classes(Key::value, 0, values_.rbegin()->first);
    if (values_.size() > kMostMaskClasses) refuse_as_too_many();
    Histogram numbers;
    for (std::uint32_t number = 0; number < 256; ++number) {
      const auto found = values_.find(key_of_colour(voc_colour(number)));
      if (found != values_.end() && (number < std::max<std::size_t>(names(), 21) || number == 255))
        numbers[number] = found->second;
    }
    if (numbers.size() == values_.size()) {
      by_numbers(Key::value, numbers);
      for (const auto& [number, label] : std::exchange(set_.coding.classes, {})) {
        set_.coding.classes[key_of_colour(voc_colour(number))] = label;
      }
      set_.format = "masks in Pascal VOC's colours";
      return;
    }
    set_.format = "masks of colours";
    if (names() > 0) {
      notes_.add(about(legend_.file,
                       "does not say which colour is which class, so they are named by "
                       "their colours; add them, as in 'road 128 64 128'"));
    }
    for (const std::uint32_t value : values_ | std::views::keys)
      add_class(fmt::format("#{:06x}", colour_of_key(value)), value);
  }

  void by_numbers(Key key, Histogram numbers) {
    set_.coding.key = key;
    set_.format = key == Key::palette_index ? "masks with a palette" : "masks of class numbers";
    const bool has_white = numbers.erase(Mask::kUnlabelled) > 0;
    const std::uint32_t largest = numbers.rbegin()->first;
    if (largest == 0 && has_white && names() <= 2 && !legend_.is_numbered)
      return as_two_classes(key, 0, Mask::kUnlabelled);
    const auto has_both = [&](const MaskCensus& mask) {
      return mask.by(key).contains(1) && mask.by(key).contains(Mask::kUnlabelled);
    };
    if (largest == 1 && has_white && std::ranges::none_of(masks_, has_both)) {
      fail(file_with(key, 1),
           "has 1 for its foreground, but {} has 255, which would then be unlabelled; save all "
           "alike",
           file_with(key, Mask::kUnlabelled).string());
    }
    if (largest == 1 && numbers.size() == 2 && names() == 1) return as_two_classes(key, 0, 1);
    if (names() == 0) {
      for (std::uint32_t number = 0; number <= largest; ++number)
        add_class(std::to_string(number), number);
      return;
    }
    const bool starts_at_one = !legend_.is_numbered && largest == names() && !numbers.contains(0);
    if (starts_at_one)
      notes_.add(about(legend_.file, "its first name is taken for class 1, since no mask has 0"));
    if (numbers.contains(0) && legend_.entries[0].number > 0) add_class("background", 0);
    numbers.erase(0);
    for (const ClassList::Entry& entry : legend_.entries) {
      const auto number = static_cast<std::uint32_t>(
          std::min<std::int64_t>(entry.number + (starts_at_one ? 1 : 0), kColourBit - 1));
      add_class(entry.name, number);
      numbers.erase(number);
    }
    if (numbers.empty()) return;
    fail(legend_.file,
         "names {} classes, but not the class {} of the masks; add its name, or `void` if such "
         "pixels "
         "are unlabelled, or `background` as the first line if that is class 0",
         names(), numbers.begin()->first);
  }

  const std::vector<MaskCensus>& masks_;
  const ClassList& legend_;
  LabelledSet& set_;
  Notes& notes_;
  Histogram values_;
};

}  // namespace

void choose_coding(const std::vector<MaskCensus>& masks, const ClassList& legend, LabelledSet& set,
                   Notes& notes) {
  CodingChooser(masks, legend, set, notes).choose();
}

}  // namespace gradine::io::labels
