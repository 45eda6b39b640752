#include "ops/conv/cpu/grouped/lines.h"

#include <numeric>

#include "ops/conv/cpu/grouped/kernels.h"

namespace gradine {

ChannelLines::ChannelLines(const Spec& w, Index line, Index lanes)
    : dtype_(w.dtype()),
      line_(line),
      outputs_(w.shape()[1]),
      inputs_(w.shape()[2]),
      input_bytes_(w.strides()[2] * size_of(w.dtype())),
      channels_(w.shape()[0] * outputs_),
      width_(std::max(channels_, line)),
      ring_(std::gcd(std::gcd(inputs_, outputs_), std::min(lanes, kLongestRing))) {
  for (Index first = 0; first < width_; first += line)
    starts_.push_back(std::min(first, width_ - line));
  for (Index group = 0; group < w.shape()[0]; ++group) {
    for (Index output = 0; output < outputs_; ++output) {
      filters_.push_back((group * w.strides()[0] + output * w.strides()[1]) * size_of(w.dtype()));
    }
  }
  // Lanes beyond the channels compute with the first filter, and their results are dropped.
  filters_.resize(width_);
}

Buffer ChannelLines::aligned(Planner& plan, const Buffer& x) const {
  if (ring_ == inputs_ && ring_ == outputs_) return readable(plan, x);
  Shape shape = x.shape();
  shape[1] = planes() * channels_;
  const Buffer result = with_slack(plan, shape);
  const Shape parts{x.count() / x.shape()[1], planes(), channels_ / outputs_, outputs_ / ring_,
                    ring_};
  plan.copy(x.view(parts, {x.shape()[1], ring_, inputs_, 0, 1}), result.view(Spec(parts, dtype_)));
  return result;
}

Buffer ChannelLines::readable(Planner& plan, const Buffer& data) const {
  if (!data || channels_ == width_) return data;
  const Buffer result = with_slack(plan, data.shape());
  plan.copy(data, result);
  return result;
}

Buffer ChannelLines::writable(Planner& plan, const Buffer& y) const {
  if (channels_ == width_) return y;
  Shape shape = y.shape();
  shape[1] = width_;
  const Buffer wide = plan.temporary(Spec(shape, dtype_, Layout::channels_last(y.rank())));
  return wide.view(y.shape(), wide.strides());
}

void ChannelLines::list_weights(Index line, Index rotation, Index plane, Index* offsets) const {
  const Index* const filters = &filters_[starts_[line]];
  for (Index lane = 0; lane < line_; ++lane) {
    const Index input = plane * ring_ + (lane & (ring_ - 1));
    offsets[lane] = filters[along_ring(lane, rotation + 1, ring_)] + input * input_bytes_;
  }
}

std::pair<Index, Index> ChannelLines::own_lanes(Index line) const {
  return {line * line_ - starts_[line], std::min(line_, channels_)};
}

Buffer ChannelLines::with_slack(Planner& plan, const Shape& shape) const {
  const Spec spec(shape, dtype_, shape.size() > 1 ? Layout::channels_last(shape.size()) : Layout());
  return plan.temporary(Spec({spec.count() + line_}, dtype_)).view(spec);
}

}  // namespace gradine
