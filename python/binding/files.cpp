// ONNX networks, weights and checkpoints.
#include <gradine/io/checkpoint.h>
#include <gradine/io/hub.h>
#include <gradine/io/safetensors.h>
#include <gradine/io/text.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>

#include "binding.h"

namespace gradine::python {
namespace {

using io::OnnxModel;
using std::filesystem::path;
using State = std::vector<std::tuple<std::string, Var>>;
using Forward = std::function<Var(const Var&)>;

std::vector<nn::NamedVar> to_named(const State& state) {
  std::vector<nn::NamedVar> named;
  for (const auto& [name, var] : state) named.push_back({name, var});
  return named;
}

/// Stands for a layer of Python's during one call of the library.
class ForeignLayer : public nn::Layer {
 public:
  /// One that is only saved or loaded, where it is all the same what trains.
  explicit ForeignLayer(const State& state) : ForeignLayer({}, state, {}) {}

  ForeignLayer(const State& parameters, const State& buffers, Forward function)
      : function_(std::move(function)) {
    replace_state(to_named(parameters), to_named(buffers));
  }

 private:
  Var forward(const Var& x) const override { return function_(x); }

  Forward function_;
};

State to_state(const std::vector<nn::NamedVar>& named) {
  State state;
  for (const auto& [name, var] : named) state.emplace_back(io::as_utf8(name), var);
  return state;
}

io::OnnxOptions onnx_options(const std::optional<std::string>& dtype, std::uint64_t seed) {
  return {.dtype = dtype ? std::optional(to_dtype(*dtype)) : std::nullopt, .seed = seed};
}

auto layers_of(const OnnxModel& model, const std::optional<Var>& x) {
  std::vector<std::tuple<std::string, std::string, State, Var, bool>> rows;
  for (const io::OnnxLayer& layer : model.layers(x.value_or(Var()))) {
    rows.emplace_back(io::as_utf8(layer.name), io::as_utf8(layer.op), to_state(layer.parameters),
                      layer.output, layer.frozen);
  }
  return rows;
}

/// As bytes, since a file may hold any.
using Metadata = std::vector<std::tuple<nb::bytes, nb::bytes>>;

Metadata metadata_of(const OnnxModel& model) {
  Metadata entries;
  for (const auto& [key, value] : model.metadata) {
    entries.emplace_back(nb::bytes(key.data(), key.size()), nb::bytes(value.data(), value.size()));
  }
  return entries;
}

void set_metadata(OnnxModel& model, const Metadata& entries) {
  model.metadata.clear();
  for (const auto& [key, value] : entries) {
    model.metadata[{key.c_str(), key.size()}].assign(value.c_str(), value.size());
  }
}

void bind_onnx(nb::module_& module) {
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<OnnxModel>(module, "OnnxModel", "An ONNX network as a layer.")
      .def("call", [](const OnnxModel& self, const Var& x) { return self(x); })
      .def("outputs", &OnnxModel::outputs, "inputs"_a)
      .def("layers", &layers_of, "x"_a.none())
      .def("parameters", [](const OnnxModel& self) { return self.parameters(); })
      .def("state", [](const OnnxModel& self) { return to_state(self.state()); })
      .def("set_training", [](OnnxModel& self, bool training) { self.set_training(training); })
      .def("input_shape",
           [](const OnnxModel& self) {
             const Shape shape = self.input_shape();
             return Integers(shape.begin(), shape.end());
           })
      .def("set_input_shape",
           [](OnnxModel& self, const Integers& example) { self.set_input_shape(Dims(example)); })
      .def("dtype", [](const OnnxModel& self) { return to_string(self.dtype()); })
      .def("classes", &OnnxModel::classes)
      .def("classifier", [](const OnnxModel& self) { return io::as_utf8(self.classifier()); })
      .def("replace_classifier", &OnnxModel::replace_classifier, "classes"_a, "seed"_a)
      .def("freeze", &OnnxModel::freeze, "name"_a, "frozen"_a)
      .def("freeze_backbone", &OnnxModel::freeze_backbone)
      .def("freeze_statistics", &OnnxModel::freeze_statistics, "name"_a, "frozen"_a)
      .def("metadata", &metadata_of)
      .def("set_metadata", &set_metadata, "entries"_a)
      .def("serialize", [](const OnnxModel& self) {
        const std::vector<std::byte> bytes = self.serialize();
        return nb::bytes(bytes.data(), bytes.size());
      });
  module.def(
      "read_onnx",
      [](const path& file, const std::optional<std::string>& dtype, std::uint64_t seed) {
        return io::read_onnx(file, onnx_options(dtype, seed));
      },
      "file"_a, "dtype"_a.none(), "seed"_a, released);
  module.def(
      "read_model",
      [](const path& name, const std::optional<Integers>& size,
         const std::optional<std::string>& dtype, std::uint64_t seed) {
        const auto heed_signals = [](const io::Download& /*download*/) {
          const nb::gil_scoped_acquire held;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
        };
        return io::read_model(
            name, {onnx_options(dtype, seed), size ? std::optional(Shape(*size)) : std::nullopt,
                   heed_signals});
      },
      "name"_a, "size"_a.none(), "dtype"_a.none(), "seed"_a, released);
  module.def(
      "parse_onnx",
      [](const nb::bytes& bytes, const std::optional<std::string>& dtype, std::uint64_t seed) {
        const std::span memory(static_cast<const std::byte*>(bytes.data()), bytes.size());
        const WithoutGil release;
        return io::parse_onnx(memory, onnx_options(dtype, seed));
      },
      "data"_a, "dtype"_a.none(), "seed"_a);
  module.def("to_onnx", [](const State& parameters, const State& buffers, Forward forward,
                           const Integers& example) {
    ForeignLayer model(parameters, buffers, std::move(forward));
    return io::to_onnx(model, Dims(example));
  });
  module.def("write_onnx", &io::write_onnx, "file"_a, "model"_a, released);
}

void bind_state(nb::module_& module) {
  using Notes = std::map<std::string, std::string>;
  const auto released = nb::call_guard<WithoutGil>();
  module.def(
      "save_state",
      [](const path& file, const State& state, const Notes& metadata) {
        io::save_state(file, ForeignLayer(state), metadata);
      },
      released);
  module.def(
      "load_state",
      [](const path& file, const State& state) {
        ForeignLayer model(state);
        io::load_state(file, model);
      },
      released);
  module.def(
      "save_checkpoint",
      [](const path& file, const State& state, const Optimizer& optimizer, std::int64_t step,
         const Notes& notes) {
        io::save_checkpoint(file, ForeignLayer(state), optimizer, {step, notes});
      },
      released);
  module.def(
      "load_checkpoint",
      [](const path& file, const State& state, Optimizer& optimizer) {
        ForeignLayer model(state);
        const auto [step, notes] = io::load_checkpoint(file, model, optimizer);
        return std::tuple(step, notes);
      },
      released);
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_onnx(module);
  bind_state(module);
}

}  // namespace gradine::python
