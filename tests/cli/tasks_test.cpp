// Each task, briefly, on scenes of red squares and green bars.
#include <gradine/io/checkpoint.h>
#include <gradine/io/drawing.h>
#include <gradine/io/onnx.h>

#include <random>
#include <sstream>

#include "cli/program.h"
#include "support/sanitizer.h"

namespace test {
namespace {

/// A scene is 64 x 48, and its left and right half each have one object or none.
class Scenes : public Program {
 protected:
  static constexpr int kWidth = 64;
  static constexpr int kHeight = 48;
  static inline const std::string kOdd = "<script>alert(\"x\")</script>&amp;!";

  Scenes() {
    std::ostringstream table;
    table << "file,labels\n";
    for (int i = 0; i < 48; ++i) {
      const std::string name = (i < 40 ? "train/" : "val/") + std::to_string(i);
      const auto [picture, mask, boxes, labels] = draw(i);
      for (const char* const set : {"boxes", "masks", "tags"})
        folder.write(Path(set) / "images" / (name + ".png"), png(picture));
      folder.write("boxes/labels/" + name + ".txt", boxes);
      folder.write("masks/masks/" + name + ".png", png(mask));
      table << name << ',' << labels << '\n';
    }
    folder.write("boxes/classes.txt", "square\n" + kOdd);
    folder.write("masks/classes.txt", "ground\nsquare\n" + kOdd);
    folder.write("tags/labels.csv", table.str());
  }

  struct Scene {
    Pixels picture{kWidth, kHeight, std::vector<int>(std::size_t{kWidth} * kHeight * 3)};
    Pixels mask{kWidth, kHeight, std::vector<int>(std::size_t{kWidth} * kHeight)};
    std::string boxes{};
    std::string labels{};
  };

  static Scene draw(int number) {
    std::mt19937 random(number);
    const auto below = [&](int count) { return static_cast<int>(random() % count); };
    Scene scene;
    for (int& sample : scene.picture.samples) sample = below(90);
    std::ostringstream boxes;
    for (const int half : {0, 1}) {
      const int label = (number >> half) % 3;
      if (label == 2) continue;
      const int width = 14 + below(12);
      const int height = label == 0 ? width : 12;
      const int left = half * kWidth / 2 + below(kWidth / 2 - width);
      const int top = below(kHeight - height);
      for (int i = 0; i < width * height; ++i) {
        const int pixel = (top + i / width) * kWidth + left + i % width;
        scene.picture.samples[3 * pixel + label] += 160;
        scene.mask.samples[pixel] = label + 1;
      }
      boxes << label << ' ' << (left + width / 2.0) / kWidth << ' '
            << (top + height / 2.0) / kHeight << ' ' << 1.0 * width / kWidth << ' '
            << 1.0 * height / kHeight << '\n';
      scene.labels += label == 0 ? "square;" : "bar;";
    }
    scene.boxes = boxes.str();
    return scene;
  }

  /// The page needs nothing else, and names in it are text.
  Result is_safe_page(const std::string& name) const {
    const std::string page = file(name);
    for (const char* const part : {"<script", "http:", "https:", "src="}) {
      if (page.find(part) != std::string::npos)
        return testing::AssertionFailure() << "it has " << part;
    }
    return has(page, "&lt;script&gt;alert(\"x\")&lt;/script&gt;&amp;amp;");
  }

  static std::string train(const std::string& data) {
    return "train --model small-cnn --json --size 48x64 --data " + data + " ";
  }
};

TEST_F(Scenes, TrainADetector) {
  if (kHasAddressSanitizer) GTEST_SKIP() << "it takes minutes, and shorter runs cover its code";
  const Outcome trained =
      run(train("boxes") + "--epochs 24 --lr 0.005 --out a.onnx --report a.html");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_GT(trained.last("map50"), 0.9);
  EXPECT_GT(trained.last("map"), 0.5);
  EXPECT_TRUE(is_safe_page("a.html"));
  EXPECT_TRUE(has(file("a.html"), "Precision at an IoU of 0.75"));
  const Outcome judged = run("eval --model a.onnx --data boxes --json");
  EXPECT_GE(judged.last("map"), trained.last("map"));
  EXPECT_TRUE(has(judged.out, R"({"class":"square","ap":0.)"));

  // Boxes are in the picture's own pixels, whatever its size.
  Pixels picture{kWidth, kHeight, std::vector<int>(std::size_t{kWidth} * kHeight * 3, 45)};
  for (int i = 0; i < 20 * 20; ++i)
    picture.samples[std::size_t{3} * ((8 + i / 20) * kWidth + 36 + i % 20)] = 205;
  folder.write("new/one.png", png(enlarged(picture, 3)));
  const Outcome found = run("predict --model a.onnx --json --out marked new");
  ASSERT_TRUE(has(found.out, R"({"file":"new/one.png","boxes":[{"class":"square","score":)"));
  std::istringstream corners(found.out.substr(found.out.find("\"box\":") + 6));
  for (const int expected : {36, 8, 56, 28}) {
    double corner = 0;
    corners.ignore() >> corner;
    EXPECT_NEAR(corner, 3 * expected, 9);
  }
  EXPECT_GT(std::ranges::count(gr::io::read_bitmap(folder.path() / "marked/one.png").pixels,
                               gr::io::colour_of(0)),
            400);
  EXPECT_TRUE(has(run("predict --model a.onnx --threshold 1 new").out, "one.png: nothing"));

  // Trained on, at another size and with the classes in another order, it has forgotten nothing.
  folder.write("boxes/classes.txt", "1 square\n0 " + kOdd);
  ASSERT_EQ(shell("sed -i 's/^0/x/; s/^1/0/; s/^x/1/' boxes/labels/*/*").status, 0);
  const Outcome again =
      run("train --model a.onnx --data boxes --size 64 --steps 1 --lr 1e-9 --json");
  EXPECT_TRUE(has(again.err, "keeps what it knows of all 2 classes"));
  EXPECT_GT(again.last("map50"), 0.7);
  EXPECT_TRUE(refuses("predict --model a.onnx --size 64 new", 2, "takes only the 48x64"));
  EXPECT_TRUE(refuses("eval --model a.onnx --data masks", 1, "has no boxes"));
  EXPECT_TRUE(succeeds("train --model a.onnx --data tags --steps 1"));
}

TEST_F(Scenes, TrainASegmenter) {
  const Outcome trained = run(train("masks") + "--epochs 8 --lr 0.01 --out a.onnx --report a.html");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_GT(trained.last("miou"), 0.75);
  EXPECT_TRUE(is_safe_page("a.html"));
  EXPECT_TRUE(has(file("a.html"), "square taken for ground"));

  // Its own masks, as the labels, are all right.
  ASSERT_TRUE(succeeds("predict --model a.onnx --out own/masks masks/images/val"));
  ASSERT_EQ(shell("cp -r masks/images/val own/images; cp masks/classes.txt own").status, 0);
  EXPECT_EQ(run("eval --model a.onnx --data own --json").last("miou"), 1);
  // Earlier results are replaced, but no picture and no label is.
  EXPECT_TRUE(succeeds("predict --model a.onnx --out own/masks masks/images/val"));
  const std::string label = file("masks/masks/val/40.png");
  EXPECT_TRUE(has(run("predict --model a.onnx --out masks/masks/val masks/images/val").err,
                  "add --overwrite"));
  EXPECT_EQ(run("predict --model a.onnx --overwrite --out own/images own/images").status, 1);
  EXPECT_EQ(file("masks/masks/val/40.png"), label);
  folder.write("both/a.jpg", label);
  folder.write("both/a.png", label);
  EXPECT_EQ(run("predict --model a.onnx --overwrite --out both both").status, 1);
  EXPECT_EQ(file("both/a.png"), label);
  EXPECT_TRUE(refuses(train("masks") + "--out masks/classes.txt", 1, "is some other file"));
  EXPECT_EQ(file("own/images/40.png"), file("masks/images/val/40.png"));
}

TEST_F(Scenes, TrainAClassifierOfSeveralLabels) {
  const Outcome trained =
      run("train --data tags --size 16 --fit stretch --crop 1 --batch 8 --epochs 12 --out a.onnx "
          "--json");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_EQ(trained.last("map"), 1);
  EXPECT_TRUE(has(run("eval --model a.onnx --data tags --report a.html --json").out,
                  R"({"class":"bar","ap":1.0,"precision":)"));
  EXPECT_TRUE(has(file("a.html"), "The worst predictions"));
  // Scene 1 has a bar and a square, and scene 5 nothing.
  const Outcome found =
      run("predict --model a.onnx tags/images/train/1.png tags/images/train/5.png");
  for (const char* const part : {"bar ", "square ", "5.png: nothing"})
    EXPECT_TRUE(has(found.out, part));
}

TEST_F(Scenes, ResumeToTheSameBitsAfterTheTimeIsUp) {
  if (kHasAddressSanitizer) GTEST_SKIP() << "it takes minutes, and shorter runs cover its code";
  for (const std::string data : {"boxes", "masks"}) {
    const std::string command = train(data) + "--steps 11 --ema 0.7 --resume ";
    ASSERT_TRUE(succeeds(command + "--checkpoint whole --out whole.onnx --threads 1"));
    // Each of these takes one step, so the last ends in the second epoch.
    for (int step = 1; step <= 6; ++step) {
      ASSERT_TRUE(succeeds(command + "--checkpoint parts --out parts.onnx --minutes 1e-9"));
      EXPECT_EQ(gr::io::read_position(folder.path() / "parts").step, step);
    }
    ASSERT_TRUE(succeeds(command + "--checkpoint parts --out parts.onnx --threads 2"));
    EXPECT_TRUE(file("parts") == file("whole"));
    EXPECT_TRUE(file("parts.onnx") == file("whole.onnx"));
    ASSERT_EQ(shell("rm whole parts").status, 0);
  }
}

TEST_F(Scenes, AreSharedByRanks) {
  if (!has_mpi()) GTEST_SKIP() << "this build has no gradine::mpi";
  for (const auto& [data, figure] :
       {std::pair("boxes", "map"), {"masks", "miou"}, {"tags", "map"}}) {
    const Outcome together =
        run(train(data) + "--batch 8 --steps 5 --ema 0.5 --out a.onnx --report a.html", mpirun(2));
    ASSERT_EQ(together.status, 0) << together.err;
    const Outcome alone = run(std::string("eval --model a.onnx --batch 4 --json --data ") + data);
    EXPECT_NEAR(alone.last(figure), together.last(figure), 1e-4) << data;
    EXPECT_EQ(alone.last("examples"), 8);
  }
}

/// The held-out pictures have the wrong classes, so all that is learnt makes the model worse.
class Misleading : public FineTuning {
 protected:
  Misleading() {
    write_colour(folder, "data/train/red", 0, 12);
    write_colour(folder, "data/train/green", 1, 12);
    write_colour(folder, "data/val/red", 1, 3);
    write_colour(folder, "data/val/green", 0, 3);
  }

  static inline const std::string kTrain =
      "train --model net.onnx --data data --batch 8 --lr 0.02 --json --out a.onnx ";
};

TEST_F(Misleading, OutIsTheBestEpochUnlessTheLastIsAskedFor) {
  const auto written_loss = [&] {
    return run("eval --model a.onnx --data data --json").last("loss");
  };
  const Outcome all = run(kTrain + "--checkpoint run");
  EXPECT_EQ(all.last("best_epoch"), 1);
  const Outcome first{0, all.out.substr(0, all.out.find('\n')), ""};
  EXPECT_NEAR(written_loss(), first.last("loss"), 1e-5);
  ASSERT_TRUE(succeeds(kTrain + "--checkpoint run --resume --epochs 11"));
  EXPECT_NEAR(written_loss(), first.last("loss"), 1e-5);
  ASSERT_TRUE(succeeds(kTrain + "--keep last"));
  EXPECT_NEAR(written_loss(), all.last("loss"), 1e-5);
  EXPECT_GT(all.last("loss"), first.last("loss"));
}

TEST_F(Misleading, PatienceEndsTheRun) {
  for (int run_number = 0; run_number < 2; ++run_number) {
    const Outcome stopped = run(kTrain + "--patience 2 --checkpoint run --resume");
    EXPECT_EQ(stopped.status, 0);
    EXPECT_EQ(stopped.last("epoch"), 3);
    EXPECT_TRUE(has(stopped.err, "by --patience"));
  }
}

TEST_F(FineTuning, EachSettingOfTheRecipeHasItsEffect) {
  write_colour(folder, "photos/red", 0, 30);
  const auto result = [&](const std::string& flags) {
    EXPECT_TRUE(succeeds(
        "train --model net.onnx --data photos --steps 3 --batch 8 --keep last --out a.onnx " +
        flags));
    return file("a.onnx");
  };
  const std::string usual = result("");
  EXPECT_TRUE(usual == result("--lr 0.0003 --weight-decay 0.01 --backbone-rate 1 --balance 0.5"));
  for (const char* const flags : {"--weight-decay 1", "--clip 0.01", "--ema 0.5", "--balance 0",
                                  "--flip-vertical 1", "--zoom-out 2", "--colour 0.5"}) {
    EXPECT_TRUE(result(flags) != usual) << flags;
  }
  const auto first_weights = [&](const char* name) {
    return values(gr::io::read_onnx(folder.path() / name).parameters()[0]);
  };
  result("--backbone-rate 0");
  EXPECT_EQ(first_weights("a.onnx"), first_weights("net.onnx"));

  // Only a network that has statistics keeps them at a tiny batch.
  const auto freezes = [&](const std::string& flags) {
    return run("train --data photos --steps 1 --model " + flags).err.find("frozen statistics") !=
           std::string::npos;
  };
  EXPECT_TRUE(freezes("a.onnx --batch 2"));
  EXPECT_FALSE(freezes("a.onnx --batch 2 --freeze-statistics=false"));
  EXPECT_FALSE(freezes("a.onnx --batch 8"));
  EXPECT_FALSE(freezes("net.onnx --batch 2"));
}

}  // namespace
}  // namespace test
