// What a network's graph tells about the pictures that it takes.
#pragma once

#include <gradine/io/account.h>

#include "io/onnx/network.h"

namespace gradine::io::onnx {

/// `declared` is the shape of one example, with -1 for what is open.
Fact<InputLayout> layout_in_graph(const Network& network, const Shape& declared);
/// Those that the first convolution takes, or -1.
Index channels_in_graph(const Network& network);

/// Values as they are read, from 0 to 1; as they are stored, from 0 to 255; and from -1 to 1.
inline const Scaling kUnitRange{{0}, {1}};
inline const Scaling kByteRange{{0}, {1.0 / 255}};
inline const Scaling kSignedRange{{0.5}, {0.5}};

/// What a network that scales its own input expects, judged by what it does to pictures of this
/// shape before its first layer. An empty scaling is ImageNet's.
Fact<Scaling> scaling_in_graph(const Network& network, const std::vector<Var>& inputs);

}  // namespace gradine::io::onnx
