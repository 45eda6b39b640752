#include "runtime/planner.h"

#include <utility>

#include "core/device.h"
#include "core/geometry.h"
#include "runtime/placement.h"
#include "runtime/registry.h"

namespace gradine {
namespace {

/// Buffers lie where their plan runs, so their specs name no device and compare without one.
Spec placeless(const Spec& spec) { return on_device(spec, Device::cpu); }

}  // namespace

Buffer Buffer::view(const Spec& spec, Index offset) const {
  Buffer result = *this;
  static_cast<Spec&>(result) = placeless(spec);
  result.byte_offset_ += offset * size_of(dtype());
  return result;
}

Buffer Buffer::view(const Shape& shape, const Dims& strides, Index offset) const {
  return view(Spec(shape, dtype(), Layout::strided(strides)), offset);
}

Buffer Buffer::permuted(const Dims& order) const { return view(gradine::permuted(*this, order)); }

Buffer Buffer::transposed() const { return view(gradine::transposed(*this)); }

std::byte* Run::at(const Buffer& buffer, Index offset) const {
  if (buffer.count() == 0) return nullptr;
  const Index bytes = buffer.byte_offset_ + offset * size_of(buffer.dtype());
  if (buffer.home_ == Buffer::Home::scratch) return scratch_ + bytes;
  const Tensor& tensor = (buffer.home_ == Buffer::Home::input ? inputs_ : outputs_)[buffer.slot_];
  return static_cast<std::byte*>(const_cast<void*>(tensor.data())) + bytes;
}

Planner::Planner(const Signature& signature, Isa isa, int threads)
    : signature_(signature), device_(device_of(signature)), isa_(isa), threads_(threads) {}

const Engines& Planner::engines() const { return is_gpu(device_) ? kGpuEngines : kCpuEngines; }

Buffer Planner::input(std::size_t position) const {
  if (ports_) return ports_->inputs[position];
  return {placeless(signature_.inputs[position]), Buffer::Home::input, position};
}

Buffer Planner::output(std::size_t position) const {
  if (ports_) return ports_->outputs[position];
  Buffer buffer(placeless(signature_.outputs[position]), Buffer::Home::output, position);
  buffer.accumulates_ = signature_.accumulates[position];
  return buffer;
}

Buffer Planner::input(std::size_t position, DType dtype, const Layout& layout) {
  return converted(input(position), dtype, layout);
}

Buffer Planner::output(std::size_t position, DType dtype, const Layout& layout) {
  return write_backs_
      .emplace_back(staging_buffer(output(position), dtype, layout), output(position))
      .first;
}

Buffer Planner::converted(const Buffer& buffer, DType dtype, const Layout& layout) {
  Buffer result = staging_buffer(buffer, dtype, layout);
  copy(buffer, result);
  return result;
}

Buffer Planner::unblocked(const Buffer& buffer) {
  if (!is_blocked(buffer)) return buffer;
  return converted(buffer, buffer.dtype(), Layout::ordered(memory_order(buffer)));
}

Buffer Planner::staging_buffer(const Buffer& buffer, DType dtype, const Layout& layout) {
  if (!buffer) return {};
  const Spec wanted(buffer.shape(), dtype, layout);
  return buffer == wanted && !buffer.accumulates_ ? buffer.view(wanted) : temporary(wanted);
}

Buffer Planner::temporary(const Spec& spec) {
  Buffer buffer(placeless(spec), Buffer::Home::scratch, 0);
  buffer.byte_offset_ = reserve(spec.size_bytes()) - lowest_offset(spec) * size_of(spec.dtype());
  return buffer;
}

Step Planner::set_aside(const std::function<void()>& add_steps) {
  std::vector<Step> earlier = std::exchange(steps_, {});
  add_steps();
  return [steps = std::exchange(steps_, std::move(earlier))](const Run& run) {
    for (const Step& step : steps) step(run);
  };
}

void Planner::copy(const Buffer& from, const Buffer& to) {
  const bool same_place =
      from.home_ == to.home_ && from.slot_ == to.slot_ && from.byte_offset_ == to.byte_offset_;
  if (to.count() == 0 || (same_place && from == to)) return;
  engines().copy(*this, from, to);
}

void Planner::fill(double value, const Buffer& to) {
  if (to.count() == 0) return;
  const Buffer scalar = temporary(Spec({}, to.dtype()));
  engines().constant(*this, value, scalar);
  copy(scalar.view(to.shape(), Dims::filled(to.rank(), 0)), to);
}

Planner::Result Planner::finish() && {
  for (const auto& [from, to] : write_backs_) copy(from, to);
  return {std::move(steps_), peak_bytes_};
}

Index Planner::reserve(Index bytes) {
  const Index offset = scratch_bytes_;
  scratch_bytes_ = checked_add(offset, checked_mul(ceil_div(bytes, kCacheLine), kCacheLine));
  peak_bytes_ = std::max(peak_bytes_, scratch_bytes_);
  return offset;
}

}  // namespace gradine
