// What the core asks of cuDNN and cuBLAS.
#pragma once

namespace gradine::gpu {

class Libraries {};

}  // namespace gradine::gpu
