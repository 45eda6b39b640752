// From annotations to a data set: each picture is decoded, and its labels are checked against it.
#include "io/images/survey.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "io/labels/masks.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

std::string name_of_split(Split split) {
  return std::array{"", "train", "val", "test", ""}.at(static_cast<std::size_t>(split));
}

/// One annotation for each picture, sorted by path. Of several, that of a file for one split goes
/// before those of files such as all.json and trainval.json.
std::vector<const Annotation*> without_repeats(const Annotations& annotations, Notes& notes) {
  const auto rank = [](const Annotation& one) {
    const bool is_pooled =
        one.split == Split::none ||
        keyword(one.source.filename().string()).find("trainval") != std::string::npos;
    return std::pair(is_pooled, one.split);
  };
  std::map<Path, const Annotation*> by_picture;
  for (const Annotation& one : annotations.all) {
    const auto [entry, is_new] = by_picture.try_emplace(one.picture.lexically_normal(), &one);
    if (!is_new && entry->second->source != one.source)
      notes.add(Remark::labelled_twice, one.picture);
    if (rank(one) < rank(*entry->second)) entry->second = &one;
  }
  const auto kept = by_picture | std::views::values;
  return {kept.begin(), kept.end()};
}

/// What becomes of the pictures of each split.
struct SplitUse {
  SplitUse(const Path& data, const std::vector<const Annotation*>& all, Split only,
           bool validation_only) {
    std::set<Split> present;
    for (const Annotation* one : all) present.insert(one->split);
    present.erase(Split::unlabelled);
    if (only != Split::none && !present.contains(only))
      fail(data, "has no split '{}'", name_of_split(only));
    if (only != Split::none) {
      validation = only;
    } else if (present.size() == 1) {
      train = present;
    } else {
      for (const Split split : {Split::test, Split::validation}) {
        if (present.contains(split)) validation = split;
      }
      if (!validation_only || !validation) train = {Split::none, Split::train};
    }
  }

  std::set<Split> train;
  std::optional<Split> validation;
};

/// How labels that were made on a picture of one size fit the picture.
enum class Agreement : std::uint8_t { same, scaled, unturned };

Agreement agreement_of(double width, double height, const Frame& frame, const Annotation& one) {
  const auto [upright_width, upright_height] = frame.upright();
  if (width <= 0 || height <= 0 || (width == upright_width && height == upright_height))
    return Agreement::same;
  const auto has_proportions_of = [&](double other_width, double other_height) {
    // Each side may have been rounded.
    const double slack = 0.01 + 1 / std::min({width, height, other_width, other_height});
    return std::abs(std::log(width / height * other_height / other_width)) <= slack;
  };
  if (has_proportions_of(upright_width, upright_height)) return Agreement::scaled;
  if (has_proportions_of(frame.width, frame.height)) return Agreement::unturned;
  fail(one.source, "is for a picture of {} x {}, but {} is {} x {}", width, height,
       one.picture.string(), upright_width, upright_height);
}

/// A picture with all that the survey learns of it.
struct Finding {
  LabelledPicture picture;
  std::vector<Remark> remarks;
  MaskCensus census;
};

/// From the stored picture to the upright one, in coordinates from 0 to 1.
Box turned(Box box, const Orientation& orientation) {
  if (orientation.flip_x) box = {1 - box.x1, box.y1, 1 - box.x2, box.y2};
  if (orientation.flip_y) box = {box.x1, 1 - box.y1, box.x2, 1 - box.y2};
  return orientation.transpose ? Box{box.y1, box.x1, box.y2, box.x2} : box;
}

Box scaled(const Box& box, double across, double down) {
  return {box.x1 * across, box.y1 * down, box.x2 * across, box.y2 * down};
}

void place_objects(const Annotation& one, const Frame& frame, Agreement agreement,
                   Finding& finding) {
  if (one.objects.size() > kMostObjects) {
    fail(one.source, "has {} objects in {}, and the limit is {}", one.objects.size(),
         one.picture.string(), kMostObjects);
  }
  LabelledPicture& picture = finding.picture;
  const auto width = static_cast<double>(picture.width);
  const auto height = static_cast<double>(picture.height);
  for (Object object : one.objects) {
    Box box = object.box;
    if (!one.is_relative && agreement != Agreement::same)
      box = scaled(box, 1 / one.width, 1 / one.height);
    if (agreement == Agreement::unturned) box = turned(box, frame.orientation);
    if (one.is_relative || agreement != Agreement::same) box = scaled(box, width, height);
    box = {std::min(box.x1, box.x2), std::min(box.y1, box.y2), std::max(box.x1, box.x2),
           std::max(box.y1, box.y2)};
    object.box = {std::max(box.x1, 0.0), std::max(box.y1, 0.0), std::min(box.x2, width),
                  std::min(box.y2, height)};
    // Less than this comes from the rounding of a file's numbers.
    constexpr double kNoise = 0.01;
    const bool has_area =
        object.box.x2 - object.box.x1 > kNoise && object.box.y2 - object.box.y1 > kNoise;
    if (!has_area) {
      finding.remarks.push_back(Remark::empty_box);
      continue;
    }
    if (std::max({-box.x1, -box.y1, box.x2 - width, box.y2 - height}) > kNoise)
      finding.remarks.push_back(Remark::clipped_box);
    picture.objects.push_back(object);
    object.is_crowd ? finding.remarks.push_back(Remark::crowd)
                    : picture.labels.push_back(object.label);
  }
  if (picture.objects.empty()) finding.remarks.push_back(Remark::no_objects);
}

Finding examine(const Annotation& one, LabelKind kind) {
  Finding finding{{one.picture, 0, one.labels}, {}, {}};
  LabelledPicture& picture = finding.picture;
  Frame frame;
  picture.fingerprint = fingerprint_of(one.picture, &frame);
  std::tie(picture.width, picture.height) = frame.upright();
  std::pair<double, double> stated{one.width, one.height};
  if (kind == LabelKind::masks) {
    picture.mask = one.source;
    finding.census = census_of(one.source);
    stated = finding.census.frame.upright();
  }
  const Agreement agreement = agreement_of(stated.first, stated.second, frame, one);
  if (kind == LabelKind::boxes) place_objects(one, frame, agreement, finding);
  if (agreement == Agreement::scaled) finding.remarks.push_back(Remark::scaled_labels);
  if (agreement == Agreement::unturned) {
    finding.remarks.push_back(Remark::turned_labels);
    while (numbered_orientation(picture.mask_orientation) != frame.orientation)
      ++picture.mask_orientation;
  } else if (kind != LabelKind::classes && frame.orientation != Orientation()) {
    finding.remarks.push_back(Remark::turned_picture);
  }
  std::ranges::sort(picture.labels);
  picture.labels.erase(std::ranges::unique(picture.labels).begin(), picture.labels.end());
  return finding;
}

void count_pixels(const MaskCensus& census, const MaskCoding& coding, LabelledPicture& picture) {
  std::map<std::int64_t, std::int64_t> by_class;
  for (const auto& [key, pixels] : census.by(coding.key)) {
    if (coding.classes.contains(key)) by_class[coding.classes.at(key)] += pixels;
  }
  for (const auto& [label, pixels] : by_class) {
    picture.labels.push_back(label);
    picture.pixels.push_back(pixels);
  }
}

/// All masks tell the coding, so that it is the same whichever split is read.
void code_masks(const Annotations& annotations, const std::vector<const Annotation*>& unused,
                std::vector<Finding>& findings, const FolderOptions& options, LabelledSet& set,
                Notes& notes) {
  std::vector<MaskCensus> masks(unused.size());
  try_each(unused.size(), options, [&](std::size_t i) { masks[i] = census_of(unused[i]->source); });
  for (const Finding& finding : findings) masks.push_back(finding.census);
  std::erase_if(masks, [](const MaskCensus& mask) { return mask.values.empty(); });
  if (masks.empty()) return;
  choose_coding(masks, annotations.legend, set, notes);
  double all = 0;
  double labelled = 0;
  for (auto& [picture, remarks, census] : findings) {
    count_pixels(census, set.coding, picture);
    all += static_cast<double>(census.frame.width * census.frame.height);
    labelled = std::accumulate(picture.pixels.begin(), picture.pixels.end(), labelled);
  }
  if (labelled < all)
    notes.add(
        fmt::format("{:.3g}% of the masks' pixels are unlabelled", 100 * (1 - labelled / all)));
}

[[noreturn]] void refuse_unusable(const Path& data, const LabelledSet& set, const Notes& notes) {
  std::string message = "has no labelled picture that can be read";
  if (!set.skipped.empty())
    message = "most of its pictures or labels cannot be read; " + set.skipped[0].message;
  for (const std::string& line : notes.lines()) message += "; " + line;
  fail(data, "{}", message);
}

}  // namespace

LabelledSet survey_annotations(const Path& data, const Annotations& annotations, Split only,
                               const FolderOptions& options, Notes notes) {
  check_share(options);
  LabelledSet set;
  set.kind = annotations.kind;
  set.format = annotations.format;
  set.classes = annotations.classes;
  set.skipped = annotations.skipped;
  std::vector<const Annotation*> used = without_repeats(annotations, notes);
  const SplitUse use(data, used, only, options.validation_only);
  std::vector<const Annotation*> unused;
  std::erase_if(used, [&](const Annotation* one) {
    if (one->split == use.validation || use.train.contains(one->split)) return false;
    unused.push_back(one);
    if (!use.train.empty()) notes.add(Remark::unlisted_picture, one->picture);
    return true;
  });

  std::vector<Finding> findings(used.size());
  const std::vector<std::string> faults = try_each(
      used.size(), options, [&](std::size_t i) { findings[i] = examine(*used[i], set.kind); });
  if (set.kind == LabelKind::masks) code_masks(annotations, unused, findings, options, set, notes);
  const auto has_several = [](const Annotation& one) {
    return std::ranges::adjacent_find(one.labels, std::not_equal_to()) != one.labels.end();
  };
  set.is_multi_label =
      annotations.is_multi_label || std::ranges::any_of(annotations.all, has_several);
  for (std::size_t i = 0; i < used.size(); ++i) {
    LabelledPicture& picture = findings[i].picture;
    for (const Remark remark : findings[i].remarks) notes.add(remark, picture.file);
    if (!faults[i].empty()) {
      set.skipped.push_back({used[i]->picture, faults[i]});
    } else if (picture.labels.empty() && set.kind != LabelKind::boxes && !set.is_multi_label) {
      notes.add(Remark::unlabelled_picture, picture.file);
    } else {
      (used[i]->split == use.validation ? set.validation : set.train).push_back(std::move(picture));
    }
  }
  const std::size_t kept = set.train.size() + set.validation.size();
  if (kept == 0 || set.skipped.size() > kept + unused.size()) refuse_unusable(data, set, notes);
  if (set.train.empty() && !options.validation_only && only == Split::none) {
    fail(data, "has pictures to validate on, but no split such as train to train on");
  }

  drop_copies_from_validation(set, notes);
  if (set.validation.empty()) {
    hold_out(set, options,
             [](const LabelledPicture& picture) { return std::span(picture.labels); });
  } else {
    set.validation_split = name_of_split(*use.validation);
  }
  set.notes = notes.lines();
  return set;
}

}  // namespace gradine::io::labels
