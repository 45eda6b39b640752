// The compiler, in the order in which it runs.
#pragma once

#include <map>

#include "compiler/ir.h"

namespace gradine::graph {

/// Turns expressions into calls, in the order in which they were built. Layouts follow the data,
/// so that permutations and reshapes are views. Equal calls are shared, and constants folded.
Ir lower(const std::vector<Var>& outputs);

/// Drops the calls and the optional outputs that nothing reads.
void prune(Ir& ir);

/// Replaces products around a softmax with one fused attention, and their gradients with its own.
void fuse_attention(Ir& ir);

/// A convolution's weights and bias with a batch norm folded in, by what they were made from. A
/// program keeps these, so that its code for all shapes shares one copy.
using FoldedWeights = std::map<std::string, std::pair<Var, Var>>;

/// Takes a batch norm with running statistics into the weights of the convolution before it.
void fold_norms(Ir& ir, FoldedWeights& folded);

/// Has a batch norm's gradient take that of the activation after it.
void fuse_norm_gradients(Ir& ir);

/// Has a batch norm add to its result and activate it, in the same pass.
void fuse_norms(Ir& ir);

/// Has a convolution activate its result, or take its statistics, unless that costs it its
/// algorithm.
void fuse_convolutions(Ir& ir);

/// Has a sum of gradients broadcast that of a global average, and moves that of a broadcast product
/// up to the sum, so that `fuse_chains` joins them.
void defer_broadcasts(Ir& ir);

/// Joins elementwise calls, each of which alone reads the one before.
void fuse_chains(Ir& ir);

/// Computes cheap values again in the backward pass, instead of keeping them.
void recompute(Ir& ir);

/// Has a linear layer activate its result, and its gradient take that of the activation before it.
void fuse_linears(Ir& ir);

/// Drops each copy whose readers can all read its input instead. No pass before it
/// expects a view of a part of a value.
void read_through_copies(Ir& ir);

/// Drops each concatenation of one call's outputs, if that call can write them in their places. It
/// follows the passes above, none of which expects an output that is a view.
void write_into_concats(Ir& ir);

/// Begins a GPU's program with the copies of parameters that its calls would otherwise each make.
/// Returns how many those are. They have one context, and none reads what a call writes.
Index hoist_weights(Ir& ir);

}  // namespace gradine::graph
