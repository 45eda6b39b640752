#include "cpu/gemm/packing.h"

namespace gradine::gemm {
namespace {

using enum Form::Order;

/// Below so many vectors of columns, too few tiles read each element of A to pay for packing it.
constexpr Index kVectorsWorthPackingA = 8;
/// Below so many rows, too few tiles read each element of B to pay for packing it.
constexpr Index kRowsWorthPackingB = 96;
/// Nor does it pay in rows of fewer panels, which the hardware still fetches ahead.
constexpr Index kPanelsWorthPackingB = 8;

/// True if a microkernel would be slow to take steps of so many bytes: each is to a page of its
/// own, or nearly so and to the same few cache sets.
bool is_far(Index bytes) {
  constexpr Index kPage = 4096;
  return bytes >= kPage || (bytes >= kPage / 2 && bytes % (kPage / 4) == 0);
}

/// Packs element by element.
template <class T>
void gather(const Operand& b, const Panels& to) {
  const auto* const from = static_cast<const T*>(b.data);
  for (Index first = 0; first < std::ssize(b.lines); first += to.width) {
    T* panel = static_cast<T*>(to.data) + first / to.width * to.stride;
    for (const Index k : b.depth) {
      for (Index j = first; j < first + to.width; ++j) {
        *panel++ = j < std::ssize(b.lines) ? from[k + b.lines[j]] : T{0};
      }
    }
  }
}

}  // namespace

Packer::Packer(Planner& plan, const Microkernel& kernel, const Side& a, const Side& b,
               const Dimension& depth, Index tasks)
    : kernel_(&kernel), copy_(&CopyKernels::get(plan.isa())), b_form_(b.form), period_(depth.each) {
  const Index element = size_of(kernel.operands);
  const Index step = kernel.kr * element;

  // In place, such an A takes a cache line at each step, and more of them than L1 keeps until the
  // next tile. In panels that are a line wide, it is one stream.
  if (a.form.order == along_lines) {
    const bool is_wide = b.lines.longest() >= kVectorsWorthPackingA * kernel.lanes;
    packs_a_ = kernel.kr > 1 || kernel.is_scaled() ||
               (a.form.pitch > 0 && (is_wide || is_far(a.form.pitch * element)));
    fetches_a_ = !packs_a_ && a.lines.blocks.longest() * element >= kCacheLine;
  }
  if (packs_a_) {
    a_width_ = kCacheLine / step;
    a_depth_ = nested(multiples(ceil_div(depth.longest(), kernel.kr), a_width_ * kernel.kr),
                      multiples(kernel.kr, 1));
    const Index panels = a.lines.each * ceil_div(a.lines.blocks.longest(), a_width_);
    a_panels_ = plan.worker_scratch<std::byte>(
        panels * panel_stride(a_width_, depth.longest()) * element, tasks);
    a_rows_ = plan.worker_scratch<Index>(a.lines.longest(), tasks);
    interleaved_depth_ = plan.worker_scratch<Index>(kernel.kr == 2 ? depth.longest() : 0, tasks);
  }

  packs_b_ = b.form.order != packed;
  if (b.form.order == along_lines && b.form.pitch > 0 && kernel.kr == 1 && !kernel.is_scaled() &&
      b.lines.total() % kernel.lanes == 0) {
    packs_b_ = a.lines.longest() >= kRowsWorthPackingB &&
               (b.form.pitch >= kPanelsWorthPackingB * kernel.nr || is_far(b.form.pitch * element));
  }
  if (packs_b_) {
    const Index panels = ceil_div(b.lines.longest(), kernel.nr);
    b_panels_ = plan.worker_scratch<std::byte>(
        panels * panel_stride(kernel.nr, depth.longest()) * element, tasks);
  }
  if (b.form.order == along_depth) {
    b_steps_ = multiples(depth.blocks.longest(), period_ * kernel.nr * step);
  }
}

/// An odd count of steps keeps the panels out of each other's cache sets while they are written.
Index Packer::panel_stride(Index width, Index depth) const {
  return (kernel_->steps(depth) | 1) * width * kernel_->kr;
}

void Packer::set_a(const Run& run, int worker, const Operand& a, Product& product) const {
  product.fetches_a = fetches_a_;
  if (!packs_a_) {
    product.a = a.data;
    product.a_rows = a.lines.data();
    product.a_depth = a.depth.data();
    return;
  }
  if (kernel_->kr == 2 && interleave(run, worker, a, product)) return;
  std::byte* const panels = run.data(a_panels_, worker);
  Index* const rows = run.data(a_rows_, worker);
  const Index element = size_of(kernel_->operands);
  const Index stride = panel_stride(a_width_, product.depth);
  Index panel = 0;
  for_each_run(a.lines, 1, [&](Index first, Index count) {
    kernel_->pack(static_cast<const std::byte*>(a.data) + a.lines[first] * element, a.depth, count,
                  {panels + panel * element, a_width_, stride});
    for (Index done = 0; done < count; done += a_width_, panel += stride) {
      for (Index i = 0; i < std::min(a_width_, count - done); ++i) {
        rows[first + done + i] = panel + i * kernel_->kr;
      }
    }
  });
  product.a = panels;
  product.a_rows = rows;
  product.a_depth = a_depth_.data();
  if (kernel_->is_scaled()) product.a_step = a_width_;
}

/// The rows of a convolution's A overlap in memory, and panels would hold an element once for each
/// tap. If the terms of all steps lie equally far apart, it is enough to pair up that memory.
bool Packer::interleave(const Run& run, int worker, const Operand& a, Product& product) const {
  if (product.depth % 2 != 0 || a.depth[1] <= a.depth[0]) return false;
  const std::array<Index, 2> terms{0, a.depth[1] - a.depth[0]};
  Index* const depth = run.data(interleaved_depth_, worker);
  Index last_step = 0;
  for (Index k = 0; k < product.depth; k += 2) {
    if (a.depth[k + 1] - a.depth[k] != terms[1]) return false;
    depth[k] = 2 * a.depth[k];
    last_step = std::max(last_step, a.depth[k]);
  }
  const Index span = std::ranges::max(a.lines) + last_step + 1;
  const Index width = round_up(span, kernel_->lanes);
  if (width >= product.rows * product.depth / 2) return false;

  std::byte* const pairs = run.data(a_panels_, worker);
  Index* const rows = run.data(a_rows_, worker);
  kernel_->pack(a.data, terms, span, {pairs, width, 0});
  std::ranges::transform(a.lines, rows, [](Index line) { return 2 * line; });
  product.a = pairs;
  product.a_rows = rows;
  product.a_depth = depth;
  return true;
}

void Packer::set_b(const Run& run, int worker, const Operand& b, Product& product) const {
  if (!packs_b_) {
    const bool is_packed = b_form_.order == packed;
    product.b = b.data;
    product.b_panel_stride = is_packed ? b.panel_stride : kernel_->nr;
    product.b_row_stride = is_packed ? 0 : b_form_.pitch;
    return;
  }
  const Panels panels{run.data(b_panels_, worker), kernel_->nr,
                      panel_stride(kernel_->nr, product.depth)};
  if (b_form_.order == along_lines) {
    kernel_->pack(b.data, b.depth, product.columns, panels);
  } else if (kernel_->is_scaled()) {
    kernel_->pack_transposed(static_cast<const float*>(b.data), b.lines, b.depth, panels);
  } else if (b_form_.order == along_depth) {
    transpose(b, panels);
  } else {
    (kernel_->operands == DType::f64 ? gather<double> : gather<float>)(b, panels);
  }
  product.b = panels.data;
  product.b_panel_stride = panels.stride;
}

/// A cell of the transposition is the KR terms of a step.
void Packer::transpose(const Operand& b, const Panels& to) const {
  const Index element = size_of(kernel_->operands);
  const Index lines = std::ssize(b.lines);
  for (Index first = 0; first < lines; first += to.width) {
    // Columns past the last repeat it, to make whole vectors.
    const Index columns = std::min(to.width, round_up(lines - first, kernel_->lanes));
    std::array<Index, kWidestPanel> starts;
    for (Index j = 0; j < columns; ++j)
      starts[j] = b.lines[std::min(first + j, lines - 1)] * element;
    auto* const panel = static_cast<std::byte*>(to.data) + first / to.width * to.stride * element;
    const auto copy = [&](Index k, Index terms) {
      copy_->transpose(
          {static_cast<const std::byte*>(b.data) + b.depth[k] * element, starts.data()},
          {panel + k * to.width * element, b_steps_.data()}, terms / kernel_->kr, columns,
          kernel_->kr * element);
    };
    if (period_ == 1) {
      for_each_run(b.depth, 1, copy);
    } else {
      for (Index k = 0; k < period_; ++k) copy(k, std::ssize(b.depth) / period_);
    }
  }
}

}  // namespace gradine::gemm
