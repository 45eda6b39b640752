#include "ops/attention/cpu/plan.h"

#include "ops/attention/cpu/kernels.h"
#include "ops/attention/cpu/matrices.h"

namespace gradine::attention {
namespace {

using enum RightOperand::Form;

/// What both passes do: they cut the work, and make the weights of a block of queries.
template <class T>
struct Pass {
  /// A task's share of one head.
  struct Head {
    const Run& run;
    int worker;
    Dims index;
    /// Its blocks of queries, and the keys that those see.
    Index first_block;
    Index end_block;
    Index keys;
  };

  Pass(Planner& plan, const gemm::Microkernel& kernel)
      : sizes(plan.signature()),
        over_features(&kernel),
        over_tokens(plan.input(kMask) || sizes.is_causal ? &gemm::float_microkernel<T>(plan.isa())
                                                         : over_features),
        kernels(&Kernels<T>::get(plan.isa())),
        q(input(plan, plan.input(kQ), sizes.queries, sizes.key_size)),
        k(input(plan, plan.input(kK), sizes.keys, sizes.key_size)),
        v(input(plan, plan.input(kV), sizes.keys, sizes.value_size)),
        mask(input(plan, additive_mask(plan, dtype_of<T>()), sizes.queries, sizes.keys)),
        pitch(odd_lines<T>(sizes.keys)),
        blocks(sizes.queries, std::clamp(kBlockScores / pitch, kFewestQueries, kMostQueries),
               gemm::kTileRows),
        parts(std::clamp(
            std::min(kEnoughTasks / 2 / sizes.batch.product(), sizes.queries / kQueriesWorthAPart),
            Index{1}, blocks.count())),
        tasks(sizes.batch.product() * parts),
        score_rows(multiples(blocks.longest(), pitch)),
        score_columns(multiples(sizes.keys, 1)),
        weights(plan.worker_scratch<T>(checked_mul(blocks.longest(), pitch), tasks)),
        keys_transposed(of_keys(plan, k, by_columns)) {}

  Matrices input(Planner& plan, const Buffer& given, Index rows, Index columns) const {
    return Matrices::input(plan, given, sizes.stack(rows, columns), dtype_of<T>());
  }
  RightOperand of_keys(Planner& plan, const Matrices& matrices, RightOperand::Form form) const {
    return {plan,       form == by_columns ? *over_features : *over_tokens,
            matrices,   form,
            sizes.keys, sizes.queries / parts,
            tasks};
  }

  Index keys_seen(const Block& queries) const {
    return sizes.is_causal ? std::min(sizes.keys, queries.first + queries.count) : sizes.keys;
  }
  Index work_of_a_task() const {
    return sizes.queries / parts * sizes.keys * (sizes.key_size + sizes.value_size);
  }

  Head head_of(const Run& run, int worker, const Dims& index, Index part) const {
    const auto [first, end] = share_of(blocks.count(), part, parts);
    return {run, worker, index, first, end, keys_seen(blocks[end - 1])};
  }
  gemm::Product with_keys(const Head& head, const RightOperand& operand,
                          const Matrices& matrices) const {
    return operand.product(head.run, head.worker, matrices,
                           matrices.row<const T>(head.run, head.index, 0), head.keys);
  }

  /// C = rows·B, where B is a transposed operand and C is a block of scores.
  void score(const Head& head, const Block& queries, const Matrices& rows, gemm::Product product,
             T* scores) const {
    product.rows = queries.count;
    product.columns = round_up(keys_seen(queries), over_features->lanes);
    product.a = rows.row<const T>(head.run, head.index, queries.first);
    product.a_rows = rows.row_offsets().data();
    product.a_depth = rows.column_offsets().data();
    product.c = scores;
    product.c_rows = score_rows.data();
    over_features->multiply(product);
  }

  /// The block's rows of `result` = scores·B.
  void combine(const Head& head, const Block& queries, const T* scores, gemm::Product product,
               const Matrices& result) const {
    product.rows = queries.count;
    product.depth = keys_seen(queries);
    product.a = scores;
    product.a_rows = score_rows.data();
    product.a_depth = score_columns.data();
    product.c = result.row<T>(head.run, head.index, queries.first);
    product.c_rows = result.row_offsets().data();
    over_tokens->multiply(product);
    result.prefetch_after(head.run, head.index);
  }

  Scores extents_of(const Block& queries) const {
    return {queries.count, keys_seen(queries), pitch,
            sizes.is_causal ? queries.first + 1 : sizes.keys};
  }

  T* weights_of(const Head& head, const Block& queries, const gemm::Product& by_keys) const {
    T* const block = head.run.data(weights, head.worker);
    k.prefetch_after(head.run, head.index);
    score(head, queries, q, by_keys, block);
    q.prefetch_after(head.run, head.index);
    MaskRows<const T> terms{};
    if (mask) {
      terms = {mask.row<const T>(head.run, head.index, queries.first), mask.row_stride(),
               mask.column_stride()};
    }
    kernels->softmax(extents_of(queries), static_cast<T>(sizes.scale), terms, block);
    v.prefetch_after(head.run, head.index);
    return block;
  }

  /// A block's weights and their gradient share L2 with the keys and the values. Its queries are
  /// also the depth of the products that add to dk and dv, so they must not be too few.
  static constexpr Index kBlockScores = 48 << 10;
  static constexpr Index kFewestQueries = 48;
  static constexpr Index kMostQueries = 204;
  /// Each part of a head packs its keys again, and has partial sums of dk and dv.
  static constexpr Index kQueriesWorthAPart = 256;

  Sizes sizes;
  /// For sums over a token's features, and over tokens. Under a mask the second is never scaled,
  /// since a hidden token would then change how the others are rounded.
  const gemm::Microkernel* over_features;
  const gemm::Microkernel* over_tokens;
  const Kernels<T>* kernels;
  Matrices q;
  Matrices k;
  Matrices v;
  Matrices mask;
  /// Of a block's scores.
  Index pitch;
  Blocks blocks;
  /// Where the heads are few, each is cut into parts by its queries.
  Index parts;
  Index tasks;
  std::vector<Index> score_rows;
  std::vector<Index> score_columns;
  WorkerBuffer<T> weights;
  RightOperand keys_transposed;
};

template <class T>
struct Forward {
  Forward(Planner& plan, const gemm::Microkernel& kernel)
      : pass(plan, kernel),
        values(pass.of_keys(plan, pass.v, by_rows)),
        y(Matrices::output(plan, plan.output(0), 1, plan.output(0).shape(), dtype_of<T>())) {}

  void operator()(const Run& run) const {
    parallel_products(
        run.context(), pass.tasks, pass.work_of_a_task(), [&](Index begin, Index end, int worker) {
          for (Index task = begin; task < end; ++task) {
            attend(pass.head_of(run, worker, unravel(task / pass.parts, pass.sizes.batch),
                                task % pass.parts));
          }
        });
  }

  void attend(const typename Pass<T>::Head& head) const {
    const gemm::Product by_keys = pass.with_keys(head, pass.keys_transposed, pass.k);
    const gemm::Product by_values = pass.with_keys(head, values, pass.v);
    for (Index block = head.first_block; block < head.end_block; ++block) {
      const Block queries = pass.blocks[block];
      pass.combine(head, queries, pass.weights_of(head, queries, by_keys), by_values, y);
    }
  }

  Pass<T> pass;
  RightOperand values;
  Matrices y;
};

/// The heads that share an element of dmask are cut into shares. Each share is one task, and has a
/// partial sum.
template <class T>
struct Backward {
  Backward(Planner& plan, const gemm::Microkernel& kernel)
      : pass(plan, kernel),
        dy(pass.input(plan, plan.input(kDy), pass.sizes.queries, pass.sizes.value_size)),
        own(pass.sizes.batch),
        shared(Shape::filled(own.size(), 1)),
        dq(gradient(plan, kQ, 1, pass.q)),
        dk(gradient(plan, kK, pass.parts, pass.k)),
        dv(gradient(plan, kV, pass.parts, pass.v)),
        dweights(plan.worker_scratch<T>(pass.blocks.longest() * pass.pitch, pass.tasks)),
        values_transposed(pass.of_keys(plan, pass.v, by_columns)),
        keys(pass.of_keys(plan, pass.k, by_rows)),
        queries_of_block(of_block(plan, pass.q)),
        dy_of_block(of_block(plan, dy)),
        scores_transposed(plan, *pass.over_tokens,
                          {{pass.over_tokens->is_scaled() ? gemm::Form::Order::along_lines
                                                          : gemm::Form::Order::along_depth},
                           {Blocks(pass.sizes.keys)}},
                          {{gemm::Form::Order::packed}, {}}, {Blocks(pass.blocks.longest())},
                          pass.tasks) {
    if (const Buffer given = plan.output(kMask)) share_mask(plan, given);
    // The first blocks of a causal attention reach only some keys.
    if (!pass.sizes.is_causal) return;
    plan.fill(0, dk.data());
    plan.fill(0, dv.data());
  }

  static Matrices gradient(Planner& plan, Ports port, Index copies, const Matrices& input) {
    return Matrices::output(plan, plan.output(port), copies, part_of(input.data().shape(), 1),
                            dtype_of<T>());
  }
  RightOperand of_block(Planner& plan, const Matrices& matrices) const {
    return {plan,      *pass.over_tokens, matrices, by_rows, pass.blocks.longest(), pass.sizes.keys,
            pass.tasks};
  }

  void share_mask(Planner& plan, const Buffer& given) {
    const Shape shape = joined(Shape::filled(own.size() + 2 - given.rank(), 1), given.shape());
    for (int axis = 0; axis < own.size(); ++axis) {
      if (shape[axis] == 1) std::swap(own[axis], shared[axis]);
    }
    shares = std::clamp(kEnoughTasks / (own.product() * pass.parts), Index{1}, shared.product());
    // The parts of a head write rows of their own, unless the mask has only one.
    mask_parts = shape[own.size()] == 1 ? pass.parts : 1;
    dmask = Matrices::output(plan, given, shares * mask_parts, shape, dtype_of<T>());
    plan.fill(0, dmask.data());
  }

  void operator()(const Run& run) const {
    const Shape tasks{shares, own.product(), pass.parts};
    const Index work = 2 * pass.work_of_a_task() * (shared.product() / shares);
    parallel_products(run.context(), tasks.product(), work,
                      [&](Index begin, Index end, int worker) {
                        for (Index index = begin; index < end; ++index)
                          take(run, worker, unravel(index, tasks));
                      });
  }

  void take(const Run& run, int worker, const Dims& task) const {
    const Index part = task[2];
    const Dims first_head = unravel(task[1], own);
    const auto [first, end] = share_of(shared.product(), task[0], shares);
    for (Index i = first; i < end; ++i) {
      Dims index = unravel(i, shared);
      for (int axis = 0; axis < index.size(); ++axis) index[axis] += first_head[axis];
      differentiate(pass.head_of(run, worker, index, part), part,
                    task[0] * mask_parts + part % mask_parts);
    }
  }

  void differentiate(const typename Pass<T>::Head& head, Index part, Index mask_copy) const {
    const bool through_scores = dq || dk || dmask;
    const gemm::Product by_keys = pass.with_keys(head, pass.keys_transposed, pass.k);
    const gemm::Product by_values =
        through_scores ? pass.with_keys(head, values_transposed, pass.v) : gemm::Product();
    const gemm::Product to_queries = dq ? pass.with_keys(head, keys, pass.k) : gemm::Product();
    T* const gradient = head.run.data(dweights, head.worker);

    for (Index block = head.first_block; block < head.end_block; ++block) {
      const Block queries = pass.blocks[block];
      // result += scoresᵀ·rows
      const auto spread = [&](const T* scores, const RightOperand& operand, const Matrices& rows,
                              const Matrices& result) {
        gemm::Product product =
            operand.product(head.run, head.worker, rows,
                            rows.row<const T>(head.run, head.index, queries.first), queries.count);
        product.rows = pass.keys_seen(queries);
        scores_transposed.set_a(head.run, head.worker,
                                {scores, Offsets(pass.score_columns).first(product.rows),
                                 Offsets(pass.score_rows).first(queries.count)},
                                product);
        product.c = result.row<T>(head.run, head.index, 0, part);
        product.c_rows = result.row_offsets().data();
        product.accumulate = pass.sizes.is_causal || block > head.first_block;
        pass.over_tokens->multiply(product);
        result.prefetch_after(head.run, head.index);
      };

      const T* const weights = pass.weights_of(head, queries, by_keys);
      if (dv) spread(weights, dy_of_block, dy, dv);
      if (!through_scores) continue;
      pass.score(head, queries, dy, by_values, gradient);
      dy.prefetch_after(head.run, head.index);
      MaskRows<T> sums{};
      if (dmask) {
        sums = {dmask.row<T>(head.run, head.index, queries.first, mask_copy), dmask.row_stride(),
                dmask.column_stride()};
      }
      pass.kernels->softmax_backward(pass.extents_of(queries), static_cast<T>(pass.sizes.scale),
                                     weights, gradient, sums);
      if (dq) pass.combine(head, queries, gradient, to_queries, dq);
      if (dk) spread(gradient, queries_of_block, pass.q, dk);
    }
  }

  Pass<T> pass;
  Matrices dy;
  /// The batch's extents on the axes that dmask has, and on those that it shares. Each has 1 where
  /// the other has not.
  Shape own;
  Shape shared;
  Index shares = 1;
  Index mask_parts = 1;
  Matrices dq;
  Matrices dk;
  Matrices dv;
  Matrices dmask;
  WorkerBuffer<T> dweights;
  RightOperand values_transposed;
  RightOperand keys;
  RightOperand queries_of_block;
  RightOperand dy_of_block;
  /// A block of scores is in the cache, so only a scaled kernel needs it packed.
  gemm::Packer scores_transposed;
};

}  // namespace

template <class T>
void plan_forward(Planner& plan, const gemm::Microkernel& kernel) {
  const Forward<T> step(plan, kernel);
  plan.step(step);
  step.y.write_back(plan);
}

template <class T>
void plan_backward(Planner& plan, const gemm::Microkernel& kernel) {
  const Backward<T> step(plan, kernel);
  plan.step(step);
  for (const Matrices* gradient : {&step.dq, &step.dk, &step.dv, &step.dmask}) {
    gradient->write_back(plan);
  }
}

template void plan_forward<float>(Planner&, const gemm::Microkernel&);
template void plan_forward<double>(Planner&, const gemm::Microkernel&);
template void plan_backward<float>(Planner&, const gemm::Microkernel&);
template void plan_backward<double>(Planner&, const gemm::Microkernel&);

}  // namespace gradine::attention
