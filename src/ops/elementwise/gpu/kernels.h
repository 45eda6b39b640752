// The elementwise functions on a GPU. All threads take the same branch to a formula, so one kernel
// serves each number of inputs.
#pragma once

#include <string_view>

#include "gpu/kernels/map.h"
#include "ops/elementwise/integers.h"

namespace gradine::gpu {

/// Stands for the name of a `Formula` in a kernel, which takes no strings.
enum class FormulaKey : std::uint32_t {};

/// The FNV-1a hash. Two names with one key would be two equal labels in a `switch`, and not
/// compile.
constexpr FormulaKey key_of(std::string_view name) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : name) hash = (hash ^ static_cast<std::uint8_t>(letter)) * 16777619U;
  return FormulaKey{hash};
}

/// A `Formula` as a kernel takes it.
template <class T>
struct KeyedFormula {
  template <class Formula>
  static KeyedFormula of(const Formula& formula) {
    return {key_of(formula.name), static_cast<T>(formula.constants[0]),
            static_cast<T>(formula.constants[1])};
  }

  FormulaKey key{};
  /// Its constants, such as a slope.
  T first = 0;
  T second = 0;
};

template <class T>
struct UnaryFormula : MapFunction<T, 1, 1> {
  KeyedFormula<T> formula;

  GRADINE_DEVICE Float4<T> operator()(const std::array<Float4<T>, 1>& inputs) const;
};

template <class T>
struct BinaryFormula : MapFunction<T, 2, 1> {
  /// An optimiser that accumulates gradients multiplies each.
  static constexpr bool kBatches = std::is_same_v<T, float>;

  KeyedFormula<T> formula;

  GRADINE_DEVICE Float4<T> operator()(const std::array<Float4<T>, 2>& inputs) const;
};

/// A test of one value or two in f64, as of an integer with an f32. It is apart from the
/// functions that a device without f64 cannot stand in for.
struct WidePredicate : MapFunction<double, 2, 1> {
  FormulaKey formula{};

  GRADINE_DEVICE Outputs operator()(const Inputs& inputs) const;
};

/// From a, b and dy, the gradient of a or of b. Also `where`.
template <class T>
struct TernaryFormula : MapFunction<T, 3, 1> {
  FormulaKey formula{};
  bool of_second = false;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 3>& inputs) const;
};

struct IntegerMap : MapFunction<Index, 3, 1> {
  elementwise::IntegerFormula formula{};

  constexpr Outputs operator()(const Inputs& in) const { return {formula(in[0], in[1], in[2])}; }
};

}  // namespace gradine::gpu
