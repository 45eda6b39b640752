#include "core/memory.h"
#include "cpu/engines/copy.h"
#include "gpu/engines/launch.h"
#include "ops/families.h"

namespace gradine::gpu {
namespace {

/// Its bytes can be moved as they lie: there are no gaps, and no lanes that must become zero.
bool is_solid(const Spec& spec) {
  return !is_blocked(spec) && spec == Spec(spec.shape(), spec.dtype(), spec.layout().dense());
}

/// The bytes travel as they are, and the GPU converts them.
void plan_upload(Planner& plan) {
  const Buffer x = plan.input(0);
  const Buffer y = plan.output(0);
  const Buffer landed = x == y && is_solid(y) && !y.accumulates() ? y : plan.temporary(x);
  const Index lowest = lowest_offset(x) * size_of(x.dtype());
  plan.step([=, device = plan.device()](const Run& run) {
    upload(device, run.data<std::byte>(landed) + lowest, run.data<std::byte>(x) + lowest,
           x.size_bytes(), run.context().stream);
  });
  plan.copy(landed, y);
}

/// The GPU converts type and layout. If y has gaps or accumulates, the bytes land in a staging
/// buffer, and the host copies them into place.
void plan_download(Planner& plan) {
  const Buffer y = plan.output(0);
  const bool direct = is_solid(y) && !y.accumulates();
  const Buffer ready = plan.converted(plan.input(0), (direct ? y : plan.input(0)).dtype(),
                                      Layout::ordered(memory_order(y)));
  const Copy finish(ready, y, y.accumulates(), plan.isa());
  plan.step([=, device = plan.device()](const Run& run) {
    const auto between = allocate(direct ? 0 : ready.size_bytes(), run.context());
    download(device, direct ? run.data<void>(y) : between.get(), run.data<void>(ready),
             ready.size_bytes(), run.context().stream);
    if (!direct) finish(run.context(), between.get(), run.data<std::byte>(y));
  });
}

Support supports_upload(const Signature& call) {
  return call.inputs[0].device() == Device::cpu ? kSupported : "x is not on the host";
}

Support supports_download(const Signature& call) {
  return call.outputs[0].device() == Device::cpu ? kSupported : "y is not on the host";
}

Support supports_gpu_copy(const Signature& call) {
  return call.inputs[0].device() == call.outputs[0].device() ? kSupported : "x or y is on the host";
}

}  // namespace

std::vector<Entry> layout_entries() {
  Entry reorder = as_on_cpu(families::layout, "reorder");
  reorder.implementation.supports = supports_gpu_copy;
  return {{"reorder", {"upload", plan_upload, supports_upload}},
          {"reorder", {"download", plan_download, supports_download}},
          reorder,
          as_on_cpu(families::layout, "permute"),
          as_on_cpu(families::layout, "reshape"),
          as_on_cpu(families::layout, "broadcast")};
}

}  // namespace gradine::gpu
