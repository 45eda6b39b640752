// The library's side of docs/limits.md. tests/cli has the program's.
#include <gradine/io/checkpoint.h>
#include <gradine/io/images.h>
#include <gradine/io/onnx.h>
#include <gradine/io/safetensors.h>

#include "fuzz/sketch.h"
#include "fuzz/targets.h"
#include "support/pictures.h"
#include "support/sanitizer.h"
#include "support/testing.h"

namespace test::fuzz {
namespace {

gr::io::OnnxModel sketched(const std::string& sketch) {
  const std::string bytes = onnx_from(sketch);
  return gr::io::parse_onnx(std::as_bytes(std::span(bytes)));
}

TEST(Limit, OfAnOperatorLiesWhereItIsStated) {
  // The part in braces is at the limit, and then past it.
  for (const std::string pattern :
       {"relu x={70368744177664,70368744177665}", "relu x=1:@{70368744177664,70368744177665}",
        "relu x=0x{70368744177664,70368744177665}", "max_pool x=1x1x{67108864,67108865} kernel=2",
        "conv x=1x1x1 w=1x1x1 padding=0/{67108863,67108864}",
        "resize x=1x1x2 size={16777216,16777217}", "resize x=1x1x{16777216,16777217} size=2",
        "conv x=1x1x1 w={4194304,4194305}x1x1", "conv x=1x4096x5000 w=1x4096x{4096,4097}",
        "conv x=1x1x64x999 w=1x1x1x1 stride={64,65}",
        "scaled_dot_product_attention q={16777216,16777217}x1 k=1x1 v=1x1",
        "deform_conv2d x=1x1x1x1 offsets=1x2x1x1 w={4194304,4194305}x1x1x1"}) {
    const std::size_t open = pattern.find('{');
    const std::size_t close = pattern.find('}');
    const Inputs both = parts_of(pattern.substr(open + 1, close - open - 1), ",");
    const auto check = [&](const std::string& number) {
      gr::check::Case(std::string(pattern).replace(open, close + 1 - open, number)).to_string();
    };
    EXPECT_NO_THROW(check(both[0])) << pattern;
    EXPECT_TRUE(fails<gr::Unsupported>([&] { check(both[1]); }, {"limit"})) << pattern;
  }
  EXPECT_TRUE(fails<gr::Unsupported>([] { split(gr::input({2}), {.parts = 1 << 30}); }, {"limit"}));
}

TEST(Limit, OfMemoryHoldsForAllTensorsTogether) {
  if (kHasAddressSanitizer) GTEST_SKIP() << "it would touch the shadow of all that memory";
  // Linux would grant both, since neither is touched.
  const gr::Spec most({gr::info().memory_bytes / 5 * 3}, gr::DType::u8);
  const auto take_two = [&] {
    const gr::Tensor first = gr::Tensor::empty(most);
    gr::Tensor::empty(most);
  };
  EXPECT_TRUE(fails<gr::OutOfMemory>(take_two, {"out of memory"}));
  gr::release_cached_memory();
}

TEST(Limit, OfJsonHoldsInHeadersAndInMetadata) {
  const Folder folder;
  for (const auto& [text, cause] : {std::pair(std::string(17, '['), "deeper than the limit of 16"),
                                    {std::string((1 << 22) + 1, ','), "more values than"}}) {
    const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{text.size()});
    const Path file = folder.write("deep", std::string(length.data(), 8) + text);
    EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::read_safetensors(file); }, {"deep: ", cause}));
  }
  const std::string fields = R"({"shape":[1,1,1],"fit":"crop","mean":[0],"std":[1]})";
  const auto read = [](const std::string& classes, const std::string& preprocessing) {
    return gr::io::stored_task(
        {{"gradine.classes", classes}, {"gradine.preprocessing", preprocessing}});
  };
  const std::string name = '"' + std::string(99, '[');
  EXPECT_EQ(read("[\"\\" + name + "\"]", fields)->classes[0], name);
  EXPECT_TRUE(fails([&] { read(std::string(99, '['), fields); }, {"deeper"}));
}

TEST(Limit, APictureTakesNoMemoryForPixelsThatItCannotHold) {
  std::string bytes = png({1, 1, {0}});
  // The header's chunk has the width and the height, and ends in its checksum.
  bytes.replace(16, 8, std::string("\0\0\x40\0\0\0\x40\0", 8));
  const Folder folder;
  const Path file = folder.write("small.png", with_checksums(bytes));
  EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::read_image(file); },
                                   {"small.png: is truncated", "16384 x 16384"}));
}

TEST(Limit, AMessageIsOneShortLine) {
  const Folder folder;
  gr::io::write_safetensors(folder.path() / "a\nb",
                            {.metadata = {{"gradine_checkpoint", "\n" + std::string(9999, 'x')}}});
  EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::read_position(folder.path() / "a\nb"); },
                                   {"a\\x0ab: is damaged", "'\\x0axx", "x..."}));
}

TEST(Limit, ACheckpointTakesAnyNameAndLeavesRoomToCount) {
  const Folder folder;
  const Path file = folder.path() / "run";
  std::string bytes = onnx_from("input f32:1x2; MatMul $1 f32:2x2");
  std::ranges::replace(bytes, 'w', '\xff');
  gr::io::OnnxModel model = gr::io::parse_onnx(std::as_bytes(std::span(bytes)));
  auto optimizer = gr::Optimizer::sgd(model.parameters(), 1);
  gr::io::save_checkpoint(file, model, optimizer, {3});
  EXPECT_EQ(gr::io::load_checkpoint(file, model, optimizer).step, 3);

  gr::io::Archive archive = gr::io::read_safetensors(file);
  archive.metadata["optimizer_steps"] = "9223372036854775807";
  gr::io::write_safetensors(file, archive);
  EXPECT_TRUE(fails<gr::FileError>([&] { gr::io::load_checkpoint(file, model, optimizer); },
                                   {"run: is damaged"}));
}

TEST(Limit, AModelCannotAskForEndlessWorkWhileItIsBuilt) {
  std::string sketch = "input f32:1; ConstantOfShape i64:1:1048576";
  for (int node = 1; node <= 70; ++node) sketch += "; Gather $" + std::to_string(node) + " i64::0";
  sketch += "; Sum";
  for (int node = 1; node <= 70; ++node) sketch += " $" + std::to_string(node);
  EXPECT_TRUE(
      fails<gr::Unsupported>([&] { sketched(sketch); }, {"shape arithmetic comes to more"}));

  const gr::io::OnnxModel tiled = sketched("input f32:1x2; Tile $1 i64:2:1,1000000007");
  EXPECT_EQ(tiled(gr::input({1, 2})).shape(), gr::Shape({1, 2'000'000'014}));
  const gr::Var x = gr::constant(tensor({1, 2}, {1, 2}));
  EXPECT_EQ(values(sketched("input f32:1x2; Tile $1 i64:2:1,5")(x)),
            Values({1, 2, 1, 2, 1, 2, 1, 2, 1, 2}));
}

}  // namespace
}  // namespace test::fuzz
