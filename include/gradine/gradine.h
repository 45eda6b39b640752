// Everything but the checker (check.h, bench.h) and files (io/).
#pragma once

#include <gradine/error.h>
#include <gradine/info.h>
#include <gradine/layers.h>
#include <gradine/ops/conv.h>
#include <gradine/ops/deform_conv.h>
#include <gradine/ops/dropout.h>
#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/loss.h>
#include <gradine/ops/matmul.h>
#include <gradine/ops/nms.h>
#include <gradine/ops/norm.h>
#include <gradine/ops/optimizer.h>
#include <gradine/ops/pool.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/resize.h>
#include <gradine/ops/roi.h>
#include <gradine/ops/slicing.h>
#include <gradine/ops/softmax.h>
#include <gradine/optimizer.h>
#include <gradine/plan.h>
#include <gradine/program.h>
#include <gradine/tensor.h>
#include <gradine/trainer.h>
#include <gradine/var.h>
