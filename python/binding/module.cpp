// `gradine._core`: the library's generic calls. No operator is bound by hand.
#include <gradine/names.h>
#include <unistd.h>

#include "binding.h"

namespace gradine::python {
namespace {

/// A message may quote a name from a file, which need not be UTF-8.
void raise(PyObject* kind, const Error& error) {
  const std::string what = error.what();
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "backslashreplace"));
  if (message) PyErr_SetObject(kind, message.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const InvalidArgument& error) {
    raise(PyExc_ValueError, error);
  } catch (const Unsupported& error) {
    raise(PyExc_NotImplementedError, error);
  } catch (const OutOfMemory& error) {
    raise(PyExc_MemoryError, error);
  } catch (const FileError& error) {
    raise(PyExc_OSError, error);
  } catch (const Diverged& error) {
    raise(PyExc_FloatingPointError, error);
  }
}

void bind_library(nb::module_& module) {
  module.def("info", [] {
    const Info it = info();
    return std::tuple(it.version, it.instruction_sets, it.threads, it.openmp, it.devices,
                      it.operators);
  });
  module.def(
      "check_context",
      [](int threads, std::string_view precision, std::string_view device) {
        const Context context = to_context(threads, precision, device);
        const Spec scalar({}, DType::f32, {}, context.device);
        const Plan plan({"reorder", {scalar}, {scalar}}, context);
      },
      "Raises what the library would, if it were to plan in this context.");
  module.def(
      "dtype_named",
      [](std::string_view name) -> std::optional<std::string_view> {
        if (const std::optional<DType> dtype = dtype_named(name)) return to_string(*dtype);
        return {};
      },
      "The library's own name for a type, or None.");
  module.def("release_cached_memory", &release_cached_memory,
             "Returns to the system the freed memory that the library keeps for reuse.");
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python is exiting, and before 3.14 it ends a daemon thread by unwinding it from here, which
    // would abort the process. The thread sleeps instead, as it does in later versions.
    for (;;) pause();
  }
}

}  // namespace gradine::python

NB_MODULE(_core, module) {
  using namespace gradine::python;
  // Daemon threads and PyTorch's registries hold plans until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_library(module);
  bind_tensors(module);
  bind_schemas(module);
  bind_plans(module);
  bind_expressions(module);
  bind_custom(module);
  bind_programs(module);
  bind_training(module);
  bind_files(module);
  bind_pictures(module);
  bind_tasks(module);
}
