#pragma once

#include "backends/libraries.h"

namespace gradine::gpu {

/// As `Libraries::find_algorithm`.
std::unique_ptr<ConvolutionAlgorithm> find_cudnn_algorithm(const Convolution& convolution);

}  // namespace gradine::gpu
