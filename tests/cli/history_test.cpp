// What a model or a checkpoint was trained on never counts as held out, and a run is resumed only
// on its own model and data.
#include <gradine/io/checkpoint.h>
#include <gradine/io/onnx.h>
#include <gradine/io/safetensors.h>

#include "cli/program.h"

namespace test {
namespace {

class History : public FineTuning {
 protected:
  /// The numbers of pictures to train on and held out, as a run reports them.
  static std::pair<int, int> split_of(const Outcome& outcome) {
    const std::string before = "classes, ";
    const std::string between = " pictures to train on and ";
    const std::size_t middle = outcome.err.find(between);
    if (middle == std::string::npos) throw std::runtime_error(outcome.err);
    return {std::stoi(outcome.err.substr(outcome.err.rfind(before, middle) + before.size())),
            std::stoi(outcome.err.substr(middle + between.size()))};
  }

  void move(const std::string& from, const std::string& to) const {
    rename(folder.path() / from, folder.path() / to);
  }

  static inline const std::string kTrain = "train --model net.onnx --data photos --batch 4 --json ";
};

TEST_F(History, EvalLeavesOutWhatWasTrainedOn) {
  const Outcome trained = run(kTrain + "--epochs 1 --out a.onnx");
  const auto [seen, unseen] = split_of(trained);
  // Another name hides no picture.
  move("photos/red/0.png", "photos/red/renamed.png");
  const Outcome judged = run("eval --model a.onnx --data photos --json");
  EXPECT_EQ(judged.last("examples"), unseen);
  EXPECT_EQ(judged.last("trained_on"), seen);
  EXPECT_NEAR(judged.last("loss"), trained.last("loss"), 1e-5);
  EXPECT_TRUE(has(judged.err, "left out " + std::to_string(seen) + " pictures"));
  EXPECT_EQ(run("eval --model a.onnx --data photos --include-trained --json").last("examples"), 30);

  // Another seed would hold out others, and a later model remembers what the earlier one saw.
  const Outcome again =
      run("train --model a.onnx --data photos --seed 5 --epochs 1 --val-share 0.6 --out b.onnx");
  EXPECT_LE(split_of(again).second, unseen);
  ASSERT_TRUE(succeeds(kTrain + "--epochs 1 --val-share 0 --out c.onnx"));
  ASSERT_EQ(shell("cp -r photos few; rm few/*/[2-9].*").status, 0);
  ASSERT_TRUE(succeeds("train --model c.onnx --data few --epochs 1 --out d.onnx"));
  EXPECT_TRUE(refuses("eval --model d.onnx --data photos", 1, "trained on all of these"));
}

TEST_F(History, EvalKnowsAnIdxTrainingSet) {
  ASSERT_TRUE(succeeds("train --data . --batch 16 --steps 1 --out a.onnx"));
  EXPECT_EQ(run("eval --model a.onnx --data . --json").last("examples"), 20);
  ASSERT_EQ(shell("rm t10k*").status, 0);
  EXPECT_TRUE(refuses("eval --model a.onnx --data .", 1, "trained on all of these"));
}

TEST_F(History, ResumingNotesAFewChangesAndKeepsItsEpochs) {
  const auto [seen, unseen] = split_of(run(kTrain + "--epochs 2 --checkpoint run"));
  write_colour(folder, "photos/red", 0, 18);
  remove(folder.path() / "photos/grün/0.png");
  const Outcome resumed = run(kTrain + "--epochs 3 --checkpoint run --resume");
  ASSERT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_TRUE(has(resumed.err, "8 pictures have come and 1 have gone"));
  EXPECT_GT(split_of(resumed).first, seen);
  EXPECT_EQ(std::ranges::count(resumed.out, '\n'), 1);
  EXPECT_EQ(resumed.last("epoch"), 3);
}

TEST_F(History, ResumingRefusesAnotherRun) {
  const std::string resume = kTrain + "--epochs 1 --checkpoint run --resume";
  ASSERT_TRUE(succeeds(resume));
  const std::string saved = file("run");
  const auto refuses_after = [&](const std::string& change, std::string_view cause) {
    EXPECT_EQ(shell("cp -r photos kept; cp net.onnx kept.onnx; " + change).status, 0);
    const Result result = refuses(resume, 1, cause);
    shell("rm -r photos; mv kept photos; mv kept.onnx net.onnx");
    return result;
  };
  EXPECT_TRUE(refuses_after("cd photos; mv red x; mv grün red; mv x grün", "in another class"));
  EXPECT_TRUE(refuses_after("mv photos/red photos/rot", "has lost the class 'red'"));
  write_colour(folder, "many/red", 0, 60);
  EXPECT_TRUE(refuses_after("cp many/red/* photos/red", "had 30 pictures and has 80"));
  // Other pictures under the same names.
  EXPECT_TRUE(refuses_after(
      "n=10; for f in photos/*/*; do cp many/red/$n.* \"$f\"; n=$((n+1)); done", "only 0 are"));

  gr::io::OnnxModel other = gr::io::read_onnx(folder.path() / "net.onnx");
  other.parameters()[0].write<float>()[0] += 1;
  gr::io::write_onnx(folder.path() / "other.onnx", other);
  EXPECT_TRUE(refuses_after("cp other.onnx net.onnx", "--model was"));
  EXPECT_TRUE(file("run") == saved);
}

TEST_F(History, ResumingRefusesDamagedNotes) {
  const std::string resume = kTrain + "--epochs 1 --checkpoint run --resume";
  ASSERT_TRUE(succeeds(resume));
  const gr::io::Archive saved = gr::io::read_safetensors(folder.path() / "run");
  const std::string rest = R"(, "first": 0, "best": 0, "loss": [0, 0]})";
  const std::string deep = R"({"epochs": )" + std::string(200'000, '[') + std::string(200'000, ']');
  for (const auto& [name, text] : std::vector<std::pair<std::string, std::string>>{
           {"note/steps an epoch", "1e300"},
           {"note/history", R"({"epochs": [[1e300, 6, 1, 1, {"accuracy": 1}]])" + rest},
           {"note/history", R"({"epochs": [[1, -6, 1, 1, {"accuracy": 1}]])" + rest},
           {"note/history", deep + rest}}) {
    gr::io::Archive damaged = saved;
    damaged.metadata.at(name) = text;
    gr::io::write_safetensors(folder.path() / "run", damaged);
    EXPECT_TRUE(refuses(resume, 1, "is damaged")) << text.substr(0, 40);
  }
}

/// Release 0.1 wrote these files, by `train --model net.onnx --data photos --batch 8 --lr 0.05
/// --checkpoint checkpoint --out tuned.onnx`. The network has a frozen batch norm and a layer that
/// is called twice, of which that release trained the one and untied the other.
class Release01 : public Program {
 protected:
  Release01() {
    for (const std::string name : {"net.onnx", "tuned.onnx", "checkpoint"}) {
      folder.write(name, contents(data_file("release-0.1/" + name)));
    }
    for (int channel = 0; const std::string name : {"red", "green", "blue"}) {
      write_colour(folder, "photos/" + name, channel++, 10);
    }
  }
};

TEST_F(Release01, ATunedModelStillClassifiesAndTrains) {
  const Outcome judged = run("eval --model tuned.onnx --data photos --json");
  EXPECT_EQ(judged.last("accuracy"), 1);
  EXPECT_TRUE(has(judged.err, "does not record what it was trained on"));
  EXPECT_TRUE(has(run("predict --model tuned.onnx photos/green/0.png").out, ": green "));
  const Outcome trained = run("train --model tuned.onnx --data photos --steps 1 --json");
  EXPECT_TRUE(has(trained.err, "keeps what it knows of all 3 classes"));
  EXPECT_EQ(trained.last("accuracy"), 1);
}

TEST_F(Release01, ACheckpointGoesOnWithItsOwnSplit) {
  EXPECT_TRUE(refuses("predict --model checkpoint photos", 1, "resume its run with --out"));
  const std::string resume =
      "train --model net.onnx --data photos --batch 8 --lr 0.05 --checkpoint checkpoint --resume "
      "--json ";
  ASSERT_TRUE(succeeds(resume + "--out same.onnx"));
  const gr::io::OnnxModel expected = gr::io::read_onnx(folder.path() / "tuned.onnx");
  const gr::io::OnnxModel got = gr::io::read_onnx(folder.path() / "same.onnx");
  ASSERT_EQ(got.parameters().size(), expected.parameters().size());
  for (std::size_t i = 0; i < got.parameters().size(); ++i) {
    EXPECT_EQ(values(got.parameters()[i]), values(expected.parameters()[i]));
  }

  // The checkpoint is now of version 2, and still has that split.
  const Outcome longer = run(resume + "--epochs 12 --out longer.onnx");
  EXPECT_TRUE(has(longer.err, "going on from step 30 of 36"));
  EXPECT_EQ(longer.last("accuracy"), 1);
  ASSERT_EQ(shell("mkdir -p held/blue held/green held/red; cd photos; cp --parents blue/4.png "
                  "blue/5.JPG green/3.JPG green/6.png red/5.JPG red/6.png ../held")
                .status,
            0);
  for (const std::string data : {"held", "photos"}) {
    EXPECT_EQ(run("eval --model longer.onnx --json --data " + data).last("examples"), 6);
  }
}

TEST_F(Release01, ACheckpointRefusesOtherPictures) {
  remove(folder.path() / "photos/red/0.png");
  EXPECT_TRUE(
      refuses("train --model net.onnx --data photos --batch 8 --checkpoint checkpoint --resume", 1,
              "is of another run: --data"));
}

}  // namespace
}  // namespace test
