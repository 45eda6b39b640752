// Both passes, on the ordered-scatter engine. A task takes a slab through blocks of queries.
#include "ops/sampling/cpu/plan.h"

#include "ops/sampling/cpu/slabs.h"
#include "runtime/reduction.h"

namespace gradine::sampling {
namespace {

/// What both passes work with.
template <class T>
struct Pass {
  Pass(Planner& plan, bool reads_image)
      : slabs(plan),
        tasks(slabs.tasks()),
        engine(Kernels<T>::get(plan.isa())),
        locator(plan, slabs.sizes(), tasks.most()) {
    if (!reads_image) return;
    image.emplace(plan, slabs.input(plan, kImage), slabs, slabs.sizes().pixels,
                  slabs.rereads_pixels(), tasks.most());
  }

  Index blocks() const { return ceil_div(slabs.sizes().queries, locator.block_queries()); }

  Block block(const Slab& slab, Index number) const {
    const Index first = number * locator.block_queries();
    return {slab.image,
            slab.head,
            {first, std::min(first + locator.block_queries(), slabs.sizes().queries)}};
  }

  Patch whole(const Slab& slab) const { return slab.patch({0, slabs.sizes().pixels}); }

  Slabs<T> slabs;
  SlabTasks tasks;
  Kernels<T> engine;
  Locator<T> locator;
  std::optional<Operand<T>> image;
};

template <class T>
class Forward {
 public:
  explicit Forward(Planner& plan)
      : pass_(plan, true),
        y_(plan, pass_.slabs.output(plan, 0), pass_.slabs, pass_.locator.block_queries(), false,
           pass_.tasks.most()) {}

  void operator()(const Run& run) const {
    pass_.tasks.for_each(run, [&](Index number, Band band, int worker) {
      const Slab slab = pass_.slabs[number];
      const Rows<const T> image = pass_.image->read(run, worker, pass_.whole(slab));
      const Range blocks = band.of(pass_.blocks());
      for (Index i = blocks.begin; i < blocks.end; ++i) {
        const Block block = pass_.block(slab, i);
        const Rows<T> y = y_.place(run, worker, slab.patch(block.queries));
        pass_.engine.gather(pass_.locator.locate(run, worker, block).quads, pass_.slabs.width(),
                            image, y);
        y_.write(run, slab.patch(block.queries), y.data);
      }
    });
  }

 private:
  Pass<T> pass_;
  Operand<T> y_;
};

/// The gradient of the points' coordinates or weights. Each of a head's slabs makes a term of it.
template <class T>
class PointGradient {
 public:
  PointGradient() = default;
  PointGradient(Planner& plan, Gradients output, Index slabs) : size_(plan.output(output).count()) {
    if (size_ == 0) return;
    if (slabs == 1) {
      terms_ = plan.output(output, dtype_of<T>());
      return;
    }
    total_ = plan.output(output);
    terms_ = plan.temporary(Spec(joined({slabs}, total_.shape()), dtype_of<T>()));
  }

  explicit operator bool() const { return size_ > 0; }

  T* term(const Run& run, const Slab& slab) const {
    return run.data<T>(terms_) + slab.number * size_;
  }

  void add_total(Planner& plan) const {
    if (total_) add_reduction<T>(plan, Reduction::sum, terms_, {0}, total_);
  }

 private:
  Index size_ = 0;
  Buffer terms_;
  Buffer total_;
};

template <class T>
class Backward {
 public:
  Backward(Planner& plan, bool differentiates)
      : pass_(plan, differentiates),
        differentiate_(
            PointKernels<T>::get(plan.isa()).differentiate[static_cast<int>(sizes().rule.mode)]),
        dy_(plan, pass_.slabs.input(plan, plan.signature().inputs.size() - 1), pass_.slabs,
            pass_.locator.block_queries(), false, pass_.tasks.most()),
        dimage_(plan, pass_.slabs.output(plan, kDimage), pass_.slabs, sizes().pixels, true,
                pass_.tasks.most()),
        sums_(plan, pass_.tasks, dimage_ ? sizes().pixels : 0, pass_.slabs.width()),
        dots_(plan.worker_scratch<Quad<T>>(pass_.locator.most_quads(), pass_.tasks.most())),
        gradients_(plan.worker_scratch<T>(3 * pass_.locator.most_points(), pass_.tasks.most())) {
    if (!differentiates) return;
    dcoordinates_ = {plan, kDcoordinates, pass_.slabs.per_head()};
    if (sizes().is_attention) dweights_ = {plan, kDweights, pass_.slabs.per_head()};
  }

  void add_steps(Planner& plan) const {
    plan.step([*this](const Run& run) {
      pass_.tasks.for_each(run, [&](Index slab, Band band, int worker) {
        run_task(run, worker, pass_.slabs[slab], band);
      });
    });
    dcoordinates_.add_total(plan);
    dweights_.add_total(plan);
  }

 private:
  const Sampling& sizes() const { return pass_.slabs.sizes(); }

  /// A band scatters all blocks to its own pixels, and differentiates its share of them.
  void run_task(const Run& run, int worker, const Slab& slab, Band band) const {
    const Range own = pass_.image ? band.of(pass_.blocks()) : Range();
    const Range pixels = dimage_ ? band.of(sizes().pixels) : Range();
    const Range blocks = pixels.size() > 0 ? Range{0, pass_.blocks()} : own;
    const Rows<const T> image =
        own.size() > 0 ? pass_.image->read(run, worker, pass_.whole(slab)) : Rows<const T>();
    const Rows<T> dimage = dimage_.place(run, worker, pass_.whole(slab));
    sums_.sum(run, worker, dimage.data, pixels, [&](const Sums<T>& sums) {
      for (Index i = blocks.begin; i < blocks.end; ++i) {
        const Block block = pass_.block(slab, i);
        const auto located = pass_.locator.locate(run, worker, block);
        const Rows<const T> dy = dy_.read(run, worker, slab.patch(block.queries));
        if (i >= own.begin && i < own.end)
          differentiate(run, worker, slab, block, located, image, dy);
        if (pixels.size() > 0) pass_.engine.scatter(located.quads, pass_.slabs.width(), dy, sums);
      }
    });
    dimage_.write(run, slab.patch(pixels), dimage[pixels.begin]);
  }

  void differentiate(const Run& run, int worker, const Slab& slab, const Block& block,
                     const typename Locator<T>::Located& located, Rows<const T> image,
                     Rows<const T> dy) const {
    Quad<T>* const dots = run.data(dots_, worker);
    T* const dcoordinates = run.data(gradients_, worker);
    T* const dweights = dcoordinates + 2 * located.points.count;
    pass_.engine.correlate(located.quads, pass_.slabs.width(), image, dy, dots);
    differentiate_(located.points, dots, dcoordinates, dweights);
    if (dcoordinates_) pass_.locator.unpack(block, 2, dcoordinates, dcoordinates_.term(run, slab));
    if (dweights_) pass_.locator.unpack(block, 1, dweights, dweights_.term(run, slab));
  }

  Pass<T> pass_;
  typename PointKernels<T>::Differentiate* differentiate_;
  Operand<T> dy_;
  Operand<T> dimage_;
  SlabSums<T> sums_;
  PointGradient<T> dcoordinates_;
  PointGradient<T> dweights_;
  WorkerBuffer<Quad<T>> dots_;
  /// Of a block's coordinates, then of its weights.
  WorkerBuffer<T> gradients_;
};

}  // namespace

template <class T>
void plan_forward(Planner& plan) {
  plan.step(Forward<T>(plan));
}

template <class T>
void plan_backward(Planner& plan) {
  const Sampling sizes(plan.signature());
  const bool wants_points = plan.output(kDcoordinates).count() > 0 ||
                            (sizes.is_attention && plan.output(kDweights).count() > 0);
  const bool is_flat = sizes.rule.mode == GridMode::nearest;
  Backward<T>(plan, wants_points && !is_flat).add_steps(plan);
  if (is_flat) plan.fill(0, plan.output(kDcoordinates));
}

template void plan_forward<float>(Planner&);
template void plan_forward<double>(Planner&);
template void plan_backward<float>(Planner&);
template void plan_backward<double>(Planner&);

}  // namespace gradine::sampling
