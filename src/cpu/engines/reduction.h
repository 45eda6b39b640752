// The reduction engine on the CPU. Plans reach it through `add_reduction`.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// `T` is `float`, `double` or `Index`.
template <class T>
void add_cpu_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                       const Buffer& y, double divisor);

/// Whether `add_product_sum` takes these: they are dense and alike, in a type that it reads.
template <class T>
bool sums_products(const Planner& plan, const Spec& a, const Spec& b);

/// As `add_reduction` for the sum of a·b, in one pass, without storing the products.
template <class T>
void add_product_sum(Planner& plan, const Buffer& a, const Buffer& b, const Dims& axes,
                     const Buffer& y);

}  // namespace gradine
