#include <gradine/io/checkpoint.h>
#include <gradine/io/images.h>
#include <gradine/io/onnx.h>

#include <set>

#include "cli/program.h"
#include "fuzz/sketch.h"

namespace test {

FineTuning::FineTuning() {
  write_colour(folder, "photos/red", 0, 10);
  write_colour(folder, "photos/grün", 1, 10);
  write_colour(folder, "photos/\x1b[2J\"blue\"", 2, 10);
  gr::nn::Initializer init;
  gr::nn::Sequential model{
      gr::nn::Conv(init, 3, 8, {3, 3}, {.padding = 1}), gr::nn::BatchNorm(init, 8),
      [](const gr::Var& x) { return gr::flatten(gr::global_avg_pool(gr::relu(x))); },
      gr::nn::Linear(init, 8, 5)};
  gr::io::write_onnx(folder.path() / "net.onnx", gr::io::to_onnx(model, {3, 8, 8}));
}

namespace {

const std::string kTune = "train --model net.onnx --data photos --batch 8 --lr 0.05 ";

TEST_F(FineTuning, GivesAModelThatNeedsNoFlags) {
  folder.write("photos/red/torn.png", "\x89PNG");
  const Outcome trained = run(kTune + "--mean 0.5 --std 0.2,0.2,0.3 --out tuned.onnx --json");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_TRUE(has(trained.err, "skipped photos/red/torn.png: is a PNG that does not decode"));
  EXPECT_TRUE(has(trained.err, "had 5 classes, and starts anew with 3"));
  EXPECT_EQ(trained.last("accuracy"), 1);
  EXPECT_EQ(trained.last("epoch"), 10);
  const auto task = gr::io::stored_task(gr::io::read_onnx(folder.path() / "tuned.onnx").metadata);
  EXPECT_EQ(task->preprocessing,
            (gr::io::Preprocessing{{3, 8, 8}, gr::io::Fit::crop, {0.5}, {0.2, 0.2, 0.3}}));

  // One of the classes, with two pictures of another among its own.
  write_colour(folder, "more/red", 0, 6);
  write_colour(folder, "more/red/mistakes", 1, 2);
  const Outcome judged = run("eval --model tuned.onnx --data more --include-trained --json");
  EXPECT_TRUE(has(
      judged.out,
      R"({"class":"red","accuracy":0.75,"correct":6,"examples":8,"precision":1.0,"recall":0.75})"));
  EXPECT_EQ(judged.last("accuracy"), 0.75);
  write_colour(folder, "more/mauve", 0, 1);
  EXPECT_TRUE(refuses("eval --model tuned.onnx --data more", 1, "class 'mauve', which tuned.onnx"));
  EXPECT_TRUE(refuses("eval --model net.onnx --data more", 1, "2 classes, but net.onnx has 5"));

  const Outcome named = run("predict --model tuned.onnx gone.jpg photos/grün/1.JPG --top 9 --json");
  EXPECT_EQ(named.status, 1);
  EXPECT_TRUE(has(named.err, "gone.jpg: cannot open it"));
  EXPECT_TRUE(has(named.out, R"({"file":"photos/grün/1.JPG","class":"grün","probability":0.)"));
  EXPECT_TRUE(has(named.out, R"("\u001b[2J\"blue\"")"));
  for (const char* const command :
       {"predict --model tuned.onnx photos/*/0.png", "inspect tuned.onnx",
        "eval --model tuned.onnx --data photos"}) {
    const std::string out = run(command).out;
    EXPECT_TRUE(has(out, "\\x1b[2J\"blue\""));
    EXPECT_EQ(out.find('\x1b'), std::string::npos);
  }
}

TEST_F(FineTuning, SmallCnnExportsWhatItLearnt) {
  const Outcome trained = run("train --data . --batch 16 --epochs 3 --out small.onnx --json");
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_NEAR(run("eval --model small.onnx --data . --json").last("loss"), trained.last("loss"),
              1e-5);
  folder.write("corner.png", png(enlarged({2, 2, {64, 64, 192, 64}}, 4)));
  EXPECT_TRUE(has(run("predict --model small.onnx corner.png").out, "corner.png: 2 "));
}

TEST_F(FineTuning, LeavesFrozenLayersAlone) {
  const auto changed = [&](const std::string& flags) {
    EXPECT_TRUE(succeeds(kTune + "--steps 2 --out tuned.onnx " + flags));
    const auto before = gr::io::read_onnx(folder.path() / "net.onnx").state();
    const auto after = gr::io::read_onnx(folder.path() / "tuned.onnx").state();
    std::set<std::string> names;
    for (const auto& [name, var] : before) {
      const auto same = std::ranges::find(after, name, &gr::nn::NamedVar::name);
      if (values(same->var) != values(var)) names.insert(name);
    }
    std::string all;
    for (const std::string& name : names) all += name + " ";
    return all;
  };
  EXPECT_EQ(changed("--freeze backbone"), "3.bias 3.weight ");
  EXPECT_EQ(changed("--freeze 0"), "1.bias 1.running_mean 1.running_var 1.weight 3.bias 3.weight ");
  EXPECT_EQ(changed("--freeze-statistics"), "0.bias 0.weight 1.bias 1.weight 3.bias 3.weight ");
  const Outcome typo = run(kTune + "--freeze 0,layre1");
  EXPECT_EQ(typo.status, 2);
  EXPECT_TRUE(has(typo.err, "layre1"));
}

TEST_F(FineTuning, ResumesToTheSameBitsAfterASignal) {
  const std::string train = "train --data photos --size 8 --batch 4 --epochs 12 --resume ";
  ASSERT_TRUE(succeeds(train + "--checkpoint whole --out whole.onnx --threads 1"));
  const std::int64_t steps = gr::io::read_position(folder.path() / "whole").step;
  const auto stop_and_resume = [&](const std::string& signal, int status) {
    // The kernels' log fills a pipe, which holds the run back until the signal has been sent.
    const std::string broken = train + "--checkpoint " + signal + " --out " + signal + ".onnx";
    const Outcome stopped =
        shell("rm -f log; mkfifo log; GRADINE_VERBOSE=1 \"$G\" " + broken + " 2>log & exec <log; " +
              "until [ -e " + signal + " ]; do read line || break; done; kill -" + signal +
              " $!; tail -n 1; wait $!");
    EXPECT_EQ(stopped.status, status) << stopped.out;
    const std::int64_t step = gr::io::read_position(folder.path() / signal).step;
    EXPECT_LT(step, steps);
    if (signal == "INT")
      EXPECT_TRUE(has(stopped.out, "interrupted after step " + std::to_string(step)));
    ASSERT_TRUE(succeeds(broken + " --threads 3"));
    EXPECT_TRUE(file(signal) == file("whole"));
    EXPECT_TRUE(file(signal + ".onnx") == file("whole.onnx"));
  };
  stop_and_resume("INT", 130);
  stop_and_resume("HUP", 129);
  stop_and_resume("KILL", 137);
  EXPECT_EQ(run(train + "--checkpoint whole --json").last("steps"), steps);
  EXPECT_TRUE(has(run(train + "--checkpoint whole --seed 1").err, "whole: is of another run: --"));
}

TEST_F(FineTuning, RefusesBeforeItTrains) {
  EXPECT_TRUE(refuses(kTune + "--out no/tuned.onnx", 1, "no/tuned.onnx: cannot write"));
  EXPECT_TRUE(refuses(kTune + "--out a --checkpoint ./a", 2, "expected two files"));
  EXPECT_TRUE(refuses(kTune + "--resume", 2, "--checkpoint"));
  EXPECT_TRUE(refuses(kTune + "--mean 0.1,0.2", 2, "--mean has 2 numbers"));
  folder.write("page.onnx", "<html>");
  for (const char* const flag : {"", " --resume"}) {
    EXPECT_TRUE(refuses(kTune + "--checkpoint page.onnx" + flag, 1, "left as it is"));
  }
  EXPECT_EQ(file("page.onnx"), "<html>");
  EXPECT_TRUE(refuses("inspect page.onnx", 1, "page.onnx: "));
  EXPECT_TRUE(
      refuses("train --model net.onnx --data .", 1, "net.onnx: takes examples of [3, 8, 8]"));
  write_colour(folder, "empty/one", 0, 2);
  EXPECT_TRUE(refuses("train --data empty", 1, "empty: has only the class 'one'"));
}

TEST_F(FineTuning, WritesAModelOfTheSizeThatItTrainedOn) {
  ASSERT_TRUE(succeeds(kTune + "--steps 1 --size 12x10 --out tuned.onnx"));
  EXPECT_EQ(gr::io::read_onnx(folder.path() / "tuned.onnx").input_shape(), gr::Shape({3, 12, 10}));
}

TEST_F(FineTuning, StoresTheSizeOfSyntheticDataToo) {
  ASSERT_TRUE(succeeds(kTune + "--steps 1 --out tuned.onnx"));
  ASSERT_TRUE(
      succeeds("train --model tuned.onnx --data synthetic --steps 1 --size 9 --out 9.onnx"));
  const auto task = gr::io::stored_task(gr::io::read_onnx(folder.path() / "9.onnx").metadata);
  EXPECT_EQ(task->preprocessing.shape, gr::Shape({3, 9, 9}));
}

TEST_F(FineTuning, RunsAModelWithAClassTokenAtAnyBatchSize) {
  folder.write("one.onnx", fuzz::onnx_from("input f32:1x3x8x8; GlobalAveragePool $1; Flatten $1; "
                                           "Concat $1 f32:1x2 axis=1; MatMul $1 f32:5x3"));
  EXPECT_TRUE(succeeds("predict --model one.onnx photos/red/0.png"));
  const std::string eval = "eval --model one.onnx --data photos --json --batch ";
  EXPECT_NEAR(run(eval + "7").last("loss"), run(eval + "1").last("loss"), 1e-5);
  EXPECT_TRUE(succeeds("train --model one.onnx --data photos --batch 5 --steps 2"));
}

TEST_F(FineTuning, GivesNoAccuracyForNan) {
  folder.write(
      "nan.onnx",
      fuzz::onnx_from("input f32:1x3x8x8; GlobalAveragePool $1; Flatten $1; Sub $1 $1; Div $1 $1"));
  EXPECT_TRUE(refuses("eval --model nan.onnx --data photos", 1, "not finite"));
}

TEST_F(FineTuning, ResumingNoticesOtherOperatorsAndOtherLabels) {
  const auto resume = [&](const std::string& activation) {
    folder.write("small.onnx", fuzz::onnx_from("input f32:1x1x8x8; Flatten $1; " + activation +
                                               " $1; MatMul $1 f32:64x4"));
    return run("train --model small.onnx --data . --steps 1 --checkpoint saved --resume");
  };
  ASSERT_EQ(resume("Relu").status, 0);
  EXPECT_TRUE(has(resume("Tanh").err, "is of another run: the network was"));
  std::string labels;
  for (int i = 0; i < 64; ++i) labels += static_cast<char>(3 - i % 4);
  folder.write("train-labels-idx1-ubyte.gz", gzipped(idx({64}, labels)));
  EXPECT_TRUE(has(resume("Relu").err, "is of another run: --data was"));
}

TEST_F(FineTuning, CountsAProductWithABiasOnce) {
  folder.write("linear.onnx", fuzz::onnx_from("input f32:1x3; MatMul $1 f32:3x5; Add $1 f32:5"));
  EXPECT_EQ(run("inspect linear.onnx --json").last("flops"), 2 * 3 * 5);
}

TEST_F(FineTuning, InspectsAndTimesANetwork) {
  const Outcome plain = run("inspect net.onnx --batch 2 --json");
  EXPECT_TRUE(
      has(plain.out, R"("operator":"Conv","shape":[2,8,8,8],"parameters":224,"flops":55296.0})"));
  EXPECT_EQ(plain.last("parameters"), 224 + 16 + 45);
  EXPECT_EQ(plain.last("flops"), 55296 + 2 * 2 * 40);
  EXPECT_GE(plain.last("planned_bytes"), 2 * 8 * 8 * 8 * 4);
  EXPECT_GT(plain.last("planned_training_bytes"), plain.last("planned_bytes"));
  const Outcome timed = run("inspect net.onnx --profile --json");
  EXPECT_TRUE(has(timed.out, R"("flops":27648.0,"seconds":)"));
  EXPECT_TRUE(has(timed.out, R"({"problem":"conv)"));
  EXPECT_GT(timed.last("seconds"), 0);
  EXPECT_EQ(run("train --model net.onnx --data synthetic --steps 3 --json").last("steps"), 3);
}

}  // namespace
}  // namespace test
