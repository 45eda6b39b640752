#include <gradine/names.h>

#include "support/testing.h"

namespace test {
namespace {

TEST(Spellings, AreThoseThatPeopleType) {
  for (const char* const name : {"f16", "fp16", "FP16", "float16", "half"}) {
    EXPECT_EQ(gr::dtype_named(name), gr::DType::f16) << name;
    EXPECT_EQ(gr::precision_named(name), gr::Precision::f16) << name;
  }
  EXPECT_EQ(gr::precision_named("fp32"), gr::Precision::normal);
  EXPECT_EQ(gr::precision_named("bfloat16"), gr::Precision::bf16);
  EXPECT_EQ(gr::precision_named("High"), gr::Precision::high);
  for (const char* const name : {"", "fp64", "int32", "float"}) {
    EXPECT_FALSE(gr::precision_named(name)) << name;
  }
  for (const char* const name : {"cuda", "CUDA", "gpu", "cuda:0", "gpu:0"}) {
    EXPECT_EQ(gr::device_named(name), gr::Device::cuda) << name;
  }
  for (const char* const name : {"", "cuda:", "cuda:x", "cpu:1", "tpu:0"}) {
    EXPECT_FALSE(gr::device_named(name)) << name;
  }
  EXPECT_TRUE(fails<gr::Unsupported>([] { gr::device_named("cuda:2"); }, {"VISIBLE_DEVICES=2"}));
}

TEST(Spellings, ServeInProblemStrings) {
  const auto input = [](const std::string& tensor) {
    return to_string(gr::check::Case("relu x=" + tensor).problem.inputs[0]);
  };
  EXPECT_EQ(input("2x3:fp16:gpu"), "2x3:f16:cuda");
  EXPECT_EQ(input("cuda:0:float64:5"), "5:f64:cuda");
  EXPECT_EQ(input("0:cuda:0"), "0:cuda");
  EXPECT_EQ(input("cuda:5"), "5:cuda");
  EXPECT_TRUE(fails<gr::Unsupported>([&] { input("5:cuda:1"); }, {"cuda:1"}));
  EXPECT_EQ(gr::check::Case("relu x=2 precision=fp16").precision, gr::Precision::f16);
}

}  // namespace
}  // namespace test
