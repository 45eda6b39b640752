#include "cpu/engines/reduction.h"

#include <limits>

#include "core/geometry.h"
#include "cpu/engines/reduce_kernels.h"
#include "cpu/engines/tile_copy.h"
#include "runtime/broadcast.h"

namespace gradine {
namespace {

/// The terms that one pass joins. Passes repeat, so sums are trees and their error stays small.
constexpr Index kRowTerms = 4096;
constexpr Index kColumnTerms = 256;
constexpr Index kColumnsAtOnce = 1024;
/// A type that no microkernel reads is converted in L1, as many terms at a time as a row has.
constexpr Index kWidenedColumns = 128;

/// Reduces dense [outer, terms, inner] to [outer, fewer terms, inner].
template <class T>
struct Pass {
  Index columns_at_once() const {
    return std::min(inner, widen ? kWidenedColumns : kColumnsAtOnce);
  }
  Index joined() const {
    if (inner == 1) return kRowTerms;
    return widen ? std::min(kRowTerms / columns_at_once(), kColumnTerms) : kColumnTerms;
  }
  Index remaining() const { return ceil_div(terms, joined()); }

  void operator()(const Run& run) const {
    T* const target = run.data<T>(to);
    const Index columns = columns_at_once();
    const Shape parts{outer, remaining(), ceil_div(inner, columns)};
    const Index cost = std::min(terms, joined()) * columns;
    parallel_ranges(run.context(), parts.product(), cost, [&](Index begin, Index end) {
      std::array<T, kRowTerms> widened;
      Dims part = unravel(begin, parts);
      for (Index i = begin; i < end; ++i, advance(part, parts)) {
        const Index first = part[1] * joined();
        const Index count = std::min(joined(), terms - first);
        const Index column = part[2] * columns;
        const Index width = std::min(columns, inner - column);
        const Index offset = (part[0] * terms + first) * inner + column;
        const std::byte* const source = run.at(from, offset);
        if (widen) convert(source, count, width, widened.data());
        const void* const values = widen ? static_cast<const void*>(widened.data()) : source;
        const void* const others = run.at(factors, offset);
        T* const result = target + (part[0] * parts[1] + part[1]) * inner + column;
        if (inner == 1) {
          *result = microkernels.row(values, others, count);
        } else {
          microkernels.columns(values, others, count, widen ? width : inner, width, result);
        }
        for (Index j = 0; divisor != 1 && j < width; ++j) result[j] /= divisor;
      }
    });
  }

  void convert(const std::byte* source, Index rows, Index width, T* values) const {
    auto* const target = reinterpret_cast<std::byte*>(values);
    if (width == inner) return widen->run(source, target, rows * width, false);
    for (Index i = 0; i < rows; ++i) {
      widen->run(source + i * inner * widen->from_size(), target + i * width * sizeof(T), width,
                 false);
    }
  }

  typename ReduceKernels<T>::Microkernels microkernels;
  Index outer;
  Index terms;
  Index inner;
  Buffer from;
  /// Left out unless the terms are products.
  Buffer factors{};
  Buffer to{};
  T divisor = 1;
  /// Unless the microkernels read the type of `from`.
  std::optional<TileCopy> widen{};
};

/// Neighbours in memory that are all reduced or all kept.
struct MergedAxis {
  Index extent;
  bool reduced;
};

/// The innermost first.
std::vector<MergedAxis> merged_axes(const Spec& x, const Shape& kept) {
  std::vector<MergedAxis> merged;
  for (const Index axis : memory_order(x)) {
    const Index extent = x.shape()[axis];
    const bool reduced = kept[axis] != extent;
    if (extent == 1) continue;
    if (merged.empty() || merged.back().reduced != reduced) merged.push_back({1, reduced});
    merged.back().extent *= extent;
  }
  std::ranges::reverse(merged);
  return merged;
}

/// The terms are `x`, times `factors` if those are given.
template <class T>
void add_passes(Planner& plan, Reduction kind, const Buffer& x, Buffer factors, const Dims& axes,
                const Buffer& y, double divisor) {
  if (x.count() == 0)
    return plan.fill(divisor == 0 ? std::numeric_limits<double>::quiet_NaN() : 0, y);
  Shape kept = x.shape();
  for (const Index axis : axes) kept[axis] = 1;
  const Layout order = Layout::ordered(memory_order(x));

  Buffer partial = x;
  const auto add_pass = [&](Index outer, Index terms, Index inner) {
    const auto& kernels =
        ReduceKernels<T>::get(plan.isa(), kind == Reduction::sum ? partial.dtype() : dtype_of<T>());
    Pass<T> pass{factors ? kernels.products : kernels[kind], outer, terms, inner, partial, factors};
    factors = {};
    if (partial.dtype() != kernels.storage) {
      pass.widen.emplace(partial.dtype(), dtype_of<T>(), false, plan.isa());
    }
    const Index count = pass.outer * pass.remaining() * pass.inner;
    pass.to = partial = plan.temporary(Spec({count}, dtype_of<T>()));
    if (count == y.count()) pass.divisor = static_cast<T>(divisor);
    plan.step(pass);
    return pass.remaining();
  };
  if (x.count() > y.count() || divisor != 1 || factors) {
    partial = plan.converted(x, x.dtype(), order);
    if (x.count() == y.count()) add_pass(1, 1, x.count());

    Index outer = x.count();
    Index inner = 1;
    for (const MergedAxis& axis : merged_axes(x, kept)) {
      outer /= axis.extent;
      if (!axis.reduced) inner *= axis.extent;
      for (Index terms = axis.extent; axis.reduced && terms > 1;) {
        terms = add_pass(outer, terms, inner);
      }
    }
    partial = partial.view(Spec(kept, dtype_of<T>(), order));
  }
  plan.copy(with_unit_axes(plan, partial, y.shape()), y);
}

}  // namespace

template <class T>
void add_cpu_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                       const Buffer& y, double divisor) {
  add_passes<T>(plan, kind, x, {}, axes, y, divisor);
}

template <class T>
bool sums_products(const Planner& plan, const Spec& a, const Spec& b) {
  const DType storage = ReduceKernels<T>::get(plan.isa(), a.dtype()).storage;
  return a == b && a == Spec(a.shape(), storage, Layout::ordered(memory_order(a)));
}

template <class T>
void add_product_sum(Planner& plan, const Buffer& a, const Buffer& b, const Dims& axes,
                     const Buffer& y) {
  add_passes<T>(plan, Reduction::sum, a, b, axes, y, 1);
}

template bool sums_products<float>(const Planner&, const Spec&, const Spec&);
template bool sums_products<double>(const Planner&, const Spec&, const Spec&);
template void add_product_sum<float>(Planner&, const Buffer&, const Buffer&, const Dims&,
                                     const Buffer&);
template void add_product_sum<double>(Planner&, const Buffer&, const Buffer&, const Dims&,
                                      const Buffer&);
template void add_cpu_reduction<float>(Planner&, Reduction, const Buffer&, const Dims&,
                                       const Buffer&, double);
template void add_cpu_reduction<double>(Planner&, Reduction, const Buffer&, const Dims&,
                                        const Buffer&, double);
template void add_cpu_reduction<Index>(Planner&, Reduction, const Buffer&, const Dims&,
                                       const Buffer&, double);

}  // namespace gradine
