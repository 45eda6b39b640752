// Everything but the checker (check.h, bench.h), files (io/), mpi.h, launcher.h, names.h,
// operation.h and c.h.
//
// What holds for every function, unless its own contract says otherwise:
//
// - It throws the exceptions of error.h. A bad argument is found before any output is touched.
// - A kernel call, in `gradine::ops`, takes its inputs, its outputs (output.h), its options and a
//   context, and returns what it wrote. Any layout and any floating type serve for each tensor.
//   `{}` leaves out an optional input. A `_backward` call takes `dy`, the gradient of the forward
//   call's result, and that call's options.
// - An expression, in `gradine`, checks its shapes at once and computes nothing (var.h). Gradients
//   flow through it to its floating operands.
//
// Later versions may add members with defaults at the end of a struct, and enumerators at the end
// of an enum, so name the members that you set. The structs that calls return their tensors in
// never grow, and suit structured bindings.
#pragma once

#include <gradine/cuda.h>
#include <gradine/custom.h>
#include <gradine/error.h>
#include <gradine/info.h>
#include <gradine/layers.h>
#include <gradine/opencl.h>
#include <gradine/ops/attention.h>
#include <gradine/ops/box.h>
#include <gradine/ops/conv.h>
#include <gradine/ops/deform_conv.h>
#include <gradine/ops/dropout.h>
#include <gradine/ops/einsum.h>
#include <gradine/ops/elementwise.h>
#include <gradine/ops/indexing.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/logic.h>
#include <gradine/ops/loss.h>
#include <gradine/ops/matmul.h>
#include <gradine/ops/nms.h>
#include <gradine/ops/norm.h>
#include <gradine/ops/optimizer.h>
#include <gradine/ops/pool.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/resize.h>
#include <gradine/ops/roi.h>
#include <gradine/ops/sampling.h>
#include <gradine/ops/slicing.h>
#include <gradine/ops/softmax.h>
#include <gradine/ops/sorting.h>
#include <gradine/optimizer.h>
#include <gradine/plan.h>
#include <gradine/program.h>
#include <gradine/tensor.h>
#include <gradine/trainer.h>
#include <gradine/var.h>
