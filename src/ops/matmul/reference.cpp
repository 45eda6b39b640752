#include "ops/matmul/reference.h"

#include "ops/matmul/shape.h"

namespace gradine::reference {
namespace {

/// Calls `visit(index in a, index in b, index in y)` for every term of the product.
template <class Visit>
void for_each_term(const MatmulShape& shape, const Visit& visit) {
  const int last = shape.y.size() - 1;
  for_each_index(shape.y, [&](const Dims& in_y) {
    Dims in_a = in_y;
    Dims in_b = in_y;
    for (Index k = 0; k < shape.a.back(); ++k) {
      in_a[last] = in_b[last - 1] = k;
      visit(in_a, in_b, in_y);
    }
  });
}

}  // namespace

void matmul(const Arrays& arrays) {
  const MatmulShape shape(arrays.signature);
  const Array a = arrays.inputs[0].reshaped(shape.a);
  const Array b = arrays.inputs[1].reshaped(shape.b);
  const Array y = arrays.outputs[0].reshaped(shape.y);
  for_each_term(shape, [&](const Dims& in_a, const Dims& in_b, const Dims& in_y) {
    y.at(in_y) += a.broadcast_at(in_a) * b.broadcast_at(in_b);
  });
}

void matmul_backward(const Arrays& arrays) {
  const MatmulShape shape(arrays.signature);
  const Array a = arrays.inputs[0].reshaped(shape.a);
  const Array b = arrays.inputs[1].reshaped(shape.b);
  const Array dy = arrays.inputs[2].reshaped(shape.y);
  const Array da = arrays.outputs[0].reshaped(shape.a);
  const Array db = arrays.outputs[1].reshaped(shape.b);
  for_each_term(shape, [&](const Dims& in_a, const Dims& in_b, const Dims& in_y) {
    if (da) da.broadcast_at(in_a) += dy.at(in_y) * b.broadcast_at(in_b);
    if (db) db.broadcast_at(in_b) += dy.at(in_y) * a.broadcast_at(in_a);
  });
}

void linear(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array& w = arrays.inputs[1];
  const Array& bias = arrays.inputs[2];
  const Array& y = arrays.outputs[0];
  const Index outs = w.shape[0];
  const Index ins = w.shape[1];
  for (Index at = 0; at < y.count(); ++at) {
    if (bias) y[at] = bias[at % outs];
    for (Index i = 0; i < ins; ++i) y[at] += x[at / outs * ins + i] * w[at % outs * ins + i];
  }
}

void linear_backward(const Arrays& arrays) {
  const Array& x = arrays.inputs[0];
  const Array& w = arrays.inputs[1];
  const Array& dy = arrays.inputs[2];
  const Array& dx = arrays.outputs[0];
  const Array& dw = arrays.outputs[1];
  const Array& dbias = arrays.outputs[2];
  const Index outs = w.shape[0];
  const Index ins = w.shape[1];
  for (Index at = 0; at < dy.count(); ++at) {
    const Index row = at / outs;
    const Index o = at % outs;
    for (Index i = 0; i < ins; ++i) {
      if (dx) dx[row * ins + i] += dy[at] * w[o * ins + i];
      if (dw) dw[o * ins + i] += dy[at] * x[row * ins + i];
    }
    if (dbias) dbias[o] += dy[at];
  }
}

}  // namespace gradine::reference
