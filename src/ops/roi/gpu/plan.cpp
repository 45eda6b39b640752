#include "gpu/engines/launch.h"
#include "ops/families.h"
#include "ops/roi/gpu/kernels.h"
#include "ops/roi/ports.h"

namespace gradine::gpu {
namespace {

template <class T>
class RoiPlan {
 public:
  explicit RoiPlan(Planner& plan) : plan_(plan), grid_{roi::pooling_of(plan.signature())} {
    require<Unsupported>(grid_.pooling.images <= INT32_MAX,
                         "there are {} images, but {} takes at most {}", grid_.pooling.images,
                         plan.device(), INT32_MAX);
    // A scan of the boxes may step a warp's width past the last.
    constexpr Index kMostBoxes = INT32_MAX - kLanes;
    require<Unsupported>(grid_.pooling.boxes <= kMostBoxes,
                         "there are {} boxes, but {} takes at most {}", grid_.pooling.boxes,
                         plan.device(), kMostBoxes);
  }

  void forward() { pools_by_planes() ? pool_planes() : pool_bins(); }

  void backward() {
    const bool wants_dx = output("dx").count() > 0;
    const Buffer rectangles = wants_dx ? array_of<Rectangle>(plan_, grid_.all_bins()) : Buffer();
    const Buffer bins = trace(rectangles);
    const Buffer dy = readable<T>(plan_, input("dy"), pooled_);
    const Buffer count = readable<T>(plan_, input("count"), pooled_);
    if (wants_dx) image_gradient(bins, rectangles, dy, count);
    if (output("doffsets").count() > 0) offset_gradient(bins, dy, count);
  }

 private:
  Buffer input(std::string_view name) const {
    const auto port = find_port(plan_.signature().op->inputs, name);
    return port ? plan_.input(*port) : Buffer();
  }
  Buffer output(std::string_view name) const {
    const auto port = find_port(plan_.signature().op->outputs, name);
    return port ? plan_.output(*port) : Buffer();
  }

  /// An image without blocks as [N, D, groups, H, W].
  Buffer by_groups(const Buffer& image) const {
    const Shape& shape = image.shape();
    const Dims& strides = image.strides();
    const Index groups = grid_.pooling.groups();
    return image.view({shape[0], shape[1] / groups, groups, shape[2], shape[3]},
                      {strides[0], strides[1] * groups, strides[1], strides[2], strides[3]});
  }

  Buffer image() { return readable<T>(plan_, by_groups(plan_.unblocked(input("x"))), grouped_); }

  /// Returns a function that binds the boxes when the plan runs.
  auto bind_boxes(bool are_last) {
    const Buffer rois = plan_.converted(input("rois"), dtype_of<T>());
    const Buffer offsets =
        plan_.converted(input("offsets"), dtype_of<T>(), are_last ? boxes_last_ : Layout());
    const roi::Pooling& pooling = grid_.pooling;
    const Index box_step = are_last ? 1 : pooling.classes * 2 * pooling.parts();
    const Index value_step = are_last ? pooling.boxes : 1;
    const Fault bad_image = fault(plan_, roi::kBadImage);
    const Fault bad_corners = fault(plan_, roi::kBadCorners);
    return [=](const Run& run) {
      return Boxes<T>{run.data<T>(rois), run.data<T>(offsets), box_step, value_step,
                      bad_image,         bad_corners};
    };
  }

  Buffer trace(const Buffer& rectangles) {
    const auto boxes = bind_boxes(false);
    Buffer bins = array_of<TracedBin<T>>(plan_, grid_.all_bins());
    launch(plan_, blocks_for(grid_.all_bins()), [=, grid = grid_](const Run& run) {
      return TraceBins<T>{grid, boxes(run), run.data<TracedBin<T>>(bins),
                          run.data<Rectangle>(rectangles)};
    });
    return bins;
  }

  /// The optional output of that name, in a type and a layout that a kernel can write.
  Buffer second_output(std::string_view name, DType dtype, const Layout& layout) {
    return output(name) ? plan_.output(1, dtype, layout) : Buffer();
  }

  bool pools_by_planes() const {
    const roi::Pooling& pooling = grid_.pooling;
    // Each block looks through all boxes, which must not cost more than a full plane does.
    const Index scanned = pooling.images == 1 ? 0 : pooling.boxes;
    return grid_.class_channels == 1 && pooling.groups() > 1 && pooling.images > 0 &&
           pooling.down.groups == pooling.down.bins &&
           pooling.across.groups == pooling.across.bins &&
           std::max(pooling.pixels(), scanned) <= PoolPlanes<T>::kPixels;
  }

  void pool_planes() {
    const auto boxes = bind_boxes(true);
    const Buffer x = readable<T>(plan_, input("x"), Layout());
    const Buffer y = writable<T>(plan_, 0, boxes_last_);
    const Buffer count = second_output("count", stored_type<T>(output("count")), boxes_last_);
    launch(plan_, x.shape()[0] * x.shape()[1], [=, grid = grid_](const Run& run) {
      return PoolPlanes<T>{grid, boxes(run), reals<T>(run, x), reals<T>(run, y),
                           reals<T>(run, count)};
    });
  }

  void pool_bins() {
    const Buffer bins = trace({});
    const Buffer x = image();
    const Buffer y = writable<T>(plan_, 0, pooled_);
    const Buffer count = second_output("count", stored_type<T>(output("count")), pooled_);
    const Buffer argmax = second_output("argmax", DType::i32, pooled_);
    const Divisor float4s = ceil_div(grid_.class_channels, kFloat4Size);
    launch(plan_, blocks_for(grid_.all_bins() * float4s.value()),
           [=, grid = grid_](const Run& run) {
             return PoolBins<T>{grid,
                                float4s,
                                run.data<TracedBin<T>>(bins),
                                reals<T>(run, x),
                                reals<T>(run, y),
                                reals<T>(run, count),
                                run.data<std::int32_t>(argmax)};
           });
  }

  /// Returns a function that binds the index when the plan runs.
  auto index_boxes(const Buffer& bins, const Buffer& rectangles) {
    const roi::Pooling& pooling = grid_.pooling;
    const Index entries = checked_mul(pooling.boxes * pooling.classes, pooling.groups());
    const Buffer boxes = array_of<Rectangle>(plan_, entries);
    const Buffer images = array_of<std::int32_t>(plan_, pooling.boxes);
    const Buffer reaches = plan_.temporary(Spec({pooling.images, 2}, DType::i64));
    plan_.fill(0, reaches);
    const auto index = [=](const Run& run) {
      return BoxIndex{run.data<Rectangle>(rectangles), run.data<Rectangle>(boxes),
                      run.data<std::int32_t>(images), run.data<Index>(reaches)};
    };
    launch(plan_, blocks_for(entries), [=, grid = grid_](const Run& run) {
      return IndexBoxes<T>{grid, run.data<TracedBin<T>>(bins), index(run)};
    });
    return index;
  }

  void image_gradient(const Buffer& bins, const Buffer& rectangles, const Buffer& dy,
                      const Buffer& count) {
    const RoiGrid grid = grid_;
    const Buffer argmax = plan_.converted(input("argmax"), DType::i32, pooled_);
    if (argmax) {
      const Fault bad_argmax = fault(plan_, roi::kBadArgmax);
      launch(plan_, blocks_for_warps(grid.all_bins()), [=](const Run& run) {
        return BoundMaxima{grid, run.data<std::int32_t>(argmax), run.data<Rectangle>(rectangles),
                           bad_argmax};
      });
    }
    const auto pooled = [=, index = index_boxes(bins, rectangles)](const Run& run) {
      return PooledGradient<T>{grid,
                               run.data<TracedBin<T>>(bins),
                               index(run),
                               reals<T>(run, dy),
                               reals<T>(run, count),
                               run.data<std::int32_t>(argmax)};
    };
    // A pixel's warp has a float4 of channels for each lane. The bins of a group are too sparse for
    // it, and with less than half of its lanes it loses to the tiles anyway.
    const bool by_pixels =
        grid.pooling.groups() == 1 && grid.class_channels >= kLanes * kFloat4Size / 2;
    const Buffer target = by_groups(unblocked_output<T>(plan_, 0));
    const Buffer dx =
        plan_.staging_buffer(target, stored_type<T>(target), by_pixels ? grouped_ : Layout());
    by_pixels ? gather_pixels(pooled, dx) : gather_tiles(pooled, dx);
    plan_.copy(dx, target);
  }

  void gather_pixels(const auto& pooled, const Buffer& dx) {
    const Divisor chunks = ceil_div(grid_.class_channels, GatherPixelGradients<T>::kChannels);
    const Divisor width = grid_.pooling.across.size;
    const Divisor height = grid_.pooling.down.size;
    const Index warps = dx.count() / grid_.class_channels * chunks.value();
    launch(plan_, blocks_for_warps(warps), [=](const Run& run) {
      return GatherPixelGradients<T>{pooled(run), chunks, width, height, reals<T>(run, dx)};
    });
  }

  /// Tiles are whole rows where those fit, so that their stores are contiguous.
  void gather_tiles(const auto& pooled, const Buffer& dx) {
    const roi::Pooling& pooling = grid_.pooling;
    const Index pixels = GatherTileGradients<T>::kSums / float4_count(0, grid_.class_channels);
    const Divisor columns = even_part(pooling.across.size, pixels);
    const auto rows = static_cast<int>(even_part(pooling.down.size, pixels / columns.value()));
    const Divisor float4s = ceil_div(grid_.class_channels, kFloat4Size);
    const Divisor across = ceil_div(pooling.across.size, columns.value());
    const Divisor down = ceil_div(pooling.down.size, rows);
    const Index planes = pooling.images * pooling.groups() * pooling.classes * float4s.value();
    launch(plan_, blocks_for_warps(planes * across.value() * down.value()), [=](const Run& run) {
      return GatherTileGradients<T>{pooled(run), float4s, columns,          rows,
                                    across,      down,    reals<T>(run, dx)};
    });
  }

  void offset_gradient(const Buffer& bins, const Buffer& dy, const Buffer& count) {
    const RoiGrid grid = grid_;
    const Buffer x = image();
    const Buffer terms = plan_.temporary(Spec({grid.all_bins(), 2}, dtype_of<T>()));
    const Buffer doffsets = writable<T>(plan_, 1, Layout());
    const int lane_bits = lane_bits_for(ceil_div(grid.class_channels, kFloat4Size));
    launch(plan_, blocks_for(grid.all_bins() << lane_bits), [=](const Run& run) {
      return BinOffsetGradients<T>{grid,
                                   lane_bits,
                                   run.data<TracedBin<T>>(bins),
                                   reals<T>(run, x),
                                   reals<T>(run, dy),
                                   reals<T>(run, count),
                                   run.data<T>(terms)};
    });
    launch(plan_, blocks_for(doffsets.count()), [=](const Run& run) {
      return SumOffsetGradients<T>{grid, run.data<T>(terms), reals<T>(run, doffsets)};
    });
  }

  Planner& plan_;
  RoiGrid grid_;
  Layout pooled_ = Layout::channels_last(4);
  Layout boxes_last_ = Layout::ordered({1, 2, 3, 0});
  Layout grouped_ = Layout::channels_last(5);
};

template <class T>
void plan_roi(Planner& plan) {
  RoiPlan<T> steps(plan);
  plan.signature().op->backward_of.empty() ? steps.forward() : steps.backward();
}

}  // namespace

std::vector<Entry> roi_entries() {
  return for_each_of(roi_operators(), {"gather", by_type(plan_roi<float>, plan_roi<double>)});
}

}  // namespace gradine::gpu
