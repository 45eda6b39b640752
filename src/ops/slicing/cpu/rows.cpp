#include "ops/slicing/rows.h"

#include <cstring>
#include <numeric>

#include "core/element.h"
#include "ops/slicing/cuts.h"

namespace gradine::slicing {
namespace {

/// Rows are cut into pieces of at most this many elements, whose sums stay in L1.
constexpr Index kPiece = 1024;

/// Calls `visit(outer, row, column, columns)` on the pieces of [outer, count, inner], where an
/// element costs `cost`.
template <class Visit>
void for_each_piece(const Run& run, const Rows& rows, Index count, Index cost, const Visit& visit) {
  const Index width = even_part(rows.inner, kPiece);
  const Shape pieces{rows.outer, count, ceil_div(rows.inner, width)};
  parallel_ranges(run.context(), pieces.product(), width * cost, [&](Index begin, Index end) {
    Dims at = unravel(begin, pieces);
    for (Index i = begin; i < end; ++i, advance(at, pieces)) {
      visit(at[0], at[1], at[2] * width, std::min(width, rows.inner - at[2] * width));
    }
  });
}

template <class T>
void copy_rows(const Run& run, const Rows& rows, const T* x, std::span<const Index> indices,
               T* picked) {
  const Index count = std::ssize(indices);
  for_each_piece(run, rows, count, 1, [&](Index outer, Index row, Index column, Index columns) {
    const T* const from = x + (outer * rows.extent + indices[row]) * rows.inner + column;
    T* const to = picked + (outer * count + row) * rows.inner + column;
    if (columns == 1) {
      *to = *from;
    } else {
      std::memcpy(to, from, columns * sizeof(T));
    }
  });
}

/// A counting sort. Row `r` was picked by `order[starts[r]]` up to `order[starts[r + 1]]`.
void sort_by_row(std::span<const Index> indices, std::span<Index> starts, Index* order) {
  std::ranges::fill(starts, 0);
  for (const Index row : indices) ++starts[row];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (Index i = std::ssize(indices) - 1; i >= 0; --i) order[--starts[indices[i]]] = i;
}

/// Calls `body(j)` in loops of a fixed length, which compilers turn into vector code at -O2.
template <class Body>
void for_columns(Index columns, const Body& body) {
  constexpr Index kRun = 16;
  Index first = 0;
  for (; first + kRun <= columns; first += kRun) {
    for (Index j = 0; j < kRun; ++j) body(first + j);
  }
  for (; first < columns; ++first) body(first);
}

template <class T>
void sum_rows(const Run& run, const Rows& rows, const T* picked, const Index* starts,
              const Index* order, T* sums) {
  const Index count = starts[rows.extent];
  const auto sum_piece = [&](Index outer, Index row, Index column, Index columns) {
    std::array<double, kPiece> totals;
    const std::span<const Index> picks(order + starts[row], order + starts[row + 1]);
    const auto source = [&](Index i) { return picked + (outer * count + i) * rows.inner + column; };
    T* const to = sums + (outer * rows.extent + row) * rows.inner + column;
    if (columns == 1) {
      const auto add = [&](double total, Index i) { return total + *source(i); };
      *to = static_cast<T>(std::accumulate(picks.begin(), picks.end(), 0.0, add));
    } else if (picks.size() == 1) {
      std::copy_n(source(picks[0]), columns, to);
    } else {
      std::fill_n(totals.begin(), columns, 0);
      for (const Index i : picks) {
        const T* const from = source(i);
        for_columns(columns, [&](Index j) { totals[j] += from[j]; });
      }
      for_columns(columns, [&](Index j) { to[j] = static_cast<T>(totals[j]); });
    }
  };
  for_each_piece(run, rows, rows.extent, 1 + count / std::max<Index>(rows.extent, 1), sum_piece);
}

void add_index_check(Planner& plan, const Buffer& indices, Index extent) {
  plan.step([=](const Run& run) {
    Index* const all = run.data<Index>(indices);
    for (Index i = 0; i < indices.count(); ++i) {
      all[i] = checked_index(all[i], extent, i, indices.shape());
    }
  });
}

void add_source_list(Planner& plan, const Stretches& stretches, const Buffer& sources) {
  plan.step([=](const Run& run) {
    Index* next = run.data<Index>(sources);
    for (const PadSegment& stretch : stretches) {
      for (Index i = 0; i < stretch.count; ++i) *next++ = stretch.first_source + i * stretch.step;
    }
  });
}

void add_row_copies(Planner& plan, const Rows& rows, const Buffer& x, const Buffer& indices,
                    const Buffer& picked) {
  plan.step([=](const Run& run) {
    const std::span<const Index> list(run.data<Index>(indices), indices.count());
    with_type(x.dtype(),
              [&]<class T>(T) { copy_rows(run, rows, run.data<T>(x), list, run.data<T>(picked)); });
  });
}

void add_row_sums(Planner& plan, const Rows& rows, const Buffer& picked, const Buffer& indices,
                  const Buffer& sums) {
  const Buffer starts = plan.temporary(Spec({rows.extent + 1}, DType::i64));
  const Buffer order = plan.temporary(indices);
  plan.step([=](const Run& run) {
    sort_by_row(std::span(run.data<const Index>(indices), indices.count()),
                std::span(run.data<Index>(starts), starts.count()), run.data<Index>(order));
    const auto sum = [&]<class T>(T) {
      sum_rows(run, rows, run.data<T>(picked), run.data<Index>(starts), run.data<Index>(order),
               run.data<T>(sums));
    };
    return sums.dtype() == DType::f64 ? sum(double{}) : sum(float{});
  });
}

}  // namespace

const RowSteps kCpuRowSteps{add_index_check, add_source_list, add_row_copies, add_row_sums};

}  // namespace gradine::slicing
