// The plans are those of the CPU. Only the steps that pick and sum rows are the GPU's own.
#include "gpu/engines/element_fault.h"
#include "gpu/engines/sort.h"
#include "ops/families.h"
#include "ops/slicing/gpu/kernels.h"
#include "ops/slicing/plans.h"

namespace gradine::gpu {
namespace {

using slicing::Rows;

RowFloat4s row_float4s_of(const Rows& rows, Index target_rows, Index source_rows) {
  const Index float4s = ceil_div(rows.inner, kFloat4Size);
  return {rows.outer * target_rows * float4s, rows.inner, float4s, target_rows, source_rows};
}

void launch_index_check(Planner& plan, const Buffer& indices, Index extent) {
  const ElementFault bad_index =
      element_fault(plan, "indices", indices.shape(), text("{} to {}", -extent, extent - 1));
  launch(plan, blocks_for(indices.count()), [=](const Run& run) {
    return CheckIndices{run.data<Index>(indices), indices.count(), extent, bad_index};
  });
}

void launch_source_list(Planner& plan, const slicing::Stretches& stretches, const Buffer& sources) {
  launch(plan, blocks_for(sources.count()),
         [=](const Run& run) { return ListSources{stretches, run.data<Index>(sources)}; });
}

void launch_row_copies(Planner& plan, const Rows& rows, const Buffer& x, const Buffer& indices,
                       const Buffer& picked) {
  const RowFloat4s float4s = row_float4s_of(rows, indices.count(), rows.extent);
  launch(plan, blocks_for(float4s.count), [=](const Run& run) {
    return PickRows{float4s, size_of(x.dtype()), run.data<Index>(indices), run.data<void>(x),
                    run.data<void>(picked)};
  });
}

void launch_row_sums(Planner& plan, const Rows& rows, const Buffer& picked, const Buffer& indices,
                     const Buffer& sums) {
  const Index count = indices.count();
  const Buffer keyed = array_of<KeyedRow>(plan, count);
  launch(plan, blocks_for(count), [=](const Run& run) {
    return KeyPicks{run.data<Index>(indices), count, run.data<KeyedRow>(keyed)};
  });
  const Buffer picks = sorted(plan, keyed);
  const Buffer starts = plan.temporary(Spec({rows.extent + 1}, DType::i64));
  launch(plan, blocks_for(starts.count()), [=](const Run& run) {
    return FindPicks{run.data<KeyedRow>(picks), count, rows.extent, run.data<Index>(starts)};
  });

  const RowFloat4s float4s = row_float4s_of(rows, rows.extent, count);
  const Teams teams = Teams::across(float4s.count, count / float4s.rows.value());
  const auto add = [&]<class T>(T) {
    launch(plan, teams.blocks(float4s.count), [=](const Run& run) {
      return SumPicks<T>{float4s,
                         teams,
                         run.data<KeyedRow>(picks),
                         run.data<Index>(starts),
                         reals<T>(run, picked),
                         reals<T>(run, sums)};
    });
  };
  sums.dtype() == DType::f64 ? add(double{}) : add(float{});
}

constexpr slicing::RowSteps kGpuRowSteps{launch_index_check, launch_source_list, launch_row_copies,
                                         launch_row_sums};

}  // namespace

std::vector<Entry> slicing_entries() {
  using namespace slicing;
  return {as_on_cpu(families::slicing, "slice"),
          as_on_cpu(families::slicing, "slice_backward"),
          as_on_cpu(families::slicing, "concat"),
          as_on_cpu(families::slicing, "concat_backward"),
          as_on_cpu(families::slicing, "pad"),
          {"pad_backward", {"tiles", planned_with(plan_pad_backward, kGpuRowSteps)}},
          {"gather", {"rows", planned_with(plan_gather, kGpuRowSteps)}},
          {"gather_backward", {"rows", planned_with(plan_gather_backward, kGpuRowSteps)}}};
}

}  // namespace gradine::gpu
