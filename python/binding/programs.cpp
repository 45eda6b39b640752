// Programs. As with expressions, gradine/_guard.py keeps two threads out of one.
#include "binding.h"

namespace gradine::python {
namespace {

std::vector<std::tuple<std::string, std::string, double>> kernels_of(const Program& program) {
  std::vector<std::tuple<std::string, std::string, double>> rows;
  for (const auto& [problem, implementation, flops] : program.kernels()) {
    rows.emplace_back(problem, implementation, flops);
  }
  return rows;
}

}  // namespace

void bind_programs(nb::module_& module) {
  const auto released = nb::call_guard<WithoutGil>();
  nb::class_<Program>(module, "Program", "Compiled expressions.")
      .def(nb::init<std::vector<Var>>(), "outputs"_a, released)
      .def(
          "run_into",
          [](const Program& program, const std::vector<Tensor>& outputs) {
            program.run_into(outputs);
          },
          "outputs"_a, released)
      .def("kernels", &kernels_of, released)
      .def("planned_bytes", &Program::planned_bytes, released)
      .def("release", &Program::release);
}

}  // namespace gradine::python
