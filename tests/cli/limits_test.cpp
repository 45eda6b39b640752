// The refusals that docs/limits.md promises: each is one line, with and without `ulimit -v`.
#include <gradine/io/onnx.h>

#include "cli/program.h"
#include "fuzz/sketch.h"
#include "support/sanitizer.h"

namespace test {
namespace {

/// 512 MB.
const std::string kLittleMemory = "ulimit -v 500000;";

class Limits : public FineTuning, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam() && kHasAddressSanitizer) GTEST_SKIP() << "AddressSanitizer takes no ulimit -v";
  }

  /// A refusal that takes more than ten seconds of CPU time is ended, and fails.
  std::string limits() const { return "ulimit -t 10;" + (GetParam() ? kLittleMemory : ""); }

  Result refuses(const std::string& arguments, std::string_view cause, int status = 1) const {
    return Program::refuses(arguments, status, cause, limits());
  }

  Result refuses_model(const std::string& bytes, const std::string& cause) const {
    folder.write("bad.onnx", bytes);
    return refuses("inspect bad.onnx", "bad.onnx: " + cause);
  }
  Result refuses_sketch(const std::string& nodes, const std::string& cause) const {
    return refuses_model(fuzz::onnx_from("input f32:1x3x8x8;" + nodes), cause);
  }

  /// The file takes no room beyond its start.
  void write_sparse(const std::string& name, const std::string& start, std::uint64_t size) const {
    resize_file(folder.write(name, start), size);
  }
};

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST_P(Limits, AFileThatIsNoModelIsRefusedByEveryCommand) {
  const std::string model = file("net.onnx");
  folder.write("torn.onnx", model.substr(0, model.size() / 2));
  folder.write("page.onnx", "\xef\xbb\xbf\r\n<!DOCTYPE html><title>Sign in</title>");
  for (const std::string command : {"inspect ", "train --data photos --out net.onnx --model ",
                                    "eval --data photos --model ", "predict a.png --model "}) {
    EXPECT_TRUE(refuses(command + "torn.onnx",
                        "torn.onnx: it is not an ONNX model, or one that is truncated"));
    EXPECT_TRUE(refuses(command + "page.onnx", "page.onnx: it is an HTML or XML page"));
  }
  EXPECT_TRUE(file("net.onnx") == model);
}

TEST_P(Limits, AGraphThatMakesNoSenseIsRefused) {
  EXPECT_TRUE(refuses_sketch("Add $1 $-1 'one; Relu $1", "node 'one' (Add) depends on a cycle"));
  EXPECT_TRUE(refuses_sketch("GRU $1; Relu $1; LSTM $1",
                             "it uses operators that are not supported: GRU, LSTM"));
  EXPECT_TRUE(refuses_sketch(
      "Add $1 F32:1048576x1048576",
      "tensor 'v2.2.weight': its shape [1048576, 1048576] needs 4398046511104 bytes"));
  EXPECT_TRUE(
      refuses_sketch("Add $1 f32:1099511627776",
                     "tensor 'v2.2.weight': the shape is [1099511627776], expected extents"));
  folder.write("data.bin", "1234");
  EXPECT_TRUE(
      refuses_sketch("Add $1 f32:1048576x1048576@data.bin",
                     "the external data 'data.bin' of tensor 'v2.2.weight': it is truncated"));
}

TEST_P(Limits, AModelPastALimitIsRefused) {
  EXPECT_TRUE(refuses_sketch("Add $1 f32:1x1x1x1x1x1x1x1x1",
                             "tensor 'v2.2.weight': a tensor may have at most 8 axes"));
  // Field 7 of a model is its graph, and field 1 of that a node. Fields of one number merge.
  const std::string model = file("net.onnx");
  const std::string node("\x3a\x02\x0a\x00", 4);
  EXPECT_TRUE(refuses_model(model + repeated(node, 100'000), "it has 100"));
  EXPECT_TRUE(refuses_model(repeated(repeated(node, 2'000), 2'000),
                            "it has more names, nodes and attributes than the limit of 4194304"));
  // A node's attribute holds a graph.
  std::string nested;
  for (int depth = 0; depth < 66; ++depth)
    nested = fuzz::field(std::array{6, 5, 1}[depth % 3], nested);
  EXPECT_TRUE(
      refuses_model(fuzz::field(7, nested), "its messages nest deeper than the limit of 64"));
  write_sparse("large.onnx", model, std::uint64_t{1} << 31);
  EXPECT_TRUE(
      refuses("inspect large.onnx", "large.onnx: it takes 2147483648 bytes, and the limit"));
}

TEST_P(Limits, DataThatAreMissingOrClaimTooMuchAreRefused) {
  create_directory(folder.path() / "empty");
  EXPECT_TRUE(refuses("train --data empty", "empty: has no pictures"));
  EXPECT_TRUE(refuses("eval --model net.onnx --data empty", "empty: has no pictures"));
  const std::string header = idx({1 << 20, 1 << 10, 1 << 10}, "");
  for (const std::string& bytes : {header, gzipped(header)}) {
    folder.write("train-images-idx3-ubyte", bytes);
    EXPECT_TRUE(refuses("train --data .",
                        "train-images-idx3-ubyte: is truncated: its data needs 1099511627776"));
  }
  write_sparse("train-images-idx3-ubyte", header, header.size() + (std::uint64_t{1} << 40));
  EXPECT_TRUE(refuses("train --data .", "train-images-idx3-ubyte: out of memory"));

  // A frame's height and width follow its marker, its length and its precision.
  std::string picture = jpeg({1, 1, {0}});
  folder.write("wide.jpg", picture.replace(picture.find("\xff\xc0") + 5, 4, "\x80\x01\x80\x01"));
  EXPECT_TRUE(refuses("predict --model net.onnx wide.jpg", "wide.jpg: has 32769 x 32769 pixels"));
  write_sparse("long.jpg", picture, (1 << 30) + 1);
  EXPECT_TRUE(refuses("predict --model net.onnx long.jpg", "long.jpg: has 1073741825 bytes"));
}

TEST_P(Limits, WorkThatNeedsTooMuchMemoryIsRefused) {
  for (const std::string command :
       {"train --data synthetic", "train --data photos", "train --data synthetic --model net.onnx",
        "inspect net.onnx --profile"}) {
    EXPECT_TRUE(refuses(command + " --size 512 --batch 1000000", "needs at least"));
  }
  EXPECT_TRUE(refuses("train --data . --batch 1000000", "there are only 64 training examples", 2));
  EXPECT_TRUE(refuses("check 'relu x=1048576x1048576'", "out of memory: relu x=1048576x1048576"));
  if (!GetParam()) return;
  EXPECT_TRUE(refuses("train --data synthetic --batch 10000", "and ulimit allows 512.0 MB"));
  EXPECT_TRUE(refuses("train --data . --threads 1000", "--threads is 1000, but the 512.0 MB"));
  write_sparse("large.onnx", file("net.onnx"), 600'000'000);
  EXPECT_TRUE(refuses("inspect large.onnx", "large.onnx: out of memory"));
  write_sparse("large.jpg", jpeg({1, 1, {0}}), 600'000'000);
  EXPECT_TRUE(refuses("predict --model net.onnx large.jpg", "large.jpg: out of memory"));
  EXPECT_TRUE(succeeds("train --data . --batch 8 --steps 2",
                       "OMP_NUM_THREADS=1000; export OMP_NUM_THREADS;" + limits()));
}

TEST_P(Limits, AFailedWriteLosesNothing) {
  const std::string train = "train --data . --batch 16 --steps 1 --overwrite ";
  ASSERT_TRUE(succeeds(train + "--out old.onnx --checkpoint old", limits()));
  const std::vector<std::string> names = folder.names();
  for (const auto& [flag, name] : {std::pair{"--out ", "old.onnx"}, {"--checkpoint ", "old"}}) {
    const std::string before = file(name);
    const Outcome outcome = run(train + "--seed 1 " + flag + name, "ulimit -f 50;" + limits());
    EXPECT_EQ(outcome.status, 1);
    EXPECT_TRUE(has(outcome.err, std::string(name) + ": cannot write it"));
    EXPECT_TRUE(file(name) == before);
  }
  EXPECT_EQ(folder.names(), names);
  EXPECT_TRUE(refuses("inspect net.onnx >/dev/full", "standard output: No space left on device"));
}

TEST_P(Limits, NamesFromAModelStayText) {
  // It would clear the screen, end a JSON string and a line, and turn the rest around.
  const std::string name =
      "\x1b[2J\"\n\xc2\x9b\xe2\x80\xae";  // NOLINT(misc-misleading-bidirectional)
  const std::string shown = R"(\x1b[2J"\x0a\u009b\u202e)";
  folder.write("odd.onnx", fuzz::onnx_from("input f32:1x3; Relu $1 '" + name + "; Relu $1 '\xff"));
  const std::string table = run("inspect odd.onnx", limits()).out;
  EXPECT_TRUE(has(table, "  " + shown + "\n"));
  EXPECT_TRUE(has(table, "  \\xff\n"));
  const std::string objects = run("inspect odd.onnx --json", limits()).out;
  EXPECT_TRUE(has(objects, R"({"layer":"\u001b[2J\"\n\u009b\u202e",)"));
  EXPECT_TRUE(has(objects, R"({"layer":"\\xff",)"));
  EXPECT_TRUE(refuses_sketch(name + " $1", "it uses operators that are not supported: " + shown));
  folder.write(name, "<");
  EXPECT_TRUE(refuses("inspect '" + name + "'", "gradine: " + shown + ": it is an HTML"));
}

INSTANTIATE_TEST_SUITE_P(, Limits, testing::Bool(), [](const auto& limited) {
  return limited.param ? "UnderUlimit" : "Plain";
});

}  // namespace
}  // namespace test
