// Outputs that outgrow the caches take other paths, and are too large for the reference. So each
// problem must give the bytes of its images run one at a time, and one image must agree with it.
#include <cstring>
#include <regex>
#include <sstream>

#include "support/testing.h"

namespace test {
namespace {

/// Enough bytes in all for two threads to stream.
constexpr std::int64_t kStreamedBytes = 21 << 20;

/// Memory with a margin at both ends, whose tensor starts `shift` elements past a cache line.
struct Margined {
  static constexpr std::int64_t kMargin = 128;

  Margined(const gr::Spec& spec, int shift)
      : memory(gr::Tensor::zeros(gr::Spec({spec.size_bytes() + 3 * kMargin}, gr::DType::u8))),
        bytes(memory.mutable_data<std::uint8_t>() + kMargin + shift * size_of(spec.dtype())) {}

  bool operator==(const Margined& other) const {
    return std::memcmp(memory.data(), other.memory.data(), memory.size_bytes()) == 0;
  }

  gr::Tensor memory;
  std::uint8_t* bytes;
};

/// Random values that repeat after a prime, so that no two images are alike.
Margined drawn(const gr::Spec& spec, int shift) {
  const gr::Tensor period = random(gr::Spec({4099}, spec.dtype()), shift);
  Margined all(spec, shift);
  for (std::int64_t at = 0; at < spec.size_bytes(); at += period.size_bytes()) {
    std::memcpy(all.bytes + at, period.data(),
                std::min(period.size_bytes(), spec.size_bytes() - at));
  }
  return all;
}

/// Image `image` of each tensor that grows with the batch, and the whole of the others.
std::vector<gr::Tensor> views(const std::vector<Margined>& memory,
                              const std::vector<gr::Spec>& specs, std::int64_t image = 0) {
  std::vector<gr::Tensor> tensors(specs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const std::int64_t offset = specs[i].rank() > 1 ? image * specs[i].size_bytes() : 0;
    if (specs[i]) tensors[i] = gr::Tensor::wrap(memory[i].bytes + offset, specs[i]);
  }
  return tensors;
}

/// `problem` has "N" for its batch, which is the outermost axis of every tensor but vectors.
Result streams_rightly(const std::string& problem, int shift = 3) {
  const auto with_batch = [&](std::int64_t batch) {
    return gr::check::Case(std::regex_replace(problem, std::regex("N"), std::to_string(batch)));
  };
  const gr::Problem one = with_batch(1).problem;
  const gr::Plan part(one);
  const std::int64_t batch =
      kStreamedBytes / (one.inputs[0].size_bytes() + part.outputs()[0].size_bytes()) + 1;
  const gr::Problem all = with_batch(batch).problem;
  const gr::Plan whole(all, {.threads = 2});

  std::vector<Margined> inputs;
  std::vector<Margined> got;
  std::vector<Margined> expected;
  inputs.reserve(all.inputs.size());
  for (const gr::Spec& spec : all.inputs) inputs.push_back(drawn(spec, std::ssize(inputs)));
  for (const gr::Spec& spec : whole.outputs()) {
    got.push_back(drawn(spec, shift));
    expected.push_back(drawn(spec, shift));
  }
  whole.run(views(inputs, all.inputs), views(got, whole.outputs()));
  for (std::int64_t image = 0; image < batch; ++image) {
    part.run(views(inputs, one.inputs, image), views(expected, part.outputs(), image));
  }
  if (got == expected) return agrees(with_batch(1));
  return testing::AssertionFailure() << whole.to_string() << " differs from its images";
}

TEST(Streaming, TransposesAtEveryAlignment) {
  for (const int shift : {0, 1, 15}) {
    EXPECT_TRUE(streams_rightly("permute x=Nx320x80 order=0,2,1", shift));
    EXPECT_TRUE(streams_rightly("permute x=Nx323x131 order=0,2,1", shift));
  }
}

TEST(Streaming, TransposesShortRowsSmallAxesAndCells) {
  EXPECT_TRUE(streams_rightly("reorder x=Nx150x7x7:nhwc y=nchw"));
  EXPECT_TRUE(streams_rightly("permute x=Nx7x1001 order=0,2,1"));
  EXPECT_TRUE(streams_rightly("permute x=Nx197x90:f16 y=f32 order=0,2,1"));
  EXPECT_TRUE(streams_rightly("permute x=Nx5x6x7x9x11 order=0,5,3,1,4,2"));
  EXPECT_TRUE(streams_rightly("permute x=Nx97x70x3 order=0,2,1,3"));
  EXPECT_TRUE(streams_rightly("permute x=Nx11x13x250 order=0,2,1,3"));
  EXPECT_TRUE(streams_rightly("reorder x=Nx43x15x15:nChw8c y=nhwc"));
}

TEST(Streaming, ConvertsAndAccumulatesOnTheWay) {
  EXPECT_TRUE(streams_rightly("permute x=Nx531x70:bf16 y=f32 order=0,2,1"));
  EXPECT_TRUE(streams_rightly("permute x=Nx531x70:f64 y=u8 order=0,2,1"));
  EXPECT_TRUE(streams_rightly("permute x=Nx301x70 y+=Nx70x301 order=0,2,1"));
  EXPECT_TRUE(streams_rightly("reorder x=Nx9001 y=f16"));
  EXPECT_TRUE(streams_rightly("reorder x=Nx9001"));
}

TEST(Streaming, NormalizesRunsAndRows) {
  for (const std::string x :
       {"5x53x47", "37x13x13", "300x7x7", "37x13x13:nhwc", "1100x3x3:nhwc", "256x7x7:nhwc"}) {
    const std::string channels = x.substr(0, x.find('x'));
    std::ostringstream problem;
    problem << "batch_norm x=Nx" << x << " running_mean=" << channels
            << " running_variance=" << channels;
    EXPECT_TRUE(streams_rightly(problem.str()));
  }
  EXPECT_TRUE(streams_rightly("group_norm x=Nx6x41x43:f64 groups=3"));
  EXPECT_TRUE(streams_rightly("group_norm x=Nx6x41x43:f16 groups=3"));
  EXPECT_TRUE(streams_rightly(
      "normalize x=Nx72x13x13:nhwc:bf16 mean=72 inverse_deviation=72 activation=silu", 0));
  EXPECT_TRUE(
      streams_rightly("group_norm_backward x=Nx6x41x43:nhwc dy=Nx6x41x43:nhwc mean=Nx3 "
                      "inverse_deviation=Nx3 dx=auto groups=3"));
}

void expect_same_at_any_place_in_a_page(const std::string& problem) {
  const gr::Plan plan(gr::check::Case(problem).problem, {.threads = 2});
  const gr::Spec spec = plan.outputs()[0];
  const Margined x = drawn(spec, 0);
  const std::vector inputs{gr::Tensor::wrap(x.bytes, spec)};
  std::vector<std::uint8_t> memory(spec.size_bytes() + 4096);
  const auto result = [&](std::uintptr_t past_x) {
    const auto address = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
    std::ranges::fill(memory, 0);
    std::uint8_t* const y = &memory[(address(x.bytes) + past_x - address(memory.data())) % 4096];
    plan.run(inputs, std::vector{gr::Tensor::wrap(y, spec)});
    return std::vector(y, y + spec.size_bytes());
  };
  const auto expected = result(2048);
  for (const std::uintptr_t past_x : {0, 4, 64}) EXPECT_TRUE(result(past_x) == expected) << past_x;
}

TEST(Streaming, NormalizesOntoAnyPlaceInAPage) {
  expect_same_at_any_place_in_a_page("batch_norm x=3x16x256x256 training=true");
  expect_same_at_any_place_in_a_page("batch_norm x=6x16x256x256:bf16 training=true");
}

TEST(Streaming, MapsElements) {
  EXPECT_TRUE(streams_rightly("relu x=Nx9001"));
  EXPECT_TRUE(streams_rightly("mul a=Nx7x27x27 b=Nx7x1x1"));
  EXPECT_TRUE(streams_rightly("add a=Nx70x9x9:nhwc:f64 b=Nx70x1x1:f64", 0));
  EXPECT_TRUE(streams_rightly("mul a=Nx150x9x9:nhwc:bf16 b=Nx150x1x1:bf16"));
}

}  // namespace
}  // namespace test
