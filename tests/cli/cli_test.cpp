// Training from scratch, and the commands that look at kernels.
#include <gradine/io/safetensors.h>

#include <sstream>

#include "cli/program.h"

namespace test {
namespace {

TEST_F(Program, TrainsAndReportsInJson) {
  for (const std::string flags :
       {"", "--optimizer sgd --lr 0.01", "--precision f16", "--precision bf16"}) {
    const Outcome outcome = run("train --data . --batch 16 --epochs 6 --json " + flags);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 6);
    EXPECT_EQ(outcome.last("accuracy"), 1) << flags;
    EXPECT_LT(outcome.last("loss"), 0.5);
    EXPECT_EQ(outcome.last("steps"), 24);
    EXPECT_GT(outcome.last("seconds_per_step"), 0);
    EXPECT_TRUE(has(outcome.err, "images/s"));
  }
}

TEST_F(Program, ThirtyStepsGiveTheSameBitsAtAnyThreadCount) {
  const auto train = [&](const std::string& flags) {
    EXPECT_EQ(
        run("train --data synthetic --batch 12 --steps 30 --overwrite --checkpoint w.safetensors " +
            flags)
            .status,
        0);
    return file("w.safetensors");
  };
  const std::string expected = train("--threads 1");
  EXPECT_TRUE(train("--threads 2") == expected);
  EXPECT_TRUE(train("--threads 5") == expected);
  EXPECT_FALSE(train("--seed 1") == expected);
  const gr::io::Archive archive = gr::io::read_safetensors(folder.path() / "w.safetensors");
  EXPECT_EQ(archive.tensors.at("0.weight").shape(), gr::Shape({32, 1, 3, 3}));
  EXPECT_EQ(archive.metadata.at("steps"), "30");
}

TEST_F(Program, WrongUsageGetsOneLine) {
  EXPECT_TRUE(refuses("", 2, "expected a command"));
  EXPECT_TRUE(refuses("tarin", 2, "tarin"));
  EXPECT_TRUE(refuses("train --bacth 8", 2, "--bacth"));
  EXPECT_TRUE(refuses("train --batch", 2, "--batch"));
  EXPECT_TRUE(refuses("train --epochs 1 --steps 1", 2, "excludes"));
  for (const std::string flag : {"batch 0", "batch -1", "batch 1.5", "batch 1,024", "lr nan",
                                 "lr inf", "lr 0", "lr 0,01", "threads 0", "epochs two", "seed -1",
                                 "optimizer adam", "model vgg", "precision f8", "device tpu"}) {
    const std::size_t space = flag.find(' ');
    EXPECT_TRUE(refuses("train --" + flag, 2,
                        "--" + flag.substr(0, space) + " is '" + flag.substr(space + 1) + "'"));
  }
  EXPECT_TRUE(refuses("train --data . --batch 65", 2, "only 64 training examples"));
  EXPECT_TRUE(refuses("check 'relu x=2' 'conv x=1x2x3'", 2, "conv: w is missing"));
  EXPECT_TRUE(refuses("bench 'relu x=2:NC4HW4'", 2, "nChw4c"));
}

TEST_F(Program, TakesOtherSpellingsOfPrecisionsAndDevices) {
  const auto loss = [&](const std::string& precision) {
    return run("train --data . --batch 16 --steps 2 --json --precision " + precision).last("loss");
  };
  EXPECT_EQ(loss("FP32"), loss("normal"));
  EXPECT_EQ(loss("fp16"), loss("f16"));
  EXPECT_EQ(loss("bfloat16"), loss("bf16"));
  EXPECT_NE(loss("half"), loss("float32"));
  for (const std::string device : {"gpu", "cuda:0"}) {
    EXPECT_TRUE(
        refuses("info --device " + device, 1, "no back end", "GRADINE_CUDA_BACK_END=./none.so"));
  }
}

TEST_F(Program, BadFilesAndDevicesGetOneLine) {
  const std::string train = "train --batch 8 --data . ";
  EXPECT_TRUE(refuses("train --data 'no\nsuch'", 1, "no\\x0asuch: cannot read the folder"));
  EXPECT_TRUE(
      refuses(train + "--checkpoint no/w.safetensors", 1, "no/w.safetensors: cannot write"));
  EXPECT_TRUE(refuses(train + "--checkpoint .", 1, "is a folder"));
  folder.write("t10k-labels-idx1-ubyte.gz", idx({2}, "ab"));
  EXPECT_TRUE(refuses(train, 1, "holds 2 labels, but t10k-images-idx3-ubyte holds 20 images"));
  resize_file(folder.path() / "train-images-idx3-ubyte", 100);
  EXPECT_TRUE(refuses(train, 1, "train-images-idx3-ubyte: is truncated"));
}

TEST_F(Program, SaysWhenTheCudaBackEndIsMissingOrBroken) {
  folder.write("broken.so", "no library");
  for (const std::string command : {"train --data . --batch 8", "check", "bench", "info"}) {
    EXPECT_TRUE(refuses(command + " --device cuda", 1, "there is no back end at ./none.so",
                        "GRADINE_CUDA_BACK_END=./none.so"));
  }
  EXPECT_TRUE(refuses("info --device cuda", 1, "the back end cannot be loaded: ./broken.so",
                      "GRADINE_CUDA_BACK_END=./broken.so"));
  EXPECT_TRUE(refuses("info --device cuda", 1, "cuda: the back end is of version 0.0.1, but",
                      "GRADINE_CUDA_BACK_END=" GRADINE_OLD_BACK_END));
  EXPECT_TRUE(has(run("info", "GRADINE_CUDA_BACK_END=./none.so").out, "devices: cpu\n"));
}

TEST_F(Program, SaysWhenTheCudaDriverOrTheGpuIsMissing) {
  if (!has_back_end("cuda")) GTEST_SKIP() << "there is no CUDA back end";
  const auto with_driver = [](const std::string& version) {
    return "LD_PRELOAD='" GRADINE_MOCK_DRIVER "' MOCK_DRIVER_VERSION=" + version;
  };
  const std::string train = "train --data . --batch 8 --device cuda";
  EXPECT_TRUE(refuses(train, 1, "there is no NVIDIA driver", with_driver("0")));
  EXPECT_TRUE(refuses(train, 1, "driver is for CUDA 11.4, but", with_driver("11040")));
  EXPECT_TRUE(refuses(train, 1, "there is no GPU", with_driver("99000")));
}

/// The program finds the back end that these tests run on.
using GpuProgram = Program;

TEST_F(GpuProgram, TrainsWithEveryKernelOnTheDeviceAndRepeatsItsBits) {
  const std::string train = "train --data . --batch 16 --epochs 3 --json --device ";
  const Outcome outcome = run(train + device_name(), "GRADINE_VERBOSE=1");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(has(outcome.err, "adamw_step"));
  // Before it trains, it makes the network and tries it on the host.
  std::istringstream lines(outcome.err.substr(outcome.err.find("recipe:")));
  for (std::string line; std::getline(lines, line);) {
    if (has(line, " ms  ") && !has(line, " reorder ")) EXPECT_TRUE(has(line, ":" + device_name()));
  }
  ASSERT_TRUE(succeeds(train + device_name() + " --checkpoint first"));
  ASSERT_TRUE(succeeds(train + device_name() + " --checkpoint second"));
  EXPECT_TRUE(file("first") == file("second"));
  EXPECT_NEAR(outcome.last("loss"), run(train + "cpu").last("loss"), 0.01);
}

TEST_F(GpuProgram, ChecksAndTimesOnTheDevice) {
  const Outcome checked = run("check 'relu x=3x5' --device " + device_name());
  const std::string tensor = "3x5:" + device_name();
  EXPECT_EQ(checked.status, 0) << checked.err;
  EXPECT_TRUE(has(checked.out, "relu x=" + tensor + " y=" + tensor));
  const Outcome timed = run("bench --json 'relu x=3x5' --device " + device_name());
  EXPECT_TRUE(has(timed.out, "relu x=" + tensor));
  EXPECT_GT(timed.last("share_of_limit"), 0);
}

TEST_F(Program, DivergenceLeavesTheLastGoodCheckpoint) {
  const std::string train = "train --data . --overwrite --checkpoint w.safetensors ";
  ASSERT_TRUE(succeeds(train + "--batch 8 --steps 1"));
  const std::string earlier = file("w.safetensors");
  EXPECT_TRUE(has(run(train + "--batch 8 --lr 1e30").err, "training diverged at step"));
  EXPECT_TRUE(file("w.safetensors") == earlier);

  // Weight decay at this rate multiplies the weights at each step, and each step is an epoch.
  const Outcome outcome = run(train + "--batch 64 --epochs 60 --lr 2000 --json");
  EXPECT_EQ(outcome.status, 1);
  const gr::io::Archive archive = gr::io::read_safetensors(folder.path() / "w.safetensors");
  EXPECT_EQ(std::stod(archive.metadata.at("steps")), outcome.last("steps"));
  EXPECT_TRUE(has(outcome.err, "w.safetensors holds step " + archive.metadata.at("steps")));
  for (const auto& [name, weights] : archive.tensors) {
    EXPECT_TRUE(std::ranges::all_of(weights.values(), [](double v) { return std::isfinite(v); }))
        << name;
  }
}

TEST_F(Program, ChecksAndTimesProblems) {
  const std::string problem = " 'conv x=1x3x8x8 w=9x3x3x3'";
  const Outcome good = run("check --json" + problem);
  EXPECT_EQ(good.status, 0);
  // Three algorithms on each instruction set, and the gradient.
  EXPECT_EQ(good.last("passed"), 3 * gr::info().instruction_sets.size() + 1);
  const Outcome bad = run("check 'relu x=8 impl=reference'");
  EXPECT_EQ(bad.status, 1);
  EXPECT_TRUE(has(bad.out, "FAIL"));
  const Outcome timed = run("bench --json" + problem);
  EXPECT_NEAR(timed.last("seconds") * timed.last("flops_per_second"), 2 * 9 * 36 * 27, 1e-6);
  EXPECT_GT(timed.last("limit"), 0);
}

TEST_F(Program, ObeysItsEnvironment) {
  const std::string worst = gr::info().instruction_sets.back();
  EXPECT_TRUE(
      has(run("info --json", "GRADINE_MAX_ISA=" + worst).out, "sets\":[\"" + worst + "\"]"));
  EXPECT_TRUE(has(run("info", "GRADINE_MAX_ISA=mmx").err, "GRADINE_MAX_ISA is 'mmx'"));
  const std::string check = "check 'relu x=8 impl=:" + worst + "'";
  EXPECT_TRUE(has(run(check, "GRADINE_VERBOSE=1").err, " ms  map:" + worst));
  EXPECT_EQ(run(check, "GRADINE_VERBOSE=0").err, "");
}

TEST_F(Program, LearnsFashionMnistByName) {
  const Outcome outcome = run("train --steps 60 --batch 32 --json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GT(outcome.last("accuracy"), 0.7);
}

using SlowProgram = Program;

TEST_F(SlowProgram, ReachesNinetyOnePercentAtEveryPrecision) {
  for (const std::string precision : {"normal", "bf16", "f16"}) {
    EXPECT_GE(run("train --json --precision " + precision).last("accuracy"), 0.91) << precision;
  }
}

}  // namespace
}  // namespace test
