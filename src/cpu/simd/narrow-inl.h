// Loads and stores that convert bf16 and f16 to and from f32 in registers. They take `float` and
// `double` too, unchanged, so one microkernel can be a template on the type in memory.
#include <gradine/dtype.h>

#include <bit>

#include "cpu/simd/storage.h"
#include "cpu/simd/vector-inl.h"

#if defined(GRADINE_SIMD_NARROW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_NARROW_INL_H
#undef GRADINE_SIMD_NARROW_INL_H
#else
#define GRADINE_SIMD_NARROW_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

template <class S>
concept Narrow = std::same_as<S, BFloat16> || std::same_as<S, Half>;

/// The type of the arithmetic on elements that are stored as `S`.
template <class S>
using Wide = std::conditional_t<Narrow<S>, float, S>;

/// False on the fallback targets, whose f16 is not IEEE. They call the scalar conversion for each
/// lane, so a microkernel in 16 bits gains nothing there.
inline constexpr bool kConvertsInRegisters = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

namespace narrow {

/// As many 16-bit patterns as a vector has floats.
using BitsTag = hn::Rebind<std::uint16_t, Tag<float>>;
using Bits = hn::Vec<BitsTag>;
using HalfTag = hn::Rebind<hwy::float16_t, Tag<float>>;
using Lanes = std::array<std::uint16_t, kLanes<float>>;

#if HWY_TARGET == HWY_AVX2
/// AVX2's masked moves take 32-bit lanes, so an odd last element is moved on its own.
using PairsTag = hn::Repartition<std::uint32_t, BitsTag>;
#endif

HWY_INLINE Bits load_bits(const std::uint16_t* from, Index count) {
  if (count == kLanes<float>) return hn::LoadU(BitsTag(), from);
  if constexpr (kMaskedMoves<std::uint16_t>) {
    return hn::MaskedLoad(hn::FirstN(BitsTag(), count), BitsTag(), from);
  } else {
#if HWY_TARGET == HWY_AVX2
    const auto pairs = hn::MaskedLoad(hn::FirstN(PairsTag(), count / 2), PairsTag(),
                                      reinterpret_cast<const std::uint32_t*>(from));
    const Bits odd = hn::Set(BitsTag(), count % 2 == 1 ? from[count - 1] : 0);
    const auto is_last = hn::Iota(BitsTag(), 1) == hn::Set(BitsTag(), count);
    return hn::Or(hn::BitCast(BitsTag(), pairs), hn::IfThenElseZero(is_last, odd));
#else
    Lanes lanes{};
    std::memcpy(lanes.data(), from, count * sizeof(*from));
    return hn::LoadU(BitsTag(), lanes.data());
#endif
  }
}

HWY_INLINE void store_bits(Bits bits, std::uint16_t* to, Index count) {
  if (count == kLanes<float>) {
    hn::StoreU(bits, BitsTag(), to);
  } else if constexpr (kMaskedMoves<std::uint16_t>) {
    hn::BlendedStore(bits, hn::FirstN(BitsTag(), count), BitsTag(), to);
  } else {
    Lanes lanes;
    hn::StoreU(bits, BitsTag(), lanes.data());
#if HWY_TARGET == HWY_AVX2
    hn::BlendedStore(hn::BitCast(PairsTag(), bits), hn::FirstN(PairsTag(), count / 2), PairsTag(),
                     reinterpret_cast<std::uint32_t*>(to));
    if (count % 2 == 1) to[count - 1] = lanes[count - 1];
#else
    std::memcpy(to, lanes.data(), count * sizeof(*to));
#endif
  }
}

template <Narrow S>
HWY_INLINE Vec<float> widened(Bits bits) {
  if constexpr (std::same_as<S, BFloat16>) {
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(hn::PromoteTo(Tag<std::uint32_t>(), bits)));
  } else if constexpr (kConvertsInRegisters) {
    return hn::PromoteTo(Tag<float>(), hn::BitCast(HalfTag(), bits));
  } else {
    Lanes lanes;
    hn::StoreU(bits, BitsTag(), lanes.data());
    std::array<float, kLanes<float>> values;
    std::ranges::transform(lanes, values.begin(), [](std::uint16_t lane) {
      return static_cast<float>(std::bit_cast<Half>(lane));
    });
    return load(values.data());
  }
}

/// Highway's own conversion truncates. This adds half a unit of the upper half, less one if that
/// half is even, before it does so. A NaN is left as it is, since a carry could reach its sign.
HWY_INLINE Bits rounded_to_bf16(Vec<float> value) {
  const Tag<std::uint32_t> words;
  const auto bits = hn::BitCast(words, value);
#if HWY_TARGET == HWY_AVX3
  const auto half =
      hn::IfThenElse(hn::TestBit(bits, splat(0x10000U)), splat(0x8000U), splat(0x7fffU));
  const __mmask16 is_number = _mm512_cmp_ps_mask(value.raw, value.raw, _CMP_ORD_Q);
  const __m512i sum = _mm512_mask_add_epi32(bits.raw, is_number, bits.raw, half.raw);
  alignas(64) static constexpr std::array<std::uint16_t, 32> kUpperHalves{
      1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
  return {_mm512_castsi512_si256(
      _mm512_permutexvar_epi16(_mm512_load_si512(kUpperHalves.data()), sum))};
#else
  const auto half = splat(0x7fffU) + hn::And(hn::ShiftRight<16>(bits), splat(1U));
  const auto sum = bits + hn::IfThenZeroElse(hn::RebindMask(words, hn::IsNaN(value)), half);
  return hn::DemoteTo(BitsTag(), hn::BitCast(Tag<std::int32_t>(), hn::ShiftRight<16>(sum)));
#endif
}

template <Narrow S>
HWY_INLINE Bits rounded(Vec<float> value) {
  if constexpr (std::same_as<S, BFloat16>) {
    return rounded_to_bf16(value);
  } else if constexpr (kConvertsInRegisters) {
    return hn::BitCast(BitsTag(), hn::DemoteTo(HalfTag(), value));
  } else {
    std::array<float, kLanes<float>> values;
    store(value, values.data());
    Lanes lanes;
    std::ranges::transform(values, lanes.begin(), [](float lane) { return Half(lane).bits; });
    return hn::LoadU(BitsTag(), lanes.data());
  }
}

}  // namespace narrow

/// As `load`: `count` lanes at any alignment and nothing beyond them. The other lanes are zero.
template <class S>
HWY_INLINE Vec<Wide<S>> load_widened(const S* from, Index count = kLanes<Wide<S>>) {
  if constexpr (Narrow<S>) {
    return narrow::widened<S>(narrow::load_bits(&from->bits, count));
  } else {
    return load(from, count);
  }
}

/// One element, without the call that the types' own conversions cost.
template <class S>
HWY_INLINE Wide<S> widened_element(S element) {
  if constexpr (Narrow<S>) {
    return hn::GetLane(narrow::widened<S>(hn::Set(narrow::BitsTag(), element.bits)));
  } else {
    return element;
  }
}

/// As `store`, rounding to nearest even. For bf16, a NaN must have a bit of its payload in its
/// upper half. Every result of arithmetic has, and so has every widened value.
template <class S>
HWY_INLINE void store_narrowed(Vec<Wide<S>> value, S* to, Index count = kLanes<Wide<S>>) {
  if constexpr (Narrow<S>) {
    narrow::store_bits(narrow::rounded<S>(value), &to->bits, count);
  } else {
    store(value, to, count);
  }
}

/// The same as a non-temporal store of all lanes, which must be aligned to their size together.
template <class S>
HWY_INLINE void stream_narrowed(Vec<Wide<S>> value, S* to) {
  if constexpr (Narrow<S>) {
    hn::Stream(narrow::rounded<S>(value), narrow::BitsTag(), &to->bits);
  } else {
    hn::Stream(value, Tag<S>(), to);
  }
}

/// The tables for arithmetic in `T`, where `table_for(S())` makes the one for data stored as `S`.
template <class T, class TableFor>
constexpr ByStorage<std::invoke_result_t<TableFor, T>> by_storage(const TableFor& table_for) {
  if constexpr (std::same_as<T, float> && kConvertsInRegisters) {
    return {table_for(T()), table_for(BFloat16()), table_for(Half())};
  } else {
    return {table_for(T()), table_for(T()), table_for(T())};
  }
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
