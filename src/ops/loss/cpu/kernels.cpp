#include "ops/loss/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/loss/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/map_kernels-inl.h"
#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// Each loss of a prediction `p` and a target `t`, and its gradients.
template <class T, class V = Vec<T>>
struct Mse {
  static constexpr std::size_t kConstants = 0;
  static HWY_INLINE V loss(V p, V t) { return (p - t) * (p - t); }
  static HWY_INLINE V dp(V p, V t, V dy) { return all<V>(2) * (p - t) * dy; }
  static HWY_INLINE V dt(V p, V t, V dy) { return dp(t, p, dy); }
};

template <class T, class V = Vec<T>>
struct SmoothL1 {
  static constexpr std::size_t kConstants = 1;
  static HWY_INLINE V loss(V p, V t, V beta) {
    const V half = all<V>(0.5);
    const V size = hn::Abs(p - t);
    return hn::IfThenElse(size < beta, half * size * (size / beta), size - half * beta);
  }
  static HWY_INLINE V dp(V p, V t, V dy, V beta) {
    return dy * hn::IfThenElse(hn::Abs(p - t) >= beta, sign_of(p - t), (p - t) / beta);
  }
  static HWY_INLINE V dt(V p, V t, V dy, V beta) { return dp(t, p, dy, beta); }
};

template <class T, class V = Vec<T>>
struct BinaryCrossEntropy {
  static constexpr std::size_t kConstants = 0;
  static HWY_INLINE V loss(V p, V t) {
    const V floor = all<V>(-100);
    return (t - all<V>(1)) * max_or_nan(log1p_of(hn::Neg(p)), floor) -
           t * max_or_nan(log_of(p), floor);
  }
  static HWY_INLINE V dp(V p, V t, V dy) {
    return dy * (p - t) / max_or_nan(p * (all<V>(1) - p), all<V>(1e-12));
  }
  static HWY_INLINE V dt(V p, V /*t*/, V dy) { return hn::Neg(dy) * log_of(p / (all<V>(1) - p)); }
};

template <class T, class V = Vec<T>>
struct WithLogits {
  static constexpr std::size_t kConstants = 0;
  /// ln(1 + eᵖ) − p·t, with the linear part taken out of the logarithm.
  static HWY_INLINE V loss(V p, V t) {
    const V slope = hn::IfThenElseZero(p > all<V>(0), all<V>(1)) - t;
    return hn::MulAdd(slope, p, log1p_of(exp_of(hn::Neg(hn::Abs(p)))));
  }
  static HWY_INLINE V dp(V p, V t, V dy) { return dy * (sigmoid_of(p) - t); }
  static HWY_INLINE V dt(V p, V /*t*/, V dy) { return hn::Neg(p) * dy; }
};

/// The loss is weight·qᵞ·e, where e is the cross-entropy and q the probability of the wrong answer.
template <class T, class V = Vec<T>>
struct Focal {
  static constexpr std::size_t kConstants = 3;

  struct Parts {
    HWY_INLINE Parts(V p, V t, V gamma, V weight_of_0, V weight_of_1) {
      const V one = all<V>(1);
      yes = sigmoid_of(p);
      no = sigmoid_of(hn::Neg(p));
      const V wrong = hn::MulAdd(t, no, (one - t) * yes);
      entropy = WithLogits<T>::loss(p, t);
      ratio = hn::IfThenZeroElse(wrong == all<V>(0), entropy / wrong);
      focus = pow_of(wrong, gamma);
      weight = hn::MulAdd(t, weight_of_1, (one - t) * weight_of_0);
    }

    V yes;
    V no;
    V entropy;
    /// e / q. The gradients hold it in place of a power of q that may be infinite.
    V ratio;
    V focus;
    V weight;
  };

  static HWY_INLINE V loss(V p, V t, V gamma, V weight_of_0, V weight_of_1) {
    const Parts at(p, t, gamma, weight_of_0, weight_of_1);
    return at.weight * at.focus * at.entropy;
  }
  static HWY_INLINE V dp(V p, V t, V dy, V gamma, V weight_of_0, V weight_of_1) {
    const Parts at(p, t, gamma, weight_of_0, weight_of_1);
    const V one = all<V>(1);
    const V of_entropy = (one - t) * at.yes - t * at.no;
    const V of_wrong = (one - t - t) * at.yes * at.no;
    return dy * at.weight * at.focus * hn::MulAdd(gamma, at.ratio * of_wrong, of_entropy);
  }
  static HWY_INLINE V dt(V p, V t, V dy, V gamma, V weight_of_0, V weight_of_1) {
    const Parts at(p, t, gamma, weight_of_0, weight_of_1);
    const V inner = hn::MulSub(gamma, at.ratio * (at.no - at.yes), p);
    return dy * at.focus * hn::MulAdd(weight_of_1 - weight_of_0, at.entropy, at.weight * inner);
  }
};

template <class T, class F>
constexpr typename LossKernels<T>::Leaves kLeaves{
    map_kernel<F::loss, F::kConstants>,
    {map_kernel<F::dp, F::kConstants>, map_kernel<F::dt, F::kConstants>}};

template <class T>
constexpr LossKernels<T> kLossKernels{{kLeaves<T, Mse<T>>, kLeaves<T, SmoothL1<T>>,
                                       kLeaves<T, BinaryCrossEntropy<T>>, kLeaves<T, WithLogits<T>>,
                                       kLeaves<T, Focal<T>>}};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(LossKernels, kLossKernels);
}  // namespace gradine
#endif
