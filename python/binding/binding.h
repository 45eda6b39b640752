// What the parts of `gradine._core` share.
#pragma once

#include <gradine/gradine.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <any>

namespace gradine::python {

namespace nb = nanobind;
using namespace nb::literals;

using Integers = std::vector<std::int64_t>;
/// A tag, or strides in elements.
using LayoutArgument = std::variant<std::string, Integers>;
using Arrays = nb::typed<nb::sequence, nb::any>;
using OptionsArgument = nb::typed<nb::dict, nb::str, nb::any>;

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

enum class Access : std::uint8_t { read, write };

/// The memory of a `Tensor`, a DLPack capsule or an array, which the result keeps alive. `None`
/// gives `Tensor()`. Errors call the argument `name`.
Tensor to_tensor(nb::handle array, std::string_view name, Access access);

/// The same without the memory, and also for a `Spec`.
Spec to_spec(nb::handle array, std::string_view name);

/// Each is an `Output`, or what `to_spec` takes.
std::vector<Output> to_outputs(const Arrays& requests);

Layout to_layout(const std::optional<LayoutArgument>& layout);

/// These throw `InvalidArgument` for a name that gradine/names.h does not know.
DType to_dtype(std::string_view name);
Device to_device(std::string_view name);

Context to_context(int threads, std::string_view precision, std::string_view device);

/// The options struct of `op`. Names are those of problem strings, and `None` keeps a default.
std::any to_options(const std::string& op, const nb::dict& options);

void bind_tensors(nb::module_& module);
void bind_schemas(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_expressions(nb::module_& module);
void bind_custom(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_training(nb::module_& module);
void bind_files(nb::module_& module);
void bind_pictures(nb::module_& module);
void bind_tasks(nb::module_& module);

}  // namespace gradine::python
