#include "ops/conv/cpu/col2im/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/conv/cpu/col2im/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
void add_runs(const Col2im<T>& col2im) {
  const auto [terms, terms_stride, pixels, runs, length, canvas] = col2im;
  const Index last = (length - 1) / kLanes<T> * kLanes<T>;
  const auto is_term = hn::FirstN(Tag<T>(), length - last);
  for (Index i = 0; i < std::ssize(pixels); ++i) {
    const T* from = terms + i * terms_stride;
    for (const Index run : runs) {
      T* const to = canvas + pixels[i] + run;
      for (Index j = 0; j < last; j += kLanes<T>) store(load(to + j) + load(from + j), to + j);
      const auto sums = load(to + last);
      store(hn::IfThenElse(is_term, sums + load(from + last), sums), to + last);
      from += length;
    }
  }
}

template <class T>
constexpr Col2imKernels<T> kCol2imKernels{add_runs<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(Col2imKernels, kCol2imKernels);
}  // namespace gradine
#endif
