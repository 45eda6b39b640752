#include "support/property.h"

#include <cstdlib>

namespace test {
namespace {

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoll(value) : otherwise;
}

}  // namespace

std::int64_t Draw::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % (high - low + 1));
}

gr::Dims Draw::dims(int count, std::int64_t low, std::int64_t high) {
  gr::Dims dims;
  while (dims.size() < count) dims.push_back(between(low, high));
  return dims;
}

gr::Dims Draw::permutation(int rank) {
  gr::Dims order;
  for (int axis = 0; axis < rank; ++axis) {
    order.push_back(axis);
    std::swap(order[axis], order[between(0, axis)]);
  }
  return order;
}

std::int64_t Draw::channels() { return between(1, one_of({4, 9, 20, 70})); }

gr::DType Draw::dtype() {
  using enum gr::DType;
  return one_of({f32, f32, f64, f16, bf16});
}

gr::Spec Draw::spec(const gr::Shape& shape, gr::DType dtype) {
  const int rank = shape.size();
  const std::int64_t kind = rank == 0 ? 0 : between(0, 5);
  if (kind == 0) return gr::Spec(shape, dtype);
  if (kind <= 2) return gr::Spec(shape, dtype, gr::Layout::channels_last(rank));

  const gr::Dims order = permutation(rank);
  if (kind == 3) return gr::Spec(shape, dtype, gr::Layout::ordered(order));
  if (kind == 4) {
    std::vector<gr::Layout::Block> blocks{{std::min(rank - 1, 1), one_of({3, 4, 8, 16})}};
    if (rank > 1 && one_in(3)) blocks.insert(blocks.begin() + between(0, 1), {0, one_of({2, 8})});
    return gr::Spec(shape, dtype, gr::Layout::ordered(order, blocks));
  }
  gr::Dims strides = shape;
  std::int64_t stride = between(1, 2);
  for (const std::int64_t axis : order) {
    strides[axis] = one_in(4) ? -stride : stride;
    stride = stride * std::max<std::int64_t>(shape[axis], 1) + between(0, 2);
  }
  return gr::Spec(shape, dtype, gr::Layout::strided(strides));
}

gr::Output Draw::output(const gr::Shape& shape, gr::DType dtype) {
  const gr::Spec drawn = spec(shape, dtype);
  return gr::is_floating(dtype) && one_in(4) ? gr::accumulate(drawn) : gr::Output(drawn);
}

gr::check::Case Draw::with_outputs(gr::Problem problem, gr::DType dtype) {
  const auto is_named = [](const gr::Spec& spec) { return bool(spec); };
  gr::Plan plan(problem);
  if (std::ranges::none_of(plan.outputs(), is_named)) {
    problem.outputs = {gr::make()};
    plan = gr::Plan(problem);
  }
  problem.outputs.clear();
  for (const gr::Spec& deduced : plan.outputs()) {
    const gr::DType own = gr::is_floating(deduced.dtype()) ? dtype : deduced.dtype();
    problem.outputs.push_back(deduced ? output(deduced.shape(), own) : gr::Output());
  }
  gr::check::Case result(std::move(problem));
  result.precision = one_of({gr::Precision::high, gr::Precision::normal});
  result.seed = between(0, 999);
  return result;
}

void for_all(int trials, const std::function<void(Draw&)>& property) {
  const std::int64_t first = setting("GRADINE_SEED", 0) << 32;
  const std::int64_t count = trials * setting("GRADINE_TRIALS", 1);
  for (std::int64_t trial = 0; trial < count && !testing::Test::HasFailure(); ++trial) {
    SCOPED_TRACE("trial " + std::to_string(trial));
    Draw draw(first + trial);
    property(draw);
  }
}

}  // namespace test
