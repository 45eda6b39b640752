// Scaled dot-product attention: softmax(scale·q·kᵀ + mask)·v, in memory that is linear in the
// tokens.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API AttentionOptions {
  /// Query i sees the keys 0 to i only. A mask may hide more.
  bool is_causal = false;
  /// 1/√E by default.
  std::optional<double> scale{};
};

namespace ops {

/// `q` is [..., L, E], `k` is [..., S, E], `v` is [..., S, V] and the result is [..., L, V]. The
/// leading axes broadcast, and there are at most five.
///
/// `mask` may be left out, and broadcasts to [..., L, S]. A floating one is added to the scores. A
/// boolean one is true where a query sees a key. A query that sees no key gives zeros.
GRADINE_API Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                                const Tensor& mask = {}, const Output& y = {},
                                                const AttentionOptions& options = {},
                                                const Context& context = {});

struct AttentionGradients {
  Tensor dq;
  Tensor dk;
  Tensor dv;
  Tensor dmask;
};

/// Each gradient that is `{}` is skipped. Only a floating mask has one. The call computes the
/// scores again, so it needs nothing from the forward pass.
GRADINE_API AttentionGradients scaled_dot_product_attention_backward(
    const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask, const Tensor& dy,
    const Output& dq, const Output& dk, const Output& dv, const Output& dmask = {},
    const AttentionOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernel. It has no gradients of gradients.
GRADINE_API Var scaled_dot_product_attention(const Var& q, const Var& k, const Var& v,
                                             const Var& mask = {},
                                             const AttentionOptions& options = {});

}  // namespace gradine
