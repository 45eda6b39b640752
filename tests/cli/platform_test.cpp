// What the library makes of the machine that it finds.
#include <sched.h>

#include "program.h"

namespace test {
namespace {

class Platform : public Program {
 protected:
  double info(const std::string& name, const std::string& before) const {
    return run("info --json", "unset OMP_NUM_THREADS; " + before).last(name);
  }

  /// A launcher under which the process has these lines in /proc/self/cgroup, and /sys/fs/cgroup
  /// holds only these files. The mounts are private to it.
  std::string in_groups(const std::string& lines,
                        std::initializer_list<std::array<std::string, 2>> files) const {
    std::filesystem::remove_all(folder.path() / "groups");
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((folder.path() / "groups" / name).parent_path());
      folder.write("groups/" + name, text + "\n");
    }
    folder.write("lines", lines);
    return "unshare --map-root-user --mount sh -c 'mount --bind groups /sys/fs/cgroup && "
           "mount --bind lines /proc/$$/cgroup && exec \"$@\"' sh";
  }
};

TEST_F(Platform, ThreadsFollowTheAffinityMaskAndOmpNumThreads) {
  const std::string one_core = "taskset --cpu-list " + std::to_string(sched_getcpu());
  EXPECT_EQ(info("threads", one_core), 1);
  EXPECT_EQ(info("threads", "OMP_NUM_THREADS=5 " + one_core), 5);
  EXPECT_EQ(info("threads", "OMP_NUM_THREADS=3,2"), 3);
  EXPECT_EQ(info("threads", "OMP_NUM_THREADS=5000"), gr::Context::kMaxThreads);
  EXPECT_EQ(info("threads", "OMP_NUM_THREADS=many " + one_core), 1);
  // This makes OpenMP pin the first thread to one core.
  EXPECT_GE(info("threads", "OMP_PROC_BIND=true"), info("threads", ""));
}

TEST_F(Platform, ThreadsAndMemoryFollowControlGroups) {
  const std::string v1 = "4:memory:/a/b\n3:cpuset:/c\n2:cpu,cpuacct:/a/b\n";
  const std::string v2 = "0::/a/b\n";
  const double cores = info("threads", in_groups(v2, {{"a/b/cpu.max", "max 100000"}}));
  if (std::isnan(cores)) GTEST_SKIP() << "this system allows no private mounts";
  EXPECT_EQ(cores, std::stoi(shell("env -u OMP_NUM_THREADS nproc").out));

  EXPECT_EQ(info("threads", in_groups(v2, {{"a/b/cpu.max", "20000 100000"}})), 1);
  EXPECT_EQ(info("threads", in_groups(v2, {{"cpu.max", "150000 100000"}})), std::min(cores, 2.0));
  EXPECT_EQ(info("threads",
                 in_groups(v2, {{"a/cpu.max", "50000 50000"}, {"a/b/cpu.max", "800000 100000"}})),
            1);
  for (const auto& [quota, threads] : {std::pair("100000", 1.0), std::pair("-1", cores)}) {
    EXPECT_EQ(info("threads", in_groups(v1, {{"cpu/a/cpu.cfs_quota_us", quota},
                                             {"cpu/a/cpu.cfs_period_us", "100000"},
                                             {"cpu/c/cpu.max", "1 100000"}})),
              threads);
  }
  EXPECT_EQ(info("memory_bytes",
                 in_groups(v2, {{"a/memory.max", "70000000"}, {"a/b/memory.max", "max"}})),
            7e7);
  EXPECT_EQ(info("memory_bytes", in_groups(v1, {{"memory/memory.limit_in_bytes", "90000000"}})),
            9e7);
}

TEST_F(Platform, TheCpusTraitsChooseKernelsButNoOrderOfASum) {
  const std::string bench = "bench --json 'conv x=2x16x9x9:bf16 w=16x16x1x1:bf16'";
  EXPECT_TRUE(has(run(bench, "GRADINE_CPU=bf16_dot=0,fast_bf16=1").out, "\"pairs:"));
  EXPECT_TRUE(has(run(bench, "GRADINE_CPU=fast_bf16=0").out, "\"gemm:"));
  EXPECT_TRUE(has(run("info", "GRADINE_CPU=bf16_dot=1").err, "GRADINE_CPU has 'bf16_dot=1'"));

  const std::string train = "train --data . --batch 16 --steps 2 --out ";
  ASSERT_TRUE(succeeds(train + "0.onnx", "GRADINE_CPU=few_line_buffers=0"));
  ASSERT_TRUE(succeeds(train + "1.onnx", "GRADINE_CPU=few_line_buffers=1"));
  EXPECT_TRUE(file("0.onnx") == file("1.onnx"));
}

}  // namespace
}  // namespace test
