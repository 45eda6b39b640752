// No run replaces what it was not asked to, and none ends without keeping what it has learnt.
#include <gradine/io/checkpoint.h>
#include <gradine/io/onnx.h>

#include "cli/program.h"

namespace test {
namespace {

class LostWork : public FineTuning {
 protected:
  /// Runs `action` once the run has taken a few steps. Its log of kernels fills a pipe, which holds
  /// it back until then. `$!` is the run, and `out` has all of the log that follows.
  Outcome meanwhile(const std::string& flags, const std::string& action) const {
    return shell("rm -f log; mkfifo log; GRADINE_VERBOSE=1 \"$G\" " + kTrain + flags +
                 " >results 2>log & exec <log; grep -c -m 30 adamw_step; " + action +
                 "; grep -v ' ms  '; wait $!");
  }

  bool is_model(const std::string& name) const {
    return gr::io::read_onnx(folder.path() / name).classes() == 3;
  }

  static inline const std::string kTrain = "train --model net.onnx --data photos --batch 4 --json ";
};

TEST_F(LostWork, NothingIsReplacedUnasked) {
  ASSERT_TRUE(succeeds(kTrain + "--epochs 2 --checkpoint run"));
  const std::string checkpoint = file("run");
  const std::string model = file("net.onnx");
  create_symlink("net.onnx", folder.path() / "link.onnx");
  create_hard_link(folder.path() / "net.onnx", folder.path() / "hard.onnx");
  create_symlink("later", folder.path() / "dangling");
  EXPECT_TRUE(refuses(kTrain + "--checkpoint run", 1, "add --resume to go on"));
  EXPECT_TRUE(refuses(kTrain + "--out run", 1, "run: is a checkpoint"));
  EXPECT_TRUE(refuses("export --model net.onnx --out run", 1, "run: is a checkpoint"));
  for (const char* const out : {"net.onnx", "./photos/../net.onnx", "link.onnx", "hard.onnx"}) {
    EXPECT_TRUE(refuses(kTrain + "--out " + out, 1, "is the file of --model"));
  }
  EXPECT_TRUE(refuses(kTrain + "--overwrite --out dangling --checkpoint later", 2, "two files"));
  EXPECT_TRUE(file("run") == checkpoint && file("net.onnx") == model);

  ASSERT_TRUE(succeeds(kTrain + "--epochs 1 --overwrite --checkpoint run --out net.onnx"));
  EXPECT_TRUE(file("run") != checkpoint && is_model("net.onnx"));
}

TEST_F(LostWork, ALostOutputStopsNoRun) {
  for (const char* const output : {">/dev/full", ">&-", "2>&- >&-", "2>&1 | true"}) {
    remove(folder.path() / "tuned.onnx");
    EXPECT_TRUE(succeeds(kTrain + "--epochs 3 --out tuned.onnx " + output));
    EXPECT_TRUE(is_model("tuned.onnx")) << output;
  }
}

TEST_F(LostWork, APictureThatHasGoneIsSkippedAndNamed) {
  const Outcome outcome =
      meanwhile("--out tuned.onnx", "rm photos/red/[0-4].*; : >photos/red/5.JPG");
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  for (const char* const name : {"0.png", "1.JPG", "2.png", "3.JPG", "4.png", "5.JPG"}) {
    const std::string line = std::string("skipped photos/red/") + name;
    EXPECT_TRUE(has(outcome.out, line));
    EXPECT_EQ(outcome.out.find(line), outcome.out.rfind(line));
  }
  EXPECT_TRUE(is_model("tuned.onnx"));
}

TEST_F(LostWork, AFailedEvaluationStillGivesTheModel) {
  rename(folder.path() / "photos", folder.path() / "train");
  write_colour(folder, "photos/val/red", 1, 14);
  rename(folder.path() / "train", folder.path() / "photos/train");
  const Outcome outcome = meanwhile("--out tuned.onnx", "rm -r photos/val");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.out, "the evaluation has failed"));
  EXPECT_TRUE(is_model("tuned.onnx"));
}

TEST_F(LostWork, WhateverEndsARunSavesFirstEvenWithoutACheckpoint) {
  const Outcome signalled = meanwhile("--out a.onnx", "kill -HUP $!");
  EXPECT_EQ(signalled.status, 129);
  EXPECT_TRUE(has(signalled.out, "give --checkpoint a.onnx.checkpoint --resume"));
  ASSERT_TRUE(succeeds(kTrain + "--out a.onnx --checkpoint a.onnx.checkpoint --resume"));
  ASSERT_TRUE(succeeds(kTrain + "--out whole.onnx"));
  EXPECT_TRUE(file("a.onnx") == file("whole.onnx"));

  const Outcome failed = meanwhile("--out b.onnx", "mv photos elsewhere");
  EXPECT_EQ(failed.status, 1);
  EXPECT_TRUE(has(failed.out, "can no longer be read (b.onnx.checkpoint holds step"));
  EXPECT_TRUE(is_model("b.onnx.checkpoint"));
}

TEST_F(LostWork, AModelThatCannotTakeItsPlaceIsKeptUnderAnotherName) {
  create_directory(folder.path() / "out");
  const Outcome gone = meanwhile("--out out/a.onnx", "rmdir out");
  EXPECT_EQ(gone.status, 1);
  EXPECT_TRUE(has(gone.out, "it is kept as a.rescued.onnx"));
  EXPECT_TRUE(is_model("a.rescued.onnx"));
  EXPECT_TRUE(has(meanwhile("--out b.onnx", "mkdir b.onnx").out, "b.rescued.onnx"));
  EXPECT_TRUE(is_model("b.rescued.onnx"));
  EXPECT_FALSE(exists(folder.path() / "b.rescued-2.onnx"));
}

TEST_F(LostWork, WithNoWorkingFolderLeftTheModelGoesToAPrivateOne) {
  const Folder temporary;
  const Outcome outcome = shell(
      "mkfifo log; mkdir gone; top=$PWD; cd gone; TMPDIR='" + temporary.path().string() +
      "' GRADINE_VERBOSE=1 \"$G\" train --model \"$top/net.onnx\" --data \"$top/photos\" --batch 4 "
      "--out a.onnx 2>../log & cd ..; exec <log; grep -c -m 30 adamw_step; rmdir gone; tail -n 1");
  ASSERT_EQ(temporary.names().size(), 1U) << outcome.out;
  const Path kept = temporary.path() / temporary.names()[0];
  EXPECT_TRUE(has(outcome.out, "it is kept as " + (kept / "a.rescued.onnx").string()));
  EXPECT_EQ(status(kept).permissions(), std::filesystem::perms::owner_all);
  EXPECT_TRUE(is_model(kept / "a.rescued.onnx"));
}

TEST_F(LostWork, AFailedCheckpointStopsNoRun) {
  create_directory(folder.path() / "runs");
  EXPECT_EQ(meanwhile("--checkpoint runs/a --out a.onnx", "rm -r runs").status, 1);
  EXPECT_TRUE(is_model("a.onnx"));
}

TEST_F(LostWork, ACheckpointServesAsAModel) {
  for (const std::string model : {"net.onnx", "small-cnn"}) {
    ASSERT_TRUE(
        succeeds("train --data photos --size 8 --epochs 2 --overwrite --checkpoint run --out "
                 "a.onnx --model " +
                 model));
    ASSERT_TRUE(succeeds("export --model run --out b.onnx"));
    EXPECT_TRUE(file("a.onnx") == file("b.onnx"));
    for (const std::string command : {"eval --data photos --json", "predict photos --json"}) {
      const Outcome expected = run(command + " --model a.onnx");
      ASSERT_EQ(expected.status, 0) << expected.err;
      EXPECT_EQ(run(command + " --model run").out, expected.out);
    }
  }
}

}  // namespace
}  // namespace test
