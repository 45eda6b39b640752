// Safetensors with checkpoints, and IDX.
#include <gradine/gradine.h>
#include <gradine/io/checkpoint.h>
#include <gradine/io/idx.h>
#include <gradine/io/safetensors.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "fuzz/targets.h"

namespace test::fuzz {
namespace {

namespace gr = gradine;

struct SmallRun {
  gr::nn::Initializer init;
  gr::nn::Sequential model{gr::nn::Linear(init, 2, 1), gr::nn::Dropout(init)};
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.5);

  std::vector<double> weights() const { return model.parameters()[0].storage().values(); }
};

/// Text is a header and the tensors' bytes, with " | " between them. It gets its length here.
std::string with_length(const std::string& input) {
  if (!input.starts_with('{')) return input;
  const std::size_t end = std::min(input.find(" | "), input.size());
  const auto length = std::bit_cast<std::array<char, 8>>(std::uint64_t{end});
  return std::string(length.data(), length.size()) + std::string(input).erase(end, 3);
}

void resume_from(const Path& file) {
  SmallRun run;
  const std::vector<double> before = run.weights();
  if (accepts([&] { gr::io::load_checkpoint(file, run.model, run.optimizer); }, file)) {
    const gr::Var x = gr::constant(gr::Tensor::zeros(gr::Spec({1, 2})));
    accepts([&] { run.optimizer.step(sum(run.model(x))); });
  } else {
    promised(run.weights() == before, "a checkpoint that is refused changes nothing");
  }
  accepts([&] { gr::io::load_state(file, run.model); }, file);
}

bool run_safetensors(const std::string& input) {
  const Path file = scratch_folder().write("state.safetensors", with_length(input));
  gr::io::Archive archive;
  if (!accepts([&] { archive = gr::io::read_safetensors(file); }, file)) return false;
  resume_from(file);
  gr::io::write_safetensors(file, archive);
  const gr::io::Archive again = gr::io::read_safetensors(file);
  promised(again.metadata == archive.metadata && again.tensors.size() == archive.tensors.size(),
           "an archive reads back");
  return true;
}

Inputs safetensors_seeds() {
  const SmallRun run;
  const Path file = scratch_folder().path() / "seed.safetensors";
  gr::io::save_checkpoint(file, run.model, run.optimizer, {7, {{"seed", "1"}}});
  const std::string checkpoint = contents(file);
  const std::size_t end = checkpoint.find_first_not_of(' ', checkpoint.find("}}") + 2);
  return {checkpoint,
          checkpoint.substr(8, end - 8) + " | " + std::string(checkpoint.size() - end, '#'),
          R"({"a":{"dtype":"BF16", "shape":[2,1], "data_offsets":[0,4]}, "b\u00e9":{"dtype":"U8", )"
          R"("shape":[], "data_offsets":[4,5]}, "c":{"dtype":"F64", "shape":[0,3], )"
          R"("data_offsets":[5,5]}} | 12345)"};
}

/// Up to four files, with " | " between them.
bool run_idx(const std::string& input) {
  const Inputs parts = parts_of(input, " | ");
  const Path folder = scratch_folder().path() / "idx";
  remove_all(folder);
  create_directory(folder);
  const char* const names[] = {"train-images", "train-labels", "test-images", "test-labels"};
  for (std::size_t i = 0; i < std::min(parts.size(), std::size(names)); ++i) {
    scratch_folder().write(std::string("idx/") + names[i], parts[i]);
  }
  gr::io::Datasets sets;
  if (!accepts([&] { sets = gr::io::read_idx_folder(folder); }, folder)) return false;
  for (const gr::Dataset& set : {sets.train, sets.test}) {
    std::vector<float> example(set.shape.product());
    for (std::int64_t i = 0; i < set.size; ++i) {
      const std::int64_t label = set.load(i, example);
      promised(label >= 0 && label < set.classes, "a label is one of the classes");
      promised(std::ranges::all_of(example, [](float value) { return std::isfinite(value); }),
               "an example is finite");
    }
  }
  return true;
}

Inputs idx_seeds() {
  const std::string pair = idx({2, 2, 3}, "abcdefghijkl") + " | " + idx({2}, {1, 0});
  Inputs seeds{pair + " | " + pair,
               gzipped(idx({1, 2, 1, 3}, "abcdef")) + " | " + gzipped(idx({1, 1}, {3}))};
  for (const auto& [type, size] : {std::pair(9, 1), {11, 2}, {12, 4}, {13, 4}, {14, 8}}) {
    const std::string images = idx({1, 1, 2}, std::string(size, 'A') + std::string(size, 0), type);
    const std::string labels = idx({1}, std::string(size, 0), type);
    seeds.push_back(images);
    for (const std::string* const file : {&labels, &images, &labels}) seeds.back() += " | " + *file;
  }
  return seeds;
}

}  // namespace

Target safetensors_target() {
  return {"safetensors", run_safetensors, safetensors_seeds,
          "null true F16 I32 I64 BOOL sgd nan inf [ ] { } [] {} \"\" \"__metadata__\":"};
}

Target idx_target() { return {"idx", run_idx, idx_seeds}; }

}  // namespace test::fuzz
