#pragma once

#include "support/testing.h"

namespace test {

/// For tests of what only a GPU's kernels do.
class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (on_cpu()) GTEST_SKIP() << "it needs --device";
  }
};

/// For tests of what only the host run can tell.
class GpuHostRun : public testing::Test {
 protected:
  void SetUp() override {
    if (host_run_stream() == nullptr) GTEST_SKIP() << "only the host run can tell";
  }
};

}  // namespace test
