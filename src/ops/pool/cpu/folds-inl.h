// What planar pooling does with its sources. A fold has an `Item` for a vector of columns:
//
//     Item none()                  of padding
//     Item take(values, pixels)    of sources
//     Item below(Item, Item)       joins sources to those above them
//     void put(Item, at)           keeps it in a line, which has `kArrays` arrays
//     Item get<stride>(at)         takes it out again
//     Item beside(Item, Item)      joins such columns to those on their left
#include <limits>

#include "cpu/simd/vector-inl.h"
#include "ops/pool/cpu/planar_kernels.h"

#if defined(GRADINE_OPS_POOL_FOLDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_OPS_POOL_FOLDS_INL_H
#undef GRADINE_OPS_POOL_FOLDS_INL_H
#else
#define GRADINE_OPS_POOL_FOLDS_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE::planar {

using Floats = Vec<float>;
using Integers = Vec<std::int32_t>;

inline constexpr Index kLine = kCacheLine / sizeof(float);
/// The scratch for one plane's lines: the longest, and the vectors that overhang it. With constant
/// distances, one register addresses all planes and arrays.
inline constexpr Index kPlaneSize = 2 * pool::kMostColumns + pool::kLongestReach + 5 * kLine;
inline constexpr Index kArraySize = pool::kPlanesAtOnce * kPlaneSize;

/// The part of a fold whose items are values alone.
struct Plain {
  using Item = Floats;
  static constexpr Index kArrays = 1;

  static HWY_INLINE Item take(Floats values, Integers /*pixels*/) { return values; }
  static HWY_INLINE void put(Item item, float* at) { store(item, at); }
  /// It reads `kStride` whole vectors.
  template <int kStride, class T>
  static HWY_INLINE Item get(const T* at) {
    if constexpr (kStride == 1 || kLanes<T> == 1) {
      return load(at);
    } else {
      return ConcatEven(Tag<T>(), load(at + kLanes<T>), load(at));
    }
  }
};

struct Sum : Plain {
  static HWY_INLINE Item none() { return zeros<float>(); }
  static HWY_INLINE Item below(Item a, Item b) { return a + b; }
  static HWY_INLINE Item beside(Item a, Item b) { return a + b; }
};

struct Greatest : Plain {
  static HWY_INLINE Item none() { return splat(-std::numeric_limits<float>::infinity()); }
  static HWY_INLINE Item below(Item a, Item b) { return max_or_nan(a, b); }
  static HWY_INLINE Item beside(Item a, Item b) { return max_or_nan(a, b); }
};

/// The greatest value and its position. Columns do not come in row-major order, so where neither
/// value is greater, the lower rank wins. A rank is the position, or for a NaN its complement: that
/// gives the first of ties, and the last of NaNs.
struct Winner {
  struct Item {
    Floats value;
    /// Until it is put in a line, it is the position.
    Integers rank;
  };
  static constexpr Index kArrays = 2;

  static HWY_INLINE Item none() {
    return {Greatest::none(), splat(std::numeric_limits<std::int32_t>::max())};
  }
  static HWY_INLINE Item take(Floats values, Integers pixels) { return {values, pixels}; }
  static HWY_INLINE Item below(Item a, Item b) {
    return chosen(hn::Or(b.value > a.value, hn::IsNaN(b.value)), b, a);
  }
  static HWY_INLINE void put(Item item, float* at) {
    const Floats nan = hn::VecFromMask(Tag<float>(), hn::IsNaN(item.value));
    store(item.value, at);
    store(hn::Xor(hn::BitCast(Tag<float>(), item.rank), nan), at + kArraySize);
  }
  template <int kStride>
  static HWY_INLINE Item get(const float* at) {
    return {Plain::get<kStride>(at),
            hn::BitCast(Tag<std::int32_t>(), Plain::get<kStride>(at + kArraySize))};
  }
  static HWY_INLINE Item beside(Item a, Item b) {
    const auto outranks = hn::RebindMask(Tag<float>(), b.rank < a.rank);
    return chosen(hn::Or(b.value > a.value, hn::AndNot(b.value < a.value, outranks)), b, a);
  }
  static HWY_INLINE Integers position(Item item) {
    return hn::Xor(item.rank, hn::BroadcastSignBit(item.rank));
  }

 private:
  static HWY_INLINE Item chosen(hn::Mask<Tag<float>> mask, Item yes, Item no) {
    // Some processors choose among floats twice as fast as among integers.
    const Floats rank = hn::IfThenElse(mask, hn::BitCast(Tag<float>(), yes.rank),
                                       hn::BitCast(Tag<float>(), no.rank));
    return {hn::IfThenElse(mask, yes.value, no.value), hn::BitCast(Tag<std::int32_t>(), rank)};
  }
};

}  // namespace gradine::HWY_NAMESPACE::planar
HWY_AFTER_NAMESPACE();

#endif
