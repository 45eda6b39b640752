#include "train/call_batch.h"

namespace gradine {

void CallBatch::add(CachedPlan& plan, std::string_view op, const std::any& options,
                    std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                    bool accumulates) {
  const auto call = [&] { return plan.run(op, options, inputs, outputs, context(), accumulates); };
  const Device device = outputs[0].device();
  // A transfer is more than launches, and cannot be held back.
  if (!is_gpu(device) || inputs[0].device() != device) {
    call();
    return;
  }
  if (device != device_ || scratch_bytes_ > kMostScratch) flush();
  device_ = device;
  launches_.record([&] { scratch_.push_back(call()); });
  scratch_bytes_ += plan.scratch_bytes();
}

void CallBatch::flush() {
  launches_.flush(device_, context());
  scratch_.clear();
  scratch_bytes_ = 0;
}

}  // namespace gradine
