// Label files of each format, and masks with their list of classes, beside two small pictures.
#include <gradine/io/labels.h>

#include <algorithm>

#include "fuzz/targets.h"
#include "support/pictures.h"

namespace test::fuzz {
namespace {

namespace io = gradine::io;

void check_labels(const io::LabelledSet& set) {
  const auto is_class = [&](std::int64_t label) {
    return label >= 0 && label < std::ssize(set.classes);
  };
  for (const auto* const pictures : {&set.train, &set.validation}) {
    for (const io::LabelledPicture& picture : *pictures) {
      promised(std::ranges::all_of(picture.labels, is_class), "a label is a class");
      for (const auto& [box, label, is_crowd] : picture.objects) {
        promised(box.x1 >= 0 && box.y1 >= 0 && box.x1 < box.x2 && box.y1 < box.y2 &&
                     box.x2 <= picture.width && box.y2 <= picture.height && is_class(label),
                 "a box lies in its picture");
      }
      if (set.kind != io::LabelKind::masks) continue;
      for (const std::uint8_t label : io::read_mask(picture, set.coding).classes) {
        promised(is_class(label) || label == io::Mask::kUnlabelled, "a pixel has a class");
      }
    }
  }
}

/// The input's parts, between " | ", are the contents of these files.
bool run_on_files(const std::string& input, const std::string& format, const Inputs& names) {
  const Folder& scratch = scratch_folder();
  const Path root = scratch.path() / format;
  if (!exists(root)) {
    scratch.write(format + "/images/a.png", png(enlarged({2, 1, {0, 1}}, 4)));
    scratch.write(format + "/images/b.png", png(enlarged({2, 1, {0, 2}}, 4), {.exif = exif(6)}));
  }
  Inputs parts = names.size() > 1 ? parts_of(input, " | ") : Inputs{input};
  parts.resize(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) scratch.write(Path(format) / names[i], parts[i]);
  return accepts([&] { check_labels(io::LabelFiles(root).survey({.context = {.threads = 1}})); },
                 root);
}

Inputs mask_seeds() {
  const Pixels numbers = enlarged({2, 1, {0, 1}}, 4);
  return {"sky\nroad\nvoid | " + png(numbers), "id,name\n1,road\n | " + png(numbers, {.bits = 16}),
          "a\nb | " + png(numbers, {.palette = {9, 9, 200, 255, 200, 0, 0, 255}}),
          "road:128,64,128::\nsky #000000 | P3 2 1 255 128 64 128 0 0 0\n",
          "a\nb | P2 4 2 255 0 255 0 0 0 0 255 0\n"};
}

}  // namespace

std::vector<Target> label_targets() {
  return {
      {"coco", [](const std::string& input) { return run_on_files(input, "coco", {"all.json"}); },
       []() -> Inputs {
         return {
             R"({"images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 4}, {"id": "2", "file_name": "x\\b.png", "width": 8, "height": 4}], )"
             R"("categories": [{"id": 3, "name": "cat"}], "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 1, 2.5, 2], "iscrowd": 0}, )"
             R"({"image_id": 2, "category_id": 3, "bbox": [0, 0, 9, 3], "segmentation": [[1, 2]]}]})"};
       },
       "null true 1e308"},
      {"xml",
       [](const std::string& input) { return run_on_files(input, "xml", {"Annotations/a.xml"}); },
       []() -> Inputs {
         return {
             "<annotation><size><width>8</width><height>4</height></size><object><name>cat</"
             "name><bndbox><xmin>1</xmin>"
             "<ymin>1</ymin><xmax>5</xmax><ymax>3</ymax></bndbox></object></annotation>",
             R"(<annotations><image name="b.png" subset="Train" width="8" height="4"><box label="a" xtl="1" ytl="0" xbr="3" ybr="2"/></image></annotations>)"};
       },
       "filename val"},
      {"yolo",
       [](const std::string& input) {
         return run_on_files(input, "yolo", {"data.yaml", "labels/a.txt", "train.txt"});
       },
       []() -> Inputs {
         return {
             "path: x\ntrain: images\nval: [train.txt]\nnames: {0: cat, 2: dog} | 0 0.5 0.5 0.2 "
             "0.2\n2 0 0 1 0 1 1 | images/b.png",
             "names: [cat]\nkpt_shape: [1, 3] | 0 0,5 0,5 1 1 0 0 2"};
       },
       "test null"},
      {"csv", [](const std::string& input) { return run_on_files(input, "csv", {"all.csv"}); },
       []() -> Inputs {
         return {"A title\nfile;label;split\na.png;\"cat, dog\";train\nb;cat;val\n",
                 "id,x,y\na,1,0\nb,1,1\n",
                 "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,8,4,cat,1,1,3,3\n",
                 "a.png 1\nb.png 2\n"};
       },
       "tags labels index"},
      {"masks",
       [](const std::string& input) {
         return run_on_files(input, "masks", {"classes.txt", "masks/a.png"});
       },
       mask_seeds, "background ignore"}};
}

}  // namespace test::fuzz
