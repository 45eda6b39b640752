#include <cstdlib>
#include <iostream>

#include "support/testing.h"

namespace test {
namespace {

/// What CTest takes for a skipped test.
constexpr int kSkipped = 77;

gr::Device target = gr::Device::cpu;
bool is_host_run = false;

}  // namespace

gr::Device device() { return target; }

gr::Spec on_device(const gr::Spec& spec) {
  return spec ? gr::Spec(spec.shape(), spec.dtype(), spec.layout(), device()) : spec;
}

gr::Tensor on_host(const gr::Tensor& tensor) {
  return gr::ops::reorder(tensor,
                          gr::Spec(tensor.shape(), tensor.dtype(), tensor.layout().dense()));
}

bool has_back_end(std::string_view name) {
  return std::ranges::count(gr::info().devices, name) > 0;
}

void synchronize(const gr::Context& context) {
  if (target == gr::Device::cuda) gr::cuda::synchronize(context);
  if (target == gr::Device::opencl) gr::opencl::synchronize(context);
}

gr::gpu::host_run::Stream* host_run_stream() {
  static gr::gpu::host_run::Stream stream;
  return is_host_run ? &stream : nullptr;
}

gr::Context device_context() {
  gr::Context context{.device = device(), .stream = host_run_stream()};
  if (context.stream == nullptr) return context;
  context.observer = [](const gr::Event& event) {
    if (event.kind == gr::Event::Kind::run) host_run_stream()->descending ^= true;
  };
  return context;
}

}  // namespace test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::string_view flag = argc > 1 ? argv[1] : "";
  if (flag.empty()) return RUN_ALL_TESTS();
  if (flag != "--device=cuda" && flag != "--device=opencl" && flag != "--device=host-run") {
    std::cerr << "expected --device=cuda, --device=opencl or --device=host-run, got " << flag
              << "\n";
    return 2;
  }

  test::is_host_run = flag == "--device=host-run";
  test::target = flag == "--device=opencl" ? gr::Device::opencl : gr::Device::cuda;
#ifdef GRADINE_HOST_RUN
  if (test::is_host_run) {
    const char* const other = std::getenv("GRADINE_HOST_RUN");
    setenv("GRADINE_CUDA_BACK_END", other != nullptr ? other : GRADINE_HOST_RUN, 1);
  }
#endif
  try {
    std::cout << (test::target == gr::Device::cuda ? gr::cuda::describe() : gr::opencl::describe())
              << "\n";
  } catch (const gr::Unsupported& missing) {
    std::cout << missing.what() << "\n";
    return flag == "--device=cuda" ? test::kSkipped : 1;
  }
  const gr::Scope scope(test::device_context());
  return RUN_ALL_TESTS();
}
