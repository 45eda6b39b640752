#include "ops/pool/cpu/planar.h"

#include "core/cache.h"
#include "cpu/engines/copy_kernels.h"

namespace gradine::pool {
namespace {

/// The most elements that one row of sources may be enlarged to.
constexpr Index kMostEnlarged = 4 * kMostColumns;

/// Cuts a gather into sheets and hands them to threads.
class Sheets {
 public:
  /// The spans of a sheet's rows lie on the stack.
  static constexpr Index kMostRows = 128;

  Sheets(StripAxes axes, const Slide& slide, const Spec& sources)
      : axes_(std::move(axes)), planes_(sources.shape()[0] * sources.shape()[1]) {
    const auto& [depth, height, width] = axes_;
    const Index layer = height.sources * width.sources;
    whole_ = {.slide = slide,
              .source_plane = depth.sources * layer,
              .target_plane = depth.targets * height.targets * width.targets,
              .steps = {depth.step * layer, height.step * width.sources},
              .pace = 2 * height.sources > 3 * height.targets && height.most > 1 ? 2 : 1};
    // A box takes about as long as a quarter of its elements take to come from memory.
    const Index cost = ceil_div(depth.most * height.most * width.most + 1, 4);
    columns_ = round_up(even_part(width.targets, kMostColumns), 2);
    rows_ = even_part(height.targets,
                      std::min(kMostRows, 2 * kTaskElements / kPlanesAtOnce / columns_));
    group_ = round_up(even_part(planes_, kTaskElements / (rows_ * columns_ * cost)), kPlanesAtOnce);
    grid_ = {ceil_div(planes_, group_), depth.targets, ceil_div(height.targets, rows_),
             ceil_div(width.targets, columns_)};
  }

  template <class Visit>
  void for_each(const Context& context, const Visit& visit) const {
    parallel_for(context, grid_.product(), [&](Index task, int) {
      std::array<Span, kMostRows> storage;
      visit(sheet(unravel(task, grid_), storage));
    });
  }

 private:
  Sheet sheet(const Dims& at, std::span<Span> storage) const {
    const auto& [depth, height, width] = axes_;
    Sheet result = whole_;
    result.first_plane = at[0] * group_;
    result.planes = std::min(group_, planes_ - result.first_plane);
    Index row = at[2] * rows_;
    result.first_row = (at[1] * height.targets + row) * width.targets;
    result.first_column = at[3] * columns_;
    result.columns = std::min(columns_, width.targets - result.first_column);
    result.depth = depth.span(at[1]);
    result.depth.first *= height.sources * width.sources;
    result.heights = storage = storage.first(std::min(rows_, height.targets - row));
    for (Span& span : storage) {
      span = height.span(row++);
      span.first *= width.sources;
    }
    return result;
  }

  StripAxes axes_;
  Index planes_;
  /// What all sheets share.
  Sheet whole_;
  /// The most planes, rows and columns in a sheet, and the sheets by plane, layer, row and column.
  Index group_;
  Index rows_;
  Index columns_;
  Shape grid_;
};

/// Sets `kPlanes` planes of `dx` that lie `apart` planes from one another, and fetches those that
/// follow them. Neighbouring windows often choose the same element, so within one plane each sum
/// would wait for the one before.
template <int kPlanes, class T, class P>
void scatter(const P* positions, const T* dy, Index count, T* dx, Index size, Index apart) {
  constexpr Index kPiece = 8;
  const auto each_plane = [](const auto& body) {
#pragma GCC unroll 4
    for (Index p = 0; p < kPlanes; ++p) body(p);
  };
  each_plane([&](Index p) { std::fill_n(dx + p * apart * size, size, 0); });
  StreamPrefetcher<T> ahead({size, size, kPlanes, apart * size}, ceil_div(count, kPiece));
  for (Index first = 0; first < count; first += kPiece) {
    ahead.next(dx);
    for (Index i = first; i < std::min(first + kPiece, count); ++i) {
      // A load may have to wait until the stores before it know their addresses.
      std::array<T*, kPlanes> targets;
      each_plane(
          [&](Index p) { targets[p] = dx + p * apart * size + positions[p * apart * count + i]; });
      each_plane([&](Index p) { *targets[p] += dy[p * apart * count + i]; });
    }
  }
}

}  // namespace

bool slides_along_rows(const Pooling& pooling, const Spec& x) {
  // Fewer outputs leave most lanes idle. Taps in the padding take time too.
  constexpr Index kFewestOutputs = 4;
  const Axis& width = pooling.axes.back();
  return x == Spec(x.shape(), x.dtype()) && x.count() > 0 && !width.adaptive && width.stride <= 2 &&
         width.out >= kFewestOutputs && width.pad_end >= 0 && width.reach() <= kLongestReach &&
         std::max({width.reach(), width.pad_begin, width.pad_end}) <= 2 * width.in;
}

bool tiles_in_pairs(const Pooling& pooling) {
  const auto tiles = [](const Axis& axis) {
    return !axis.adaptive && axis.stride == axis.kernel && axis.pad_begin == 0 &&
           axis.pad_end == 0 && axis.in == axis.out * axis.kernel;
  };
  const auto& [depth, height, width] = pooling.axes;
  return std::ranges::all_of(pooling.axes, tiles) && depth.kernel == 1 && width.kernel == 2 &&
         width.out <= kMostColumns && width.in * height.kernel <= kMostEnlarged;
}

Slide slide_of(const Axis& width, bool backward) {
  if (!backward) {
    return {.sources = width.in,
            .targets = width.out,
            .source_stride = width.stride,
            .step = width.dilation,
            .taps = {-width.pad_begin, width.kernel}};
  }
  // Only averages come here, which have no dilation.
  const auto begin = [&](Index input) {
    return ceil_div(input + width.pad_begin - width.kernel + 1, width.stride);
  };
  const auto end = [&](Index input) { return (input + width.pad_begin) / width.stride + 1; };
  return {.sources = width.out,
          .targets = width.in,
          .target_stride = width.stride,
          .taps = {begin(0), end(width.stride - 1) - begin(0)},
          .even_end = end(0) - begin(0),
          .odd_begin = begin(1) - begin(0)};
}

void add_planar_average(Planner& plan, const StripAxes& axes, const Slide& slide, bool divisors,
                        const Buffer& from, const Buffer& to) {
  const PlanarKernels& kernels = PlanarKernels::get(plan.isa());
  const auto kernel =
      slide.target_stride == 2 ? kernels.spread : kernels.average[slide.source_stride - 1];
  plan.step([=, sheets = Sheets(axes, slide, from), span = axes.back().span](const Run& run) {
    sheets.for_each(run.context(), [&](const Sheet& sheet) {
      constexpr Index kLine = kCacheLine / sizeof(float);
      std::array<float, kMostColumns + kLine> factors;
      for (Index i = 0; divisors && i < sheet.columns + kLine; ++i) {
        factors[i] = i < sheet.columns ? span(sheet.first_column + i).divisor : 1;
      }
      kernel(sheet, divisors ? factors.data() : nullptr, run.data<float>(from),
             run.data<float>(to));
    });
  });
}

void add_enlargement(Planner& plan, const Pooling& pooling, double divisor, const Buffer& dy,
                     const Buffer& dx) {
  const Index width = pooling.axes[2].out;
  const Index copies = pooling.axes[1].kernel;
  const Index written = 2 * width * copies;
  const Index rows = dy.count() / width;
  // Eight rows are whole cache lines. A line that two batches share would be read before it is
  // written.
  const Index most = std::min(kMostColumns / width, kMostEnlarged / written);
  const Index batch = most < 8 ? most : most / 8 * 8;
  const bool non_temporal = outgrows_cache(dy.size_bytes() + dx.size_bytes(), plan.threads());
  const auto enlarge = PlanarKernels::get(plan.isa()).enlarge;
  plan.step([=, stream = CopyKernels::get(plan.isa()).stream](const Run& run) {
    parallel_ranges(
        run.context(), ceil_div(rows, batch), batch * written, [&](Index begin, Index end) {
          // Rows are put together in L1, from where they can be streamed whatever their length.
          alignas(kCacheLine) std::array<float, kMostEnlarged + kCacheLine / sizeof(float)> staged;
          for (Index row = begin * batch; row < end * batch; row += batch) {
            const Index count = std::min(batch, rows - row);
            enlarge(run.data<float>(dy) + row * width, count, width, copies,
                    static_cast<float>(divisor), staged.data());
            const auto bytes = std::as_bytes(std::span(staged).first(count * written));
            auto* const to = reinterpret_cast<std::byte*>(run.data<float>(dx) + row * written);
            non_temporal ? stream(bytes.data(), to, std::ssize(bytes))
                         : void(std::ranges::copy(bytes, to));
          }
        });
  });
}

void add_planar_max(Planner& plan, const StripAxes& axes, const Slide& slide, const Buffer& x,
                    const Buffer& y, const Buffer& positions) {
  const PlanarKernels& kernels = PlanarKernels::get(plan.isa());
  const auto kernel =
      (positions ? kernels.max_with_positions : kernels.max)[slide.source_stride - 1];
  plan.step([=, sheets = Sheets(axes, slide, x)](const Run& run) {
    sheets.for_each(run.context(), [&](const Sheet& sheet) {
      kernel(sheet, run.data<float>(x), run.data<float>(y), run.data<std::int32_t>(positions));
    });
  });
}

template <class T>
void add_scatter(Planner& plan, const Buffer& positions, const Buffer& dy, const Buffer& dx) {
  const Index planes = dx.shape()[0] * dx.shape()[1];
  const Index in = part_of(dx.shape(), 2).product();
  const Index out = part_of(dy.shape(), 2).product();
  plan.step([=](const Run& run) {
    const auto* const chosen = run.data<Position<T>>(positions);
    const T* const from = run.data<T>(dy);
    T* const to = run.data<T>(dx);
    const Index apart = planes / kPlanesAtOnce;
    const Index rounds = apart + planes % kPlanesAtOnce;
    parallel_ranges(run.context(), rounds, kPlanesAtOnce * (in + out), [&](Index begin, Index end) {
      for (Index round = begin; round < end; ++round) {
        const Index p = round < apart ? round : planes - rounds + round;
        (round < apart ? scatter<kPlanesAtOnce, T, Position<T>>
                       : scatter<1, T, Position<T>>)(chosen + p * out, from + p * out, out,
                                                     to + p * in, in, apart);
      }
    });
  });
}

template void add_scatter<float>(Planner&, const Buffer&, const Buffer&, const Buffer&);
template void add_scatter<double>(Planner&, const Buffer&, const Buffer&, const Buffer&);

}  // namespace gradine::pool
