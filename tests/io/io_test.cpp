#include <gradine/io/checkpoint.h>
#include <gradine/io/idx.h>
#include <gradine/io/safetensors.h>
#include <sys/resource.h>

#include <csignal>

#include "support/files.h"
#include "support/testing.h"

namespace test {
namespace {

using namespace std::string_literals;
using gr::DType;
using gr::Spec;
using Parts = std::initializer_list<std::string_view>;
namespace io = gr::io;

/// Reading a file of these bytes fails with a message that names it.
template <class Read>
Result refuses(Read read, const std::string& bytes, std::string_view cause) {
  const Folder folder;
  const Path file = folder.write("sample", bytes);
  return fails<gr::FileError>([&] { read(file); }, {file.string(), cause});
}

TEST(Idx, ReadsEachTypeGzippedOrNot) {
  const Folder folder;
  const auto read = [&](const std::string& bytes) {
    const gr::Tensor plain = io::read_idx(folder.write("plain.gz", bytes));
    EXPECT_TRUE(
        near(io::read_idx(folder.write("packed", gzipped(bytes))).values(), plain.values()));
    return plain.values();
  };
  EXPECT_TRUE(near(read(idx({1, 2}, "\x01\xff")), {1, 255}));
  EXPECT_TRUE(near(read(idx({2}, "\x01\xff", 0x09)), {1, -1}));
  EXPECT_TRUE(near(read(idx({1}, "\xfe\xff", 0x0b)), {-257}));
  EXPECT_TRUE(near(read(idx({1}, "\0\x01\0\x02"s, 0x0c)), {65538}));
  EXPECT_TRUE(near(read(idx({1}, "\x3f\xc0\0\0"s, 0x0d)), {1.5}));
  EXPECT_TRUE(near(read(idx({1}, "\xc0\x04\0\0\0\0\0\0"s, 0x0e)), {-2.5}));
}

TEST(Idx, NamesWhatIsWrongWithAFile) {
  const std::string whole = idx({4, 4}, "0123456789abcdef");
  const std::string packed = gzipped(whole);
  std::string flipped = packed;
  flipped[packed.size() - 6] ^= 1;
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(refuses(io::read_idx, whole.substr(0, size), "truncated"));
  }
  for (std::size_t size = 0; size < packed.size(); ++size) {
    EXPECT_TRUE(refuses(io::read_idx, packed.substr(0, size), "truncated")) << size;
  }
  EXPECT_TRUE(refuses(io::read_idx, flipped, "damaged"));
  EXPECT_TRUE(refuses(io::read_idx, whole + "!", "more data"));
  EXPECT_TRUE(refuses(io::read_idx, "<!DOCTYPE html>", "not an IDX file"));
  EXPECT_TRUE(refuses(io::read_idx, idx({1U << 20, 1U << 20}, "x"), "needs 1099511627776 bytes"));
  EXPECT_TRUE(refuses(io::read_idx, idx({~0U, ~0U, ~0U}, ""), "too large"));
  EXPECT_TRUE(refuses(io::read_idx, idx(std::vector(9, 1U), "x"), "9 axes"));
  EXPECT_TRUE(fails<gr::FileError>([] { io::read_idx("no/such"); }, {"no/such", "No such file"}));
}

TEST(IdxFolder, FindsFilesByNameAndScalesByTheTrainingSet) {
  const Folder folder;
  const std::string images = idx({2, 1, 2, 2}, "\0\x04\0\x04\x04\0\x04\0"s);
  folder.write("EMNIST-Train-Images.idx4-ubyte", images);
  folder.write("EMNIST-Train-Images.idx4-ubyte.gz", gzipped(images));
  folder.write("._EMNIST-Train-Images.idx4-ubyte", "a resource fork");
  folder.write("train-images.txt", "a note");
  folder.write("emnist-train-labels", idx({2}, "\x01\x05"));
  EXPECT_EQ(io::read_idx_folder(folder.path()).test.size, 0);

  folder.write("test-images", idx({1, 1, 2, 2}, "\x02\x06\x04\x08"));
  folder.write("test-labels", idx({1}, "\x03"));
  const io::Datasets data = io::read_idx_folder(folder.path());
  EXPECT_EQ(data.train.size, 2);
  EXPECT_EQ(data.train.classes, 6);
  EXPECT_EQ(data.test.shape, gr::Shape({2, 1, 2}));
  std::array<float, 4> example{};
  EXPECT_EQ(data.test.load(0, example), 3);
  EXPECT_EQ(example, (std::array<float, 4>{0, 1, 2, 3}));
  EXPECT_TRUE(fails([&] { data.test.load(1, example); }, {"example 1"}));
}

TEST(IdxFolder, NamesWhatDoesNotFit) {
  const auto with = [](const std::string& name, const std::string& bytes, Parts parts) {
    const Folder folder;
    folder.write_quadrants(4, 1);
    bytes.empty() ? void(remove(folder.path() / name)) : void(folder.write(name, bytes));
    return fails<gr::FileError>([&] { io::read_idx_folder(folder.path()); }, parts);
  };
  const std::string images = "train-images-idx3-ubyte";
  const std::string labels = "train-labels-idx1-ubyte.gz";
  EXPECT_TRUE(with(images, "", {"no train images"}));
  EXPECT_TRUE(with("t10k-labels-idx1-ubyte.gz", "", {"no t10k labels"}));
  EXPECT_TRUE(with(labels, idx({3}, "abc"), {labels, "3 labels", images, "4 images"}));
  EXPECT_TRUE(with(labels, idx({4, 2}, "abcdefgh"), {labels, "one label for each"}));
  EXPECT_TRUE(with(labels, idx({4}, "abc\xff", 0x09), {"label 3 is -1"}));
  EXPECT_TRUE(with(images, idx({4}, "abcd"), {images, "expected images"}));
  EXPECT_TRUE(with(images, idx({1, 1, 1}, "\x7f\xc0\0\0"s, 0x0d), {"image 0 holds nan"}));
  EXPECT_TRUE(with(images, idx({4, 1, 1}, "abcd"), {"t10k-images", "[1, 8, 8]", "[1, 1, 1]"}));
  EXPECT_TRUE(with("old-" + images, "x", {"both", "keep one"}));
}

std::string safetensors(const std::string& header, const std::string& data) {
  return std::string{static_cast<char>(header.size()), 0, 0, 0, 0, 0, 0, 0} + header + data;
}

TEST(Safetensors, WritesTheFormatAndReadsItBack) {
  const Folder folder;
  const Path file = folder.path() / "a.safetensors";
  io::write_safetensors(file, {{{"a", tensor({2, 2}, {1, 2, 3, 4}, "ba", DType::u8)},
                                {"b", tensor({}, {1}, {}, DType::f16)}},
                               {{"k", "v"}}});
  EXPECT_EQ(
      contents(file),
      safetensors(R"({"__metadata__":{"k":"v"},"a":{"data_offsets":[2,6],"dtype":"U8",)"
                  R"("shape":[2,2]},"b":{"data_offsets":[0,2],"dtype":"F16","shape":[]}}    )",
                  "\0\x3c\x01\x02\x03\x04"s));
  const io::Archive archive = io::read_safetensors(file);
  EXPECT_TRUE(near(archive.tensors.at("a").values(), {1, 2, 3, 4}));
  EXPECT_EQ(archive.tensors.at("b").spec(), Spec({}, DType::f16));
  EXPECT_EQ(archive.metadata.at("k"), "v");
}

TEST(Safetensors, NamesWhatIsWrongWithAFile) {
  const auto one = [](const std::string& fields, const std::string& data, std::string_view cause) {
    return refuses(io::read_safetensors, safetensors(R"({"a":{)" + fields + "}}", data), cause);
  };
  const std::string two_bytes = R"("dtype":"U8","shape":[2],"data_offsets":[0,2])";
  EXPECT_TRUE(one(two_bytes, "x", "truncated"));
  EXPECT_TRUE(one(two_bytes, "xyz", "more data"));
  EXPECT_TRUE(one(R"("dtype":"U8","shape":[3],"data_offsets":[0,2])", "xy", "expected 3 bytes"));
  EXPECT_TRUE(one(R"("dtype":"U8","shape":[1.5],"data_offsets":[0,1])", "x", "list of integers"));
  EXPECT_TRUE(one(R"("dtype":"U8","shape":[-1],"data_offsets":[0,1])", "x", "negative"));
  EXPECT_TRUE(one(R"("dtype":"F8","shape":[1],"data_offsets":[0,1])", "x", "unsupported type"));
  EXPECT_TRUE(one(R"("dtype":"U8")", "", "bad header"));
  EXPECT_TRUE(refuses(io::read_safetensors, safetensors("[]", ""), "bad header"));
  EXPECT_TRUE(refuses(io::read_safetensors, "<!DOCTYPE html>", "not a safetensors file"));
}

TEST(Safetensors, LeavesOutTypesThatTheLibraryLacks) {
  const Folder folder;
  const auto file = [&](const std::string& name, const std::string& type, int bytes) {
    const std::string end = std::to_string(bytes);
    return folder.write("f", safetensors(R"({"__metadata__":null,")" + name + R"(":{"dtype":")" +
                                             type + R"(","shape":[2,2],"data_offsets":[0,)" + end +
                                             R"(]},"z":{"dtype":"U8","shape":[],"data_offsets":[)" +
                                             end + "," + std::to_string(bytes + 1) + "]}}",
                                         std::string(bytes, '\1') + '\7'));
  };
  struct Holder : gr::nn::Sequential {
    gr::Var z = add_state("z", tensor({}, {0}));
  };
  for (const auto& [type, bytes] : std::map<std::string, int>{
           {"I8", 4}, {"I16", 8}, {"U32", 16}, {"C64", 32}, {"F8_E4M3", 4}, {"F4", 2}}) {
    EXPECT_EQ(io::read_safetensors(file("mask", type, bytes)).tensors.size(), 1U) << type;
    Holder model;
    io::load_state(file("mask", type, bytes), model);
    EXPECT_EQ(values(model.z), Values{7}) << type;
    EXPECT_TRUE(fails<gr::FileError>([&] { io::read_safetensors(file("mask", type, bytes + 1)); },
                                     {"mask", "expected"}));
  }
  Holder model;
  const Path needed = folder.write(
      "g", safetensors(R"({"z":{"dtype":"I8","shape":[],"data_offsets":[0,1]}})", "\1"));
  EXPECT_TRUE(fails<gr::FileError>([&] { io::load_state(needed, model); }, {"'z'", "I8"}));
}

TEST(Safetensors, KeepsBooleans) {
  const Folder folder;
  const std::string bytes =
      safetensors(R"({"m":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}})", {'\1', '\0'});
  const Path file = folder.write("mask", bytes);
  io::write_safetensors(file, io::read_safetensors(file));
  const gr::Tensor mask = io::read_safetensors(file).tensors.at("m");
  EXPECT_EQ(mask.dtype(), DType::boolean);
  EXPECT_EQ(mask.values(), Values({1, 0}));
}

TEST(Safetensors, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const Folder folder;
  const Path file = folder.write("a.safetensors", "precious");
  const io::Archive archive{{{"a", random(Spec({4096}))}}};
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small{1000, old.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const Result result = fails<gr::FileError>([&] { io::write_safetensors(file, archive); },
                                             {file.string(), "cannot write"});
  setrlimit(RLIMIT_FSIZE, &old);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(result);
  EXPECT_EQ(contents(file), "precious");
  EXPECT_EQ(folder.names(), std::vector{"a.safetensors"s});
}

TEST(IdxFolder, IsNotTakenForOneByASideFile) {
  const Folder folder;
  folder.write("idx_to_labels.json", "{}");
  EXPECT_FALSE(io::is_idx_folder(folder.path()));
}

TEST(Safetensors, AModelLoadsWholeOrNotAtAll) {
  const auto model = [](std::uint64_t seed, std::int64_t outputs) {
    gr::nn::Initializer init(seed);
    return gr::nn::Sequential(gr::nn::Linear(init, 3, 4), gr::nn::Linear(init, 4, outputs));
  };
  const auto first_weights = [](const gr::nn::Layer& layer) {
    return values(layer.parameters()[0]);
  };
  const Folder folder;
  const Path file = folder.path() / "model.safetensors";
  io::save_state(file, model(1, 2));

  gr::nn::Sequential same = model(2, 2);
  io::load_state(file, same);
  EXPECT_EQ(first_weights(same), first_weights(model(1, 2)));
  gr::nn::Sequential wider = model(2, 5);
  EXPECT_TRUE(
      fails<gr::FileError>([&] { io::load_state(file, wider); }, {"'1.bias'", "[2]", "[5]"}));
  EXPECT_EQ(first_weights(wider), first_weights(model(2, 5)));
}

TEST(Safetensors, AModelRefusesTheWeightsOfADeeperOne) {
  gr::nn::Initializer init;
  const gr::nn::Sequential deep(gr::nn::BatchNorm(init, 2), gr::nn::Linear(init, 2, 2));
  gr::nn::Sequential shallow{gr::nn::BatchNorm(init, 2)};
  const Folder folder;
  const Path state = folder.path() / "state";
  const Path checkpoint = folder.path() / "checkpoint";
  io::save_state(state, deep);
  io::save_checkpoint(checkpoint, deep, gr::Optimizer::adamw(deep.parameters(), 1), {});
  std::ranges::fill(shallow.parameters()[0].write<float>(), 5);
  for (const Path& file : {state, checkpoint}) {
    EXPECT_TRUE(fails<gr::FileError>([&] { io::load_state(file, shallow); },
                                     {"another network", "'1.bias'"}));
  }
  EXPECT_EQ(values(shallow.parameters()[0]), Values(2, 5));

  std::vector<gr::Var> trained = shallow.parameters();
  trained.push_back(gr::parameter(tensor({1}, {1})));
  io::save_checkpoint(checkpoint, shallow, gr::Optimizer::adamw(trained, 1), {});
  io::save_state(state, shallow);
  io::Archive from_pytorch = io::read_safetensors(state);
  from_pytorch.tensors["0.num_batches_tracked"] = tensor({}, {9}, {}, DType::i64);
  io::write_safetensors(state, from_pytorch);
  for (const Path& file : {state, checkpoint}) {
    gr::nn::Sequential fresh{gr::nn::BatchNorm(init, 2)};
    io::load_state(file, fresh);
    EXPECT_EQ(values(fresh.parameters()[0]), Values(2, 5));
  }
}

}  // namespace
}  // namespace test
