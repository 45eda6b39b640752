#include <dnnl.hpp>

#include "runner.h"

namespace gradine::bench {
namespace {

using Memory = dnnl::memory;
using Arguments = std::unordered_map<int, Memory>;

const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

void execute(const dnnl::primitive& primitive, const Arguments& arguments) {
  static dnnl::stream stream(cpu());
  primitive.execute(stream, arguments);
  stream.wait();
}

void reorder(const Memory& from, const Memory& to) {
  execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

Memory::dims dims_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

Memory::data_type type_of(DType dtype) {
  return dtype == DType::bf16 ? Memory::data_type::bf16 : Memory::data_type::f32;
}

/// `tensor` under the dimensions of `like`, which give groups an axis of their own.
Memory view(const Tensor& tensor, const Memory::desc& like) {
  const Memory::desc own(dims_of(tensor.shape()), type_of(tensor.dtype()),
                         dims_of(tensor.strides()));
  return {own.reshape(like.get_dims()), cpu(), tensor.mutable_data()};
}

/// Empty if oneDNN has no implementation.
dnnl::primitive_desc describe(const Layer& layer, Pass pass, DType dtype, bool channels_last) {
  using Tag = Memory::format_tag;
  const int axes = layer.x.size() - 2;
  const Tag tag = channels_last ? std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[axes - 1] : Tag::any;
  Memory::dims filters = dims_of(layer.w());
  if (layer.groups > 1) {
    filters[0] /= layer.groups;
    filters.insert(filters.begin(), layer.groups);
  }
  const Memory::desc x(dims_of(layer.x), type_of(dtype), tag);
  const Memory::desc y(dims_of(layer.y()), type_of(dtype), tag);
  const Memory::desc w(filters, type_of(dtype), Tag::any);
  const Memory::dims stride(axes, layer.stride);
  const Memory::dims padding(axes, layer.padding());
  constexpr auto kAlgorithm = dnnl::algorithm::convolution_auto;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);

  dnnl::convolution_forward::primitive_desc forward(cpu(), dnnl::prop_kind::forward_training,
                                                    kAlgorithm, x, w, y, stride, padding, padding,
                                                    attributes, /*allow_empty=*/true);
  if (pass == Pass::forward || !forward) return forward;
  if (pass == Pass::data) {
    return dnnl::convolution_backward_data::primitive_desc(cpu(), kAlgorithm, x, w, y, stride,
                                                           padding, padding, forward, attributes,
                                                           /*allow_empty=*/true);
  }
  return dnnl::convolution_backward_weights::primitive_desc(cpu(), kAlgorithm, x, w, y, stride,
                                                            padding, padding, forward, attributes,
                                                            /*allow_empty=*/true);
}

/// The two inputs in our order, and then the output.
std::array<int, 3> ports_of(Pass pass) {
  if (pass == Pass::forward) return {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (pass == Pass::data) return {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC};
  return {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS};
}

Memory::desc port_of(const dnnl::primitive_desc& description, int port) {
  return description.query_md(dnnl::query::exec_arg_md, port);
}

Runner set_up(const dnnl::primitive_desc& description, const std::array<int, 3>& ports,
              std::span<const Tensor> inputs, const Spec& output) {
  // Our allocator asks for huge pages, so oneDNN must have them too.
  std::vector<Tensor> owners;
  Arguments arguments;
  for (const int port : {ports[0], ports[1], ports[2], DNNL_ARG_SCRATCHPAD}) {
    const Memory::desc layout = port_of(description, port);
    const auto bytes = static_cast<std::int64_t>(layout.get_size());
    owners.push_back(Tensor::zeros(Spec({bytes}, DType::u8)));
    arguments[port] = Memory(layout, cpu(), owners.back().mutable_data());
  }
  for (const int input : {0, 1}) {
    const Memory& own = arguments[ports[input]];
    reorder(view(inputs[input], own.get_desc()), own);
  }
  return {.implementation = description.impl_info_str(),
          .run = [primitive = dnnl::primitive(description), arguments,
                  owners] { execute(primitive, arguments); },
          .result =
              [made = arguments[ports[2]], output] {
                Tensor result = Tensor::empty(output);
                reorder(made, view(result, made.get_desc()));
                return result;
              },
          .scratch_bytes = description.scratchpad_desc().get_size()};
}

}  // namespace

std::vector<Runner> onednn_runners(const Layer& layer, Pass pass, std::span<const Tensor> inputs,
                                   const Spec& output) {
  const std::array ports = ports_of(pass);
  const auto last = describe(layer, pass, output.dtype(), true);
  const auto preferred = describe(layer, pass, output.dtype(), false);
  const auto alike = [&](int port) { return port_of(last, port) == port_of(preferred, port); };

  std::vector<Runner> runners;
  if (last) {
    runners.push_back(set_up(last, ports, inputs, output));
    runners.back().implementation += ", channels-last";
  }
  if (preferred && !(last && std::ranges::all_of(ports, alike))) {
    runners.push_back(set_up(preferred, ports, inputs, output));
    runners.back().implementation += ", preferred";
  }
  return runners;
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace gradine::bench
