#include <bit>

#include "gpu/engines/cell_lists.h"
#include "ops/families.h"
#include "ops/sampling/gpu/kernels.h"
#include "ops/sampling/sampling.h"

namespace gradine::gpu {
namespace {

template <class T>
class PointPlan {
  using enum sampling::Inputs;
  using enum sampling::Gradients;

 public:
  explicit PointPlan(Planner& plan)
      : plan_(plan),
        sizes_(plan.signature()),
        layout_(sizes_.is_attention ? Layout() : Layout::channels_last(4)),
        set_{.rule = sizes_.rule,
             .pixels = sizes_.pixels,
             .queries = sizes_.queries,
             .heads = sizes_.heads,
             .levels = sizes_.levels,
             .level_points = sizes_.level_points,
             .points = sizes_.points(),
             .channels = sizes_.channels,
             .float4s = float4s(),
             .rows = sizes_.images * sizes_.queries * sizes_.heads,
             .only_level = sizes_.only_level},
        coordinates_(readable<T>(plan, plan.input(sizes_.coordinates()), Layout())) {
    if (!sizes_.is_attention) return;
    weights_ = readable<T>(plan, plan.input(kWeights), Layout());
    add_levels();
  }

  void forward() const {
    const auto bind = binder(true);
    const Buffer y = writable<T>(plan_, 0, layout_);
    launch(plan_, blocks_for(set_.rows * float4s()),
           [=](const Run& run) { return SamplePoints<T>{bind(run), reals<T>(run, y)}; });
  }

  void backward() const {
    const Buffer dy = readable<T>(plan_, plan_.input(plan_.signature().inputs.size() - 1), layout_);
    if (plan_.output(kDimage).count() > 0) add_image_gradient(dy);
    if (sizes_.rule.mode == GridMode::nearest) return plan_.fill(0, plan_.output(kDcoordinates));
    const Buffer dcoordinates = writable<T>(plan_, kDcoordinates, Layout());
    const Buffer dweights =
        sizes_.is_attention ? writable<T>(plan_, kDweights, Layout()) : Buffer();
    if (!dcoordinates && !dweights) return;
    const auto sharers = static_cast<std::uint64_t>(std::clamp<Index>(float4s(), 1, kLanes));
    const auto lane_bits = static_cast<int>(std::bit_width(sharers - 1));
    launch(plan_, blocks_for((set_.rows * set_.points) << lane_bits),
           [=, bind = binder(true)](const Run& run) {
             return PointGradients<T>{bind(run), lane_bits, reals<T>(run, dy),
                                      reals<T>(run, dcoordinates), reals<T>(run, dweights)};
           });
  }

 private:
  Index float4s() const { return ceil_div(sizes_.channels, kFloat4Size); }

  void add_levels() {
    table_ = array_of<sampling::ImageLevel>(plan_, sizes_.levels);
    decltype(ReadLevels::faults) faults;
    std::ranges::transform(sampling::kLevelFaults, faults.begin(),
                           [&](std::string_view pattern) { return fault(plan_, pattern); });
    const Buffer shapes = plan_.input(kShapes, DType::i64);
    const Buffer starts = plan_.input(kStarts, DType::i64);
    launch(plan_, 1, [=, sizes = sizes_, table = table_](const Run& run) {
      return ReadLevels{run.data<Index>(shapes),
                        run.data<Index>(starts),
                        sizes.levels,
                        sizes.pixels,
                        run.data<sampling::ImageLevel>(table),
                        faults};
    });
  }

  /// Returns a function that fills in the pointers when the plan runs.
  auto binder(bool reads_image) const {
    const Buffer image = reads_image ? readable<T>(plan_, plan_.input(kImage), layout_) : Buffer();
    return [image, set = set_, table = table_, coordinates = coordinates_,
            weights = weights_](const Run& run) {
      PointSet<T> bound = set;
      bound.table = run.data<sampling::ImageLevel>(table);
      bound.image = reals<T>(run, image);
      bound.coordinates = reals<T>(run, coordinates);
      bound.weights = reals<T>(run, weights);
      return bound;
    };
  }

  void add_image_gradient(const Buffer& dy) const {
    const Index cells = sizes_.images * sizes_.pixels * sizes_.heads;
    const Index points = set_.rows * set_.points;
    const Buffer shares = array_of<PointShares<T>>(plan_, points);
    const auto bind = binder(false);
    const CellSorter::Lists lists =
        CellSorter(plan_, cells, points)
            .sort(plan_, cells, points, sizes_.queries * sizes_.level_points,
                  [=](const Run& run, const CellLists& empty) {
                    return ListPoints<T>{bind(run), empty, run.data<PointShares<T>>(shares)};
                  });
    const Buffer dimage = writable<T>(plan_, kDimage, layout_);
    const Divisor pixels = sizes_.pixels;
    const Divisor row_points = set_.points;
    launch(plan_, blocks_for(cells * float4s()), [=](const Run& run) {
      return GatherPoints<T>{bind(run),
                             lists(run),
                             run.data<PointShares<T>>(shares),
                             pixels,
                             row_points,
                             reals<T>(run, dy),
                             reals<T>(run, dimage)};
    });
  }

  Planner& plan_;
  sampling::Sampling sizes_;
  /// Of the image and the output.
  Layout layout_;
  PointSet<T> set_;
  Buffer coordinates_;
  Buffer weights_;
  Buffer table_;
};

template <class T>
void plan_points(Planner& plan) {
  const PointPlan<T> steps(plan);
  plan.signature().op->backward_of.empty() ? steps.forward() : steps.backward();
}

}  // namespace

std::vector<Entry> sampling_entries() {
  return for_each_of(sampling_operators(),
                     {"gather", by_type(plan_points<float>, plan_points<double>)});
}

}  // namespace gradine::gpu
