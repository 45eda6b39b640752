// Several ranks on this machine, which talk over the loopback interface.
#include <gradine/io/checkpoint.h>
#include <gradine/io/onnx.h>
#include <gradine/io/safetensors.h>

#include "cli/program.h"
#include "fuzz/sketch.h"

namespace test {
namespace {

class Ranks : public FineTuning {
 protected:
  void SetUp() override {
    if (!has_mpi()) GTEST_SKIP() << "this build has no gradine::mpi";
  }
};

/// Each report has one digest of the weights for each rank, and they are the same.
Result agree(const std::string& out, int ranks) {
  const std::string key = "\"weights_by_rank\":[";
  const std::string first = out.substr(out.rfind(key) + key.size(), 14);
  std::string expected = key + first;
  for (int rank = 1; rank < ranks; ++rank) expected += "," + first;
  return has(out, expected + "]");
}

TEST_F(Ranks, HoldTheSameWeightsAsEachOtherAndAsOne) {
  // The middle layer alone overfills a bucket of gradients.
  gr::nn::Initializer init;
  gr::nn::Sequential model{gr::nn::Conv(init, 3, 8, {3, 3}, {.padding = 1}),
                           [](const gr::Var& x) { return gr::flatten(gr::sigmoid(x)); },
                           gr::nn::Linear(init, 512, 2100), gr::nn::Linear(init, 2100, 3)};
  gr::io::write_onnx(folder.path() / "plain.onnx", gr::io::to_onnx(model, {3, 8, 8}));
  const std::string train =
      "train --model plain.onnx --data photos --batch 8 --steps 6 --optimizer sgd --lr 0.005 "
      "--json";
  const Outcome alone = run(train + " --out 1.onnx");
  const auto expected = gr::io::read_onnx(folder.path() / "1.onnx").state();
  // Three ranks have parts of different sizes.
  for (const int ranks : {2, 3}) {
    const Outcome together = run(train + " --out n.onnx", mpirun(ranks));
    ASSERT_EQ(together.status, 0) << together.err;
    EXPECT_EQ(std::ranges::count(together.out, '\n'), 2);
    EXPECT_TRUE(agree(together.out, ranks));
    EXPECT_NEAR(together.last("loss"), alone.last("loss"), 1e-5);
    for (std::size_t i = 0;
         const auto& [name, var] : gr::io::read_onnx(folder.path() / "n.onnx").state()) {
      EXPECT_TRUE(near(values(var), values(expected[i++].var), 1e-6)) << name;
    }
  }
}

TEST_F(Ranks, ALostOneEndsTheJobAndItResumesToTheSameBits) {
  const std::string train = "train --model net.onnx --data photos --batch 4 --resume --json ";
  // Rank 1's log of kernels fills a pipe, which holds the job back until that rank is killed.
  folder.write("rank", R"([ $OMPI_COMM_WORLD_RANK = 0 ] && exec "$@"
                          echo $$ >pid; export GRADINE_VERBOSE=1; exec "$@" 2>log)");
  const Outcome lost =
      shell("mkfifo log; " + mpirun(2) + " sh rank \"$G\" " + train +
            "--checkpoint broken & exec <log; until [ -e broken ]; do read line || "
            "break; done; kill -KILL $(cat pid); wait $!");
  EXPECT_NE(lost.status, 0);
  EXPECT_LT(gr::io::read_position(folder.path() / "broken").step, 60);
  const Outcome resumed = run(train + "--checkpoint broken", mpirun(2));
  ASSERT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_TRUE(agree(resumed.out, 2));
  ASSERT_TRUE(succeeds(train + "--checkpoint whole", mpirun(2)));
  EXPECT_TRUE(file("broken") == file("whole"));
}

TEST_F(Ranks, DrawDropoutMasksOfTheirOwn) {
  // Each rank has one example, and only the weights of what some rank kept have a gradient.
  folder.write("drop.onnx",
               fuzz::onnx_from("input f32:-1x1024; Dropout $1; MatMul $1 f32:1024x2:0"));
  ASSERT_TRUE(succeeds(
      "train --model drop.onnx --data synthetic --batch 2 --steps 1 --optimizer sgd --checkpoint c",
      mpirun(2)));
  const Values velocity =
      gr::io::read_safetensors(folder.path() / "c").tensors.at("optimizer/0/v3.2.weight").values();
  EXPECT_NEAR(std::ranges::count(velocity, 0) / 2048.0, 0.25, 0.07);
}

TEST_F(Ranks, RefuseALauncherThatCannotJoinThem) {
  for (const std::string variables :
       {"PMI_SIZE=2 PMI_RANK=0", "PMI_SIZE=2 PMI_RANK=1", "PMI_RANK=1", "PMI_ID=3",
        "SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=4 SLURM_PROCID=0",
        "SLURM_NTASKS=2 SLURM_STEP_ID=0 SLURM_PROCID=0", "SLURM_NTASKS=2 SLURM_PROCID=1",
        "FLUX_JOB_SIZE=2", "PALS_RANKID=1"}) {
    EXPECT_TRUE(refuses("train --data . --steps 1 --out alone.onnx", 1,
                        "several processes (" + variables.substr(0, variables.find(' ')),
                        variables));
  }
  EXPECT_FALSE(exists(folder.path() / "alone.onnx"));
}

TEST_F(Ranks, RefuseAWorldThatIsSmallerThanTheLauncherSays) {
  const Outcome outcome =
      run("train --data . --steps 1 --out alone.onnx", mpirun(1) + " env OMPI_COMM_WORLD_SIZE=2");
  EXPECT_NE(outcome.status, 0);
  EXPECT_TRUE(has(outcome.err, "cannot join them"));
  EXPECT_FALSE(exists(folder.path() / "alone.onnx"));
}

TEST_F(Ranks, JoinThroughPmixAlone) {
  const Outcome outcome =
      run("train --data . --batch 8 --steps 1 --json", mpirun(2) + " env -u OMPI_COMM_WORLD_SIZE");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(agree(outcome.out, 2));
}

TEST_F(Program, IsOneProcessInABatchScriptOrAnAllocation) {
  for (const char* const variables :
       {"SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0", "SLURM_JOB_ID=7 SLURM_NTASKS=4",
        "SLURM_NTASKS=4 SLURM_PROCID=0 SLURM_STEP_ID=4294967290",
        "SLURM_NTASKS=4 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=1", "PMI_SIZE=1 PMI_RANK=0"}) {
    EXPECT_TRUE(succeeds("train --data . --batch 8 --steps 1", variables)) << variables;
  }
}

TEST_F(Ranks, AFailureOfOneEndsAll) {
  const Outcome outcome = run("train --data photos --out no/tuned.onnx", mpirun(2));
  EXPECT_NE(outcome.status, 0);
  EXPECT_TRUE(has(outcome.err, "no/tuned.onnx: cannot write"));
}

}  // namespace
}  // namespace test
