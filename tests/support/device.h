// The device under test. `gradine_tests --device=cuda`, `opencl` or `host-run` puts there all that
// `agrees` and `differentiates` check, the tensors that testing.h makes, and every expression.
// The variable GRADINE_HOST_RUN names another build of the host run's back end.
#pragma once

#include <gradine/tensor.h>

#include "device/host_run/stream.h"

namespace test {

gradine::Device device();
inline std::string device_name() { return std::string(to_string(device())); }
inline bool on_cpu() { return device() == gradine::Device::cpu; }
gradine::Spec on_device(const gradine::Spec& spec);
/// A copy, for the reference or for a pointer.
gradine::Tensor on_host(const gradine::Tensor& tensor);

bool has_back_end(std::string_view name);

/// Waits for the device, and throws its fault if it has one.
void synchronize(const gradine::Context& context = {});

/// Null unless this is the host run.
gradine::gpu::host_run::Stream* host_run_stream();

/// On the host run, threads take the opposite order after each call. So the checker's second run,
/// which must give the bits of its first, has the other order.
gradine::Context device_context();

}  // namespace test
