// What a GPU needs beyond `Device::cuda`. docs/cuda.md has the rules.
//
// A kernel runs where its tensors are, and `ops::reorder` copies between devices. Calls put their
// work on `Context::stream` of the calling thread's current GPU, and return without waiting.
#pragma once

#include <gradine/context.h>

#include <string>

namespace gradine::cuda {

/// The GPU's model, and the versions of what drives it. Throws `Unsupported` with a message that
/// says whether the back end, the driver or the GPU is missing.
GRADINE_API std::string describe();

/// Waits for the context's stream. Throws `InvalidArgument` if a kernel has met a fault in its
/// data, such as a box that names no image; so does any copy to the host, and any later kernel.
GRADINE_API void synchronize(const Context& context = {});

}  // namespace gradine::cuda
