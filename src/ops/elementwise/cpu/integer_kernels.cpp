#include "ops/elementwise/cpu/integer_kernels.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/cpu/integer_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using elementwise::IntegerFormula;
using Function = IntegerFormula::Function;
using Integers = Vec<Index>;

/// No instruction set divides vectors of integers, and few multiply 64-bit lanes. Those functions
/// go lane by lane, which the compiler turns into what there is.
template <Function kFunction>
HWY_INLINE Integers apply(const IntegerFormula& formula, Integers a, Integers b, Integers c) {
  using enum Function;
  const Integers zero = zeros<Index>();
  const Integers one = splat<Index>(1);
  switch (kFunction) {
    case identity: return a;
    case clip: return hn::Min(hn::Max(a, splat(formula.min)), splat(formula.max));
    case neg: return zero - a;
    case abs: return hn::IfThenElse(a < zero, zero - a, a);
    case add: return a + b;
    case sub: return a - b;
    case maximum: return hn::Max(a, b);
    case minimum: return hn::Min(a, b);
    case equal: return hn::IfThenElseZero(a == b, one);
    case not_equal: return hn::IfThenZeroElse(a == b, one);
    case less: return hn::IfThenElseZero(a < b, one);
    case less_equal: return hn::IfThenZeroElse(a > b, one);
    case greater: return hn::IfThenElseZero(a > b, one);
    case greater_equal: return hn::IfThenZeroElse(a < b, one);
    case where: return hn::IfThenElse(a == zero, c, b);
    default:
      return by_lanes(
          [](Index x, Index y) { return IntegerFormula{kFunction}.in_64_bits(x, y, 0); }, a, b);
  }
}

/// As `wrapping::narrowed`.
HWY_INLINE Integers narrowed(Integers value, DType dtype) {
  if (dtype == DType::i32) return hn::ShiftRight<32>(hn::ShiftLeft<32>(value));
  return dtype == DType::u8 ? hn::And(value, splat<Index>(UINT8_MAX)) : value;
}

template <Function kFunction>
void arithmetic(const IntegerFormula& given, const MapSpan<Index>& span) {
  const IntegerFormula formula = given;
  const Index* const a = span.inputs[0];
  const Index* const b = kFunction >= Function::add ? span.inputs[1] : a;
  const Index* const c = kFunction == Function::where ? span.inputs[2] : a;
  Index* const y = span.outputs[0];
  for_vectors<Index>(span.size, [&](Index i, Index count) GRADINE_INLINE {
    const Integers result =
        apply<kFunction>(formula, load(a + i, count), load(b + i, count), load(c + i, count));
    store(narrowed(result, formula.result), y + i, count);
  });
}

template <std::size_t... kFunction>
constexpr auto list_arithmetic(std::index_sequence<kFunction...> /*functions*/) {
  return std::array{arithmetic<static_cast<Function>(kFunction)>...};
}

constexpr auto kArithmetic =
    list_arithmetic(std::make_index_sequence<static_cast<std::size_t>(Function::where) + 1>());

using Bytes = Vec<std::uint8_t>;

HWY_INLINE Bytes both(Bytes a, Bytes b) { return hn::And(a, b); }
HWY_INLINE Bytes either(Bytes a, Bytes b) { return hn::Or(a, b); }
HWY_INLINE Bytes only_one(Bytes a, Bytes b) { return hn::Xor(a, b); }
HWY_INLINE Bytes opposite(Bytes a, Bytes /*unused*/) { return hn::Xor(a, splat<std::uint8_t>(1)); }

/// A caller's boolean may hold any byte. `kFunction` gets 0 or 1.
template <auto kFunction, std::size_t kInputs>
void logic(const MapSpan<bool>& span) {
  const auto* const a = reinterpret_cast<const std::uint8_t*>(span.inputs[0]);
  const auto* const b = reinterpret_cast<const std::uint8_t*>(span.inputs[kInputs - 1]);
  auto* const y = reinterpret_cast<std::uint8_t*>(span.outputs[0]);
  const Bytes one = splat<std::uint8_t>(1);
  for_vectors<std::uint8_t>(span.size, [&](Index i, Index count) GRADINE_INLINE {
    store(kFunction(hn::Min(load(a + i, count), one), hn::Min(load(b + i, count), one)), y + i,
          count);
  });
}

constexpr auto kLogic = std::to_array<IntegerKernels::Logic>({
    {"logical_and", logic<both, 2>},
    {"logical_or", logic<either, 2>},
    {"logical_xor", logic<only_one, 2>},
    {"logical_not", logic<opposite, 1>},
});

constexpr IntegerKernels kIntegerKernels{kArithmetic, kLogic};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
const IntegerKernels& IntegerKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kIntegerKernels); }
}  // namespace gradine
#endif
