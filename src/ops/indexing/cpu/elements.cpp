// `gather_elements` on the CPU. It needs no list of picks: along a row of the indices, the place in
// x that an index is added to goes up by one.
#include <bit>

#include "core/geometry.h"
#include "ops/indexing/addressing.h"
#include "ops/indexing/plans.h"

namespace gradine::indexing {
namespace {

/// The axis of x that is indexed.
struct IndexedAxis {
  Index extent;
  Index stride;
};

void add_range_check(Planner& plan, const Buffer& indices, Index extent) {
  plan.step([=, op = plan.signature().op->name](const Run& run) {
    const Index* const data = run.data<Index>(indices);
    parallel_ranges(run.context(), indices.count(), 1, [&](Index begin, Index end) {
      const Index* const bad = std::find_if(data + begin, data + end, [extent](Index index) {
        return wrapping::bits(wrapping::add(index, extent)) >= wrapping::bits(2 * extent);
      });
      if (bad != data + end) refuse_index(op, indices.shape(), bad - data, *bad, extent);
    });
  });
}

/// Gather instructions take as long as these loads do, or longer.
template <class Bits>
void gather_row(const std::byte* x, const Index* indices, Index count, IndexedAxis axis, Index step,
                std::byte* y) {
  const auto* from = reinterpret_cast<const Bits*>(x);
  auto* const to = reinterpret_cast<Bits*>(y);
  for (Index i = 0; i < count; ++i) {
    to[i] = from[(indices[i] < 0 ? indices[i] + axis.extent : indices[i]) * axis.stride + i * step];
  }
}

}  // namespace

void refuse_index(std::string_view op, const Shape& indices, Index position, Index index,
                  Index extent) {
  fail("{}: indices{} is {}, expected {} to {}", op, unravel(position, indices), index, -extent,
       extent - 1);
}

void plan_cpu_gather_elements(Planner& plan) {
  const Buffer x = plan.unblocked(plan.input(0));
  const Buffer indices = plan.input(1, DType::i64);
  const int indexed = Addressing(plan.signature(), x.shape()).first_axis;
  const IndexedAxis axis{x.shape()[indexed], x.strides()[indexed]};
  add_range_check(plan, indices, axis.extent);

  const Buffer y = plan.output(0, x.dtype());
  const Index element = size_of(x.dtype());
  const auto gather =
      std::array{gather_row<std::uint8_t>, gather_row<std::uint16_t>, gather_row<std::uint32_t>,
                 gather_row<std::uint64_t>}[std::countr_zero(wrapping::bits(element))];
  Dims strides = x.strides();
  strides[indexed] = 0;
  const Spec origins = x.view(y.shape(), strides);
  plan.step([=](const Run& run) {
    const Index width = y.shape().back();
    parallel_ranges(run.context(), y.count(), 1, [&](Index begin, Index end) {
      for (Index count = 0; begin < end; begin += count) {
        count = std::min(end - begin, width - begin % width);
        gather(run.at(x, origins.offset(unravel(begin, y.shape()))),
               run.data<Index>(indices) + begin, count, axis, strides.back(), run.at(y, begin));
      }
    });
  });
}

}  // namespace gradine::indexing
