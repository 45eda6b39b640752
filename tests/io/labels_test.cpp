// Boxes and classes, in the files and the layouts that labelling tools write.
#include <gradine/io/labels.h>

#include <sstream>

#include "labelled_folder.h"

namespace test {
namespace {

using Labels = LabelledFolder;

const std::string kTwoBoxes = "a: cat 4 2 20 12, dog 0 5 10 20; b:";

std::string coco(const std::string& annotations,
                 const std::string& size = R"("width": 40, "height": 20)") {
  return R"({"images": [{"id": 7, "file_name": "a.png", )" + size +
         R"(}, {"id": 9, "file_name": "b.png"}],
      "categories": [{"id": 0, "name": "pets"}, {"id": 30, "name": "dog"}, {"id": 3, "name": "cat"}],
      "annotations": [)" +
         annotations + "]}";
}
const std::string kCoco =
    coco(R"({"image_id": 7, "category_id": 3, "bbox": [4, 2, 16, 10], "segmentation": [[1, 2]]},
                                  {"image_id": "7", "category_id": 30.0, "bbox": ["0", 5, 10.0, 15]})");

std::string voc(const std::string& objects) {
  return "<annotation><filename>old.jpg</filename>" + objects + "</annotation>";
}
std::string voc_object(const std::string& name, const std::string& corners) {
  std::istringstream numbers(corners);
  std::ostringstream text;
  text << "<object><name>" << name << "</name><bndbox>";
  for (const char* const tag : {"xmin", "ymin", "xmax", "ymax"}) {
    std::string number;
    numbers >> number;
    text << '<' << tag << '>' << number << "</" << tag << '>';
  }
  return text.str() + "</bndbox></object>";
}
const std::string kVoc = voc(voc_object("cat", "4 2 20 12") + voc_object("dog", "0 5 10 20"));
const std::string kYolo = "0 0.3 0.35 0.4 0.5\n1 0.125 0.625 0.25 0.75\n";

std::string utf16(const std::string& ascii) {
  std::string wide = "\xff\xfe";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

TEST_F(Labels, AllFormatsGiveTheSameBoxes) {
  add_pictures({"coco/images/a.png", "coco/images/b.png", "voc/JPEGImages/a.png",
                "voc/JPEGImages/b.png", "yolo/images/a.png", "yolo/images/b.png",
                "cvat/images/a.png", "cvat/images/b.png", "table/a.png", "table/b.png"});
  folder.write("coco/annotations/instances_default.json", kCoco);
  folder.write("voc/Annotations/a.xml", kVoc);
  folder.write("voc/Annotations/b.xml", voc(""));
  folder.write("yolo/labels/a.txt", kYolo);
  folder.write("yolo/data.yaml", "train: images\nnames:\n  1: dog\n  0: cat\n");
  folder.write(
      "cvat/annotations.xml",
      R"(<annotations><image name="a.png" width="40" height="20"><box label="cat" xtl="4" ytl="2" xbr="20" ybr="12"/>)"
      R"(<box label="dog" xtl="0" ytl="5" xbr="10" ybr="20"/></image><image name="b.png"/></annotations>)");
  folder.write(
      "table/boxes.csv",
      "filename,class,xmin,ymin,xmax,ymax\na.png,cat,4,2,20,12\na.png,dog,0,5,10,20\nb.png\n");
  for (const char* const data : {"coco", "voc", "yolo", "cvat", "table",
                                 "coco/annotations/instances_default.json", "yolo/data.yaml"}) {
    EXPECT_EQ(read(data), kTwoBoxes) << data;
    EXPECT_EQ(set.classes, (std::vector<std::string>{"cat", "dog"})) << data;
    EXPECT_TRUE(noted("kept 1 picture with no objects")) << data;
  }
}

TEST_F(Labels, KnowsTheSplitsOfEachLayout) {
  const auto splits = [&](const std::string& data) {
    read(data);
    return std::to_string(set.train.size()) + " and " + std::to_string(set.validation.size()) +
           " in " + set.validation_split;
  };
  // Roboflow's. The pictures of all splits have the same names.
  add_pictures({"r/train/a.png", "r/train/b.png", "r/valid/a.png", "r/test/a.png", "r/test/b.png"});
  for (const std::string split : {"train", "valid", "test"})
    folder.write("r/" + split + "/_annotations.coco.json", kCoco);
  EXPECT_EQ(splits("r"), "2 and 1 in val");
  EXPECT_TRUE(noted("the labels of 1 missing picture"));
  EXPECT_TRUE(noted("2 pictures outside the splits"));
  read("r", {.split = "test"});
  EXPECT_EQ(set.validation.at(1).file, folder.path() / "r/test/b.png");

  add_pictures({"y/train/images/a.png", "y/train/images/b.png", "y/valid/images/a.png"});
  for (const std::string split : {"train", "valid"})
    folder.write("y/" + split + "/labels/a.txt", kYolo);
  for (const char* const places :
       {"train: ../train/images\nval: ../valid/images",
        "path: C:\\sets\\y\ntrain: train\\images\nval: [valid/images]", "train: gone",
        "train:\xc2\xa0train/images\r\nval: valid/images"}) {
    folder.write("y/data.yaml", places + std::string("\nnames: ['cat', 'dog']"));
    EXPECT_EQ(splits("y"), "2 and 1 in val") << places;
  }

  // CVAT's, which are Darknet's.
  add_pictures({"d/obj_train_data/a.png", "d/obj_train_data/b.png", "d/obj_Validation_data/a.png"});
  for (const std::string split : {"train", "Validation"})
    folder.write("d/obj_" + split + "_data/a.txt", kYolo);
  folder.write("d/obj.names", "cat\r\ndog\r\n");
  folder.write("d/train.txt", "data/obj_train_data/a.png\ndata/obj_train_data/b.png\n");
  EXPECT_EQ(splits("d"), "2 and 1 in val");
  EXPECT_EQ(set.classes.at(1), "dog");

  add_pictures(
      {"v/JPEGImages/a.png", "v/JPEGImages/b.png", "v/JPEGImages/c.png", "v/JPEGImages/d.png"});
  for (const std::string name : {"a", "b", "c", "d"})
    folder.write("v/Annotations/" + name + ".xml", kVoc);
  folder.write("v/ImageSets/Main/trainval.txt", "a\nb\nc\n");
  folder.write("v/ImageSets/Main/val.txt", "c\n");
  folder.write("v/ImageSets/Main/cat_val.txt", "a 1\n");
  folder.write("v/ImageSets/Main/test.txt", "d\n");
  EXPECT_EQ(splits("v"), "2 and 1 in val");
  EXPECT_EQ(read("v/ImageSets/Main/test.txt"), "d: cat 4 2 20 12, dog 0 5 10 20");
}

TEST_F(Labels, MendsAndCountsOddBoxes) {
  add_pictures({"a.png", "b.png", "c.png"});
  folder.write("a.xml", voc(voc_object("cat", "20 12 4 2") + voc_object("Cat ", "30 -3 50 9") +
                            voc_object("cat", "5 5 5 9") + voc_object("cat", "41 0 50 9")));
  folder.write("b.xml", "<annotation><object>");
  folder.write("gone.xml", kVoc);
  EXPECT_EQ(read("."), "a: cat 4 2 20 12, cat 30 0 40 9");
  for (const char* const note : {"left out 2 objects with no area", "clipped 1 object",
                                 "1 missing picture", "1 picture without labels", "Cat as cat"}) {
    EXPECT_TRUE(noted(note));
  }
  EXPECT_NE(set.skipped.at(0).message.find("b.xml: is not valid XML"), std::string::npos);
}

TEST_F(Labels, FollowsAPictureThatIsTurnedOrResized) {
  // It is stored as 40 x 20, and turned clockwise.
  folder.write("a.png", png(enlarged({2, 1, {0, 255}}, 20), {.exif = exif(6)}));
  const auto box_for = [&](const std::string& size, const std::string& box) {
    folder.write("all.json",
                 coco(R"({"image_id": 7, "category_id": 3, "bbox": )" + box + "}", size));
    return read(".");
  };
  EXPECT_EQ(box_for(R"("width": 20, "height": 40)", "[8, 4, 10, 16]"), "a: cat 8 4 18 20");
  EXPECT_TRUE(noted("took the labels to be upright"));
  EXPECT_EQ(box_for(R"("width": 40, "height": 20)", "[4, 2, 16, 10]"), "a: cat 8 4 18 20");
  EXPECT_TRUE(noted("together with the labels"));
  EXPECT_EQ(box_for(R"("width": 200, "height": 400)", "[80, 40, 100, 160]"), "a: cat 8 4 18 20");
  EXPECT_TRUE(fails<gr::FileError>([&] { box_for(R"("width": 30, "height": 30)", "[1, 1, 5, 5]"); },
                                   {"is for a picture of 30 x 30", "is 20 x 40"}));
}

TEST_F(Labels, ReadsYoloAsItIsSaved) {
  add_pictures({"images/a.png", "images/b.png"});
  folder.write("classes.txt",
               "\xef\xbb\xbf"
               "cat\r\ndog\r\n\r\n");
  for (const std::string& text :
       {utf16(kYolo), std::string("0\t0,3\t0,35\t0,4\t0,5\r\n\r\n1.0 0,125 0,625 0,25 0,75"),
        std::string("0,0.3,0.35,0.4,0.5\n1, 0.125, 0.625, 0.25, 0.75, 0.9"),
        std::string("0 .1 .1 .5 .1 .3 .6\n1 0 .25 .25 .25 .25 1 0 1")}) {
    folder.write("labels/a.txt", text);
    EXPECT_EQ(read("."), kTwoBoxes) << text;
  }
  folder.write("labels/a.txt", "2 0.5 0.5 0.1 0.1");
  EXPECT_TRUE(refused(".", {"has the class 2", "names only 2 classes"}));
  folder.write("data.yaml", "names: [cat]");
  folder.write("labels/a.txt", "0 12 7 16 10");
  folder.write("labels/b.txt", "0 12 7 16 10");
  EXPECT_TRUE(refused(".", {"and not pixels"}));
  folder.write("data.yaml", "names: [cat]\ntrain: images\nval: /");
  EXPECT_TRUE(refused(".", {"data.yaml", "the whole file system"}));
}

TEST_F(Labels, TellsYolosKeyPointsFromPolygons) {
  add_pictures({"train/images/a.png"});
  folder.write("data.yaml", "names: [face]");
  const auto box_of = [&](const std::string& line) {
    folder.write("train/labels/a.txt", "0 " + line);
    return read("train");
  };
  // With visibilities or without, and with points that are missing.
  for (const std::string points : {".7 .2 2 .8 .3 1", ".7 .2 1 0 0 0", ".7 .2 1", ".7 .2 .8 .3",
                                   ".7 .2 -1 -1 .8 .3", "-1 -1 -1 -1", ".7 .2 .8 .3 .99"}) {
    EXPECT_EQ(box_of(".75 .25 .2 .3 " + points), "a: face 26 2 34 8") << points;
  }
  EXPECT_TRUE(noted("taken for key points"));
  EXPECT_EQ(box_of(".5 .5 .5 .5 .4 .4 .6 .4 .4 .6 .6 .6"), "a: face 10 5 30 15");

  EXPECT_EQ(box_of(".1 .1 .9 .1 .9 .8 .1 .8"), "a: face 4 2 36 16");
  EXPECT_FALSE(noted("key points"));
  // One polygon that could be a box among others that cannot.
  EXPECT_EQ(box_of(".75 .25 .2 .3 .7 .2\n0 .1 .1 .9 .1 .9 .8 .1 .8"),
            "a: face 8 4 30 6, face 4 2 36 16");

  const std::string either = ".5 .5 .6 .5 .6 .6 .5 .6";
  EXPECT_EQ(box_of(either), "a: face 20 10 24 12");
  EXPECT_TRUE(noted("add kpt_shape"));
  folder.write("data.yaml", "names: [face]\nkpt_shape: [2, 2]");
  EXPECT_EQ(box_of(either), "a: face 8 5 32 15");
  EXPECT_EQ(read("."), "a: face 8 5 32 15");
}

TEST_F(Labels, ReadsTablesAsTheyAreSaved) {
  add_pictures({"photos/1.png", "photos/2.png", "photos/3.png"});
  for (const std::string& text : std::vector<std::string>{
           "file,label\n1.png,café\n2.png,big dog\n3.png,café\n",
           "1.png,café\r2.png,big dog\r3.png,café",
           ("sep=;\r\nMy pictures;;\r\n;;\r\nLabel;File "
            "Name;Notes\r\ncaf\xe9;photos\\1.png;\r\n;;\r\n\"big dog\";2.PNG;a, b\r\nCaf\xe9 "
            ";C:\\old\\3.png\r\n"),
           ",id,class,class_id\n0,1,cafe\xcc\x81,1\n1,2,big dog,2\n2,3,café,1\n",
           "image\tcafé\tbig dog\n1.png\t1\t0\n2.png\t0\t1\n3.png\t1.0\t\n"}) {
    folder.write("labels.csv", text);
    for (const char* const data : {".", "labels.csv"}) {
      EXPECT_EQ(read(data), "1: café; 2: big dog; 3: café") << text;
      EXPECT_FALSE(set.is_multi_label);
    }
  }
  for (const char* const text :
       {"file,labels\n1.png,a;b\n2.png,b\n3.png,\n",
        "file,labels\n1.png,\"a, b\"\n2.png,b\n3.png\n", "file,tags\n1,b a\n2,b\n3,\n",
        "file,label\n1.png,a\n2.png,b\n1.png,b\n3.png\n",
        "file,labels\n1.png,\"['a', 'b']\"\n2.png,['b']\n3.png,[]\n",
        "file,label\n1.png,a,b\n2.png,b\n3.png\n",
        "filename, a, b\n1.png, 1, 1\n2.png, 0, 1\n3.png, 0, 0\n",
        "file,a,b,remarks\n1.png,1,1,blurred\n2.png,,x\n3.png,0,0\nTotal,1,2\n"}) {
    folder.write("labels.csv", text);
    EXPECT_EQ(read("."), "1: a, b; 2: b; 3:") << text;
    EXPECT_TRUE(set.is_multi_label);
  }
  folder.write("labels.csv", "file,a,b\n1.png,1,0\n2.png,n/a,1\n3.png,0,1\n");
  EXPECT_TRUE(refused(".", {"has 'n/a' as the a of 2.png, expected 0 or 1"}));
  folder.write("labels.csv", "file,label,split\n1.png,a,train\n2.png,b,tarin\n3.png,b,val\n");
  EXPECT_TRUE(refused(".", {"has 'tarin' as the split of 2.png"}));
  folder.write(
      "labels.csv",
      utf16("file\tcolour\tshape\tsplit\n1.png\tred\tround\ttrain\n2.png\tblue\tflat\tVal\n"));
  EXPECT_TRUE(refused(".", {"is ambiguous", "colour, shape", "--label-column"}));
  EXPECT_EQ(read(".", {.column = "Shape"}), "1: round; 2: flat");
  EXPECT_EQ(set.validation.size(), 1);
}

TEST_F(Labels, NeverTakesAnotherPictureForOneThatIsMissing) {
  add_pictures({"cats/2.png", "dogs/1.png", "dogs/2.png", "dogs/3.png"});
  folder.write("labels.csv", "cats/1.png,cat\ndogs/3.png,dog\n2.png,cat\n");
  EXPECT_EQ(read("labels.csv"), "3: dog");
  EXPECT_NE(set.skipped.at(0).message.find("'2.png' may be"), std::string::npos);
}

TEST_F(Labels, ClassFoldersStayClassesBesideOtherFiles) {
  add_pictures({"mask/a.png", "no_mask/a.png", "half/a.png"});
  folder.write("mask/a.xml", kVoc);
  folder.write("mask/a.txt", "a caption");
  folder.write("list.csv", "mask/a.png,x\n");
  EXPECT_EQ(read("."), "a: half; a: mask; a: no_mask");
  EXPECT_EQ(read(".", {.kind = gr::io::LabelKind::boxes}), "a: cat 4 2 20 12, dog 0 5 10 20");
  EXPECT_TRUE(fails<gr::FileError>([&] { read(".", {.kind = gr::io::LabelKind::masks}); },
                                   {"has no masks"}));
}

TEST_F(Labels, KeepsMasksAndStrayPicturesOutOfBoxes) {
  add_pictures({"images/a.png", "images/b.png", "gt/a.png", "preview/c.png"});
  folder.write("labels/a.txt", kYolo);
  folder.write("classes.txt", "cat\ndog");
  EXPECT_EQ(read("."), kTwoBoxes);
  EXPECT_TRUE(noted("--task segment"));
  folder.write("labels/a.xml", kVoc);
  EXPECT_EQ(read("."), "a: cat 4 2 20 12, dog 0 5 10 20");
  EXPECT_EQ(set.train.at(0).file, folder.path() / "images/a.png");
}

TEST_F(Labels, TakesNoLabelsFromAnotherSplit) {
  add_pictures({"train/1.png", "train/2.png", "test/1.png", "test/3.png"});
  folder.write("train.csv", "id,site,label\n1,arm,a\n2,leg,b\n3,arm,b\n");
  folder.write("test.csv", "id,site\n1,arm\n3,leg\n");
  EXPECT_EQ(read("."), "1: a; 2: b");
  EXPECT_TRUE(noted("test.csv: is left out"));
  folder.write("all.csv", "file,label,split\n1.png,a,train\n1.png,b,test\n");
  EXPECT_EQ(read("all.csv"), "1: a; 1: b");
}

TEST_F(Labels, FollowsADataYamlBeforeAllElse) {
  add_pictures(
      {"set/train/images/a.png", "set/valid/images/frames/b.png", "more/train/images/c.png"});
  for (const char* const file :
       {"set/train/labels/a.txt", "set/valid/labels/frames/b.txt", "more/train/labels/c.txt"}) {
    folder.write(file, "0 0.3 0.35 0.4 0.5 0.9 0.9 2 0.1 0.1 0");
  }
  folder.write("set/data.yaml",
               "train: [train/images, ../more/train/images]\nval: valid/images\nnames: [cat]");
  folder.write("set/train.txt", "valid/images/frames/b.png");
  EXPECT_EQ(read("set"), "c: cat 4 2 20 12; a: cat 4 2 20 12; b: cat 4 2 20 12");
  EXPECT_EQ(set.validation.size(), 1);
  EXPECT_EQ(read("set/train"), "a: cat 4 2 20 12");
}

TEST_F(Labels, ReadsOtherFormsOfBoxes) {
  add_pictures({"a.png", "b.png"});
  for (
      const auto& [file, text] : std::vector<std::pair<std::string, std::string>>{
          {"all.csv", "a.png,4,2,20,12,cat\na.png,0,5,10,20,dog\nb.png,,,,,\n"},
          {"all.csv",
           "file,label,x1,y1,x2,y2,width,height\na.png,cat,4,2,20,12,16,10\na.png,dog,0,5,10,20,10,"
           "15\nb.png\n"},
          {"all.xml",
           R"(<annotations><image name="a.png"><box label="cat" xtl="7" ytl="-1" xbr="17" ybr="15" rotation="90"/>)"
           R"(<polygon label="dog" points="0,5;10,9;3,20"/></image><image name="b.png"/></annotations>)"}}) {
    folder.write(file, text);
    EXPECT_EQ(read(file), kTwoBoxes) << text;
  }
  folder.write("all.csv", "file,label,x,y,w,h\na.png,cat,4,2,16,10\n");
  EXPECT_TRUE(refused("all.csv", {"may be a corner or the centre"}));
  folder.write("cats.json", coco(R"({"image_id": 7, "category_id": 3, "bbox": [4, 2, 16, 10]})"));
  folder.write("dogs.json",
               coco(R"({"image_id": 7, "category_id": 30, "bbox": [0, 5, 10, 15], "iscrowd": 1})"));
  EXPECT_EQ(read("."), kTwoBoxes);
  EXPECT_TRUE(noted("1 object marked as a crowd"));
}

TEST_F(Labels, HoldsOutAugmentedCopiesTogether) {
  const auto name_of = [](int i) {
    return (i % 2 == 0 ? "a/" : "b/") + std::to_string(i % 20) + "_jpg.rf." + std::to_string(i) +
           ".png";
  };
  for (int i = 0; i < 60; ++i) add_pictures({name_of(i)});
  set = gr::io::LabelFiles(folder.path()).survey({.validation_share = 0.5});
  std::map<int, int> copies;
  for (const gr::io::LabelledPicture& picture : set.validation)
    ++copies[std::stoi(picture.file.filename())];
  EXPECT_GT(copies.size(), 3);
  for (const auto& [number, count] : copies) EXPECT_EQ(count, 3);
}

TEST_F(Labels, NameTheCauseIfNoLabelFileCanBeRead) {
  for (const auto& [file, text, cause] : std::vector<std::array<std::string, 3>>{
           {"annotations.xml", "<annotations><image", "is not valid XML"},
           {"Annotations/a.xml", "<annotation><object>", "is not valid XML"},
           {"labels/a.txt", "0 10 10 20 20", "and not pixels"},
           {"data.yaml", "names: [a]" + std::string(4 << 20, ' '), "the limit for such a file"}}) {
    const Path root = Path(file).parent_path().string() + Path(file).stem().string();
    add_pictures({root / "images/a.png"});
    folder.write(root / file, text);
    EXPECT_TRUE(refused(root, {file, cause}));
  }
}

TEST_F(Labels, RefusesWhatMakesNoSenseOrPassesALimit) {
  add_pictures({"a.png", "b.png"});
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {kCoco.substr(0, kCoco.size() - 2), "is not valid JSON"},
           {coco(R"({"image_id": 7, "category_id": 4, "bbox": [1, 1, 2, 2]})"), "category_id '4'"},
           {coco(R"({"image_id": 7, "category_id": 3, "bbox": [1, 1, 2]})"), "a bbox of 3 numbers"},
           {coco(R"({"bbox": )" + std::string(100, '[')), "nests deeper than the limit of 64"}}) {
    folder.write("all.json", text);
    EXPECT_TRUE(refused(".", {"all.json", cause}));
  }
  resize_file(folder.path() / "all.json", (std::uintmax_t{1} << 30) + 1);
  EXPECT_TRUE(refused(".", {"all.json", "the limit for such a file"}));
  remove(folder.path() / "all.json");
  std::string many;
  for (int i = 0; i <= 10'000; ++i) many += "0 .5 .5 .1 .1\n";
  for (const char* const file : {"a.txt", "b.txt"}) folder.write(file, many);
  EXPECT_TRUE(refused(".", {"10001 objects", "the limit is 10000"}));
}

}  // namespace
}  // namespace test
