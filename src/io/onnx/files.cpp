// Where models come from, and where they go.
#include <gradine/io/onnx.h>

#include "io/file.h"
#include "io/onnx/network.h"
#include "io/state.h"

namespace gradine::io {
namespace onnx {
namespace {

proto::ModelProto parsed(std::span<const std::byte> bytes) {
  expect(!bytes.empty(), "it is empty, expected an ONNX model");
  check_file_size(bytes.size());
  proto::ModelProto model;
  if (check_fields(bytes) && model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
      model.has_graph()) {
    return model;
  }
  // What a download leaves when it has gone wrong, after blanks or a byte order mark.
  std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\xef\xbb\xbf"), text.size()));
  expect(!text.starts_with('<'), "it is an HTML or XML page, expected an ONNX model");
  expect(!text.starts_with("version https://git-lfs"),
         "it is a Git LFS pointer, expected the ONNX model itself");
  expect(!text.starts_with("PK"),
         "it is a zip archive, such as torch.save writes, expected an ONNX model");
  refuse("it is not an ONNX model, or one that is truncated or damaged");
}

DType weights_type(const proto::GraphProto& graph, std::optional<DType> wanted) {
  const bool is_f64 = graph.input(0).type().tensor_type().elem_type() == proto::TensorProto::DOUBLE;
  return wanted.value_or(is_f64 ? DType::f64 : DType::f32);
}

void check_options(const OnnxOptions& options) {
  const DType dtype = options.dtype.value_or(DType::f32);
  expect(
      dtype == DType::f32 || dtype == DType::f64,
      "an ONNX model's dtype is {}, expected f32 or f64: Context::precision gives 16-bit results",
      to_string(dtype));
}

}  // namespace

OnnxModel loaded(proto::ModelProto model, Index bytes, const std::string& source,
                 const std::optional<Path>& file, const OnnxOptions& options) {
  auto network = std::make_unique<Network>();
  network->source = source;
  network->model = std::move(model);
  network->checkpoint_version = options.checkpoint_version;
  Budget budget;
  budget.earn(bytes);
  budget.spend(bytes);
  restore_batch(network->model);
  inline_functions(network->model, budget);
  check_structure(*network);
  upgrade_opset(*network);
  check_operators(network->graph());
  network->dtype = weights_type(network->graph(), options.dtype);
  read_external_data(*network->model.mutable_graph(), file, budget);
  lower_nodes(*network);
  set_to_inference(*network);
  separate_initializers(*network, budget);
  make_state(*network, options.seed);
  try_out(*network);
  return Access::model_of(std::move(network));
}

}  // namespace onnx

using onnx::within;

OnnxModel read_onnx(const Path& file, const OnnxOptions& options) {
  onnx::check_options(options);
  if (const Tensor held = network_in_checkpoint(file)) {
    return within<FileError>(file.string(), [&] {
      const std::span bytes(static_cast<const std::byte*>(held.data()), held.size_bytes());
      return onnx::loaded(onnx::parsed(bytes), held.size_bytes(), file.string(), {}, options);
    });
  }
  Reader reader(file, Reader::Gzip::never);
  const std::uint64_t size = reader.size();
  within(file.string(), [&] { onnx::check_file_size(size); });
  // The bytes and the message are there together for a while.
  require_memory(file, 2 * size);
  return within<FileError>(file.string(), [&] {
    onnx::proto::ModelProto model = onnx::parsed(reader.read(size, "the model"));
    return onnx::loaded(std::move(model), size, file.string(), file, options);
  });
}

OnnxModel parse_onnx(std::span<const std::byte> bytes, const OnnxOptions& options) {
  onnx::check_options(options);
  const std::string source = "the ONNX model in memory";
  return within<FileError>(source, [&] {
    return onnx::loaded(onnx::parsed(bytes), std::ssize(bytes), source, {}, options);
  });
}

OnnxModel to_onnx(nn::Layer& model, const Shape& example) {
  const nn::EvaluationMode mode(model);
  const std::string source = "the model for ONNX";
  return within(source, [&] {
    const bool is_f64 = std::ranges::any_of(
        model.state(), [](auto& entry) { return entry.var.dtype() == DType::f64; });
    onnx::proto::ModelProto traced = onnx::trace(
        model, [&](const std::vector<Var>& xs) { return std::vector{model(xs[0])}; }, {example},
        is_f64 ? DType::f64 : DType::f32);
    const auto bytes = static_cast<std::int64_t>(traced.ByteSizeLong());
    OnnxModel loaded = onnx::loaded(std::move(traced), bytes, source, {}, {});
    onnx::check_trace(model, onnx::Access::network_of(loaded), example);
    return loaded;
  });
}

void write_onnx(const Path& file, const OnnxModel& model) {
  AtomicWriter writer(file);
  writer.write(within(file.string(), [&] { return model.serialize(); }));
  writer.commit();
}

}  // namespace gradine::io
