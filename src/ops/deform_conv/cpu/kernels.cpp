#include "ops/deform_conv/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/deform_conv/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using deform_conv::Corners;
using deform_conv::Rows;
using deform_conv::Sample;

template <class T>
HWY_INLINE Corners<Vec<T>> weights_of(const Sample<T>& sample) {
  const Corners<T>& w = sample.weights;
  return {splat(w[0]), splat(w[1]), splat(w[2]), splat(w[3])};
}

template <class T>
HWY_INLINE Corners<T*> pixels_of(const Corners<Index>& pixels, Rows<T> image) {
  return {image[pixels[0]], image[pixels[1]], image[pixels[2]], image[pixels[3]]};
}

template <class T>
void gather(std::span<const Sample<T>> samples, Index channels, Rows<const T> image, Rows<T> to) {
  for (Index i = 0; i < std::ssize(samples); ++i) {
    if (!samples[i].counts) {
      std::fill_n(to[i], channels, samples[i].weights[0]);
      continue;
    }
    const Corners<const T*> x = pixels_of(samples[i].pixels, image);
    const Corners<Vec<T>> w = weights_of(samples[i]);
    for_vectors<T>(channels, [&](Index c, Index count) GRADINE_INLINE {
      const auto top = hn::MulAdd(w[1], load(x[1] + c, count), w[0] * load(x[0] + c, count));
      const auto bottom = hn::MulAdd(w[3], load(x[3] + c, count), w[2] * load(x[2] + c, count));
      store(top + bottom, to[i] + c, count);
    });
  }
}

template <class T>
void scatter(std::span<const Sample<T>> samples, Index channels, Rows<const T> from,
             Rows<T> image) {
  for (Index i = 0; i < std::ssize(samples); ++i) {
    if (!samples[i].counts) continue;
    const Corners<T*> x = pixels_of(samples[i].pixels, image);
    const Corners<Vec<T>> w = weights_of(samples[i]);
    for_vectors<T>(channels, [&](Index c, Index count) GRADINE_INLINE {
      const auto value = load(from[i] + c, count);
      // One corner after the other: at the border, two may be one pixel.
      unrolled<4>([&](int k) GRADINE_INLINE {
        store(hn::MulAdd(w[k], value, load(x[k] + c, count)), x[k] + c, count);
      });
    });
  }
}

template <class T>
void correlate(std::span<const Sample<T>> samples, Index channels, Rows<const T> image,
               Rows<const T> rows, Corners<T>* to) {
  for (Index i = 0; i < std::ssize(samples); ++i) {
    if (!samples[i].counts) {
      to[i] = {};
      continue;
    }
    const Corners<const T*> x = pixels_of(samples[i].pixels, image);
    Corners<Vec<T>> sums{zeros<T>(), zeros<T>(), zeros<T>(), zeros<T>()};
    for_vectors<T>(channels, [&](Index c, Index count) GRADINE_INLINE {
      const auto value = load(rows[i] + c, count);
      unrolled<4>([&](int k) GRADINE_INLINE {
        sums[k] = hn::MulAdd(value, load(x[k] + c, count), sums[k]);
      });
    });
    unrolled<4>([&](int k) GRADINE_INLINE { to[i][k] = sum_of_lanes<T>(sums[k]); });
  }
}

template <class T>
constexpr deform_conv::Kernels<T> kDeformConvKernels{gather<T>, scatter<T>, correlate<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::deform_conv {
GRADINE_EXPORT_KERNELS(Kernels, kDeformConvKernels);
}  // namespace gradine::deform_conv
#endif
