#include "check/guarded.h"

#include <cstring>

#include "core/device.h"
#include "core/element.h"
#include "core/fence.h"
#include "core/memory.h"
#include "core/offsets.h"

namespace gradine::check {
namespace {

constexpr unsigned char kPoison = 0xff;
constexpr Index kGuardBytes = 512;

/// Calls `visit(offset)` once for each lane that pads a block.
template <class Visit>
void for_each_padding_lane(const Spec& spec, const Visit& visit) {
  Dims end = padded_shape(spec);
  for (const Layout::Block& block : spec.layout().blocks()) {
    Dims begin = Dims::filled(spec.rank(), 0);
    begin[block.axis] = spec.shape()[block.axis];
    for_each_offset(spec, begin, end, visit);
    end[block.axis] = spec.shape()[block.axis];
  }
}

/// All bytes are the same if each equals the next.
bool is_all(const unsigned char* bytes, Index count, unsigned char value) {
  return bytes[0] == value && std::memcmp(bytes, bytes + 1, count - 1) == 0;
}

}  // namespace

Guarded::Guarded(const Spec& spec, std::span<const double> values) : device_(spec.device()) {
  if (!spec) return;
  const Index size = size_of(spec.dtype());
  origin_ = kGuardBytes + size - lowest_offset(spec) * size;
  bytes_->assign(spec.size_bytes() + 2 * kGuardBytes + size, kPoison);
  unsigned char* const origin = bytes_->data() + origin_;
  tensor_ = Tensor::wrap(static_cast<void*>(origin), on_device(spec, Device::cpu), bytes_);
  if (values.empty()) return;
  write_values(spec, values.data(), origin);
  for_each_padding_lane(spec,
                        [&](Index lane) { std::memset(origin + lane * size, kPoison, size); });
}

void Guarded::fence() const {
  if (!tensor_ || device_ != Device::cpu) return;
  fence_off(bytes_->data(), kGuardBytes + size_of(tensor_.dtype()));
  fence_off(bytes_->data() + bytes_->size() - kGuardBytes, kGuardBytes);
}

Tensor Guarded::lend(const Context& context, bool aligned) {
  if (device_ == Device::cpu) return tensor_;
  const Index shift = aligned ? round_up(origin_, kCacheLine) - origin_ : 0;
  const auto memory = allocate(shift + std::ssize(*bytes_), context, device_);
  lent_ = {memory, memory.get() + shift};
  gpu::upload(device_, lent_.get(), bytes_->data(), std::ssize(*bytes_), context.stream);
  return Tensor::wrap(static_cast<void*>(lent_.get() + origin_), on_device(tensor_, device_),
                      lent_);
}

void Guarded::take_back(const Context& context) {
  open_fence(bytes_->data(), bytes_->size());
  if (lent_)
    gpu::download(device_, bytes_->data(), lent_.get(), std::ssize(*bytes_), context.stream);
  lent_.reset();
}

bool Guarded::gaps_are_intact() const {
  if (!tensor_.layout().strides()) return true;
  const Index size = size_of(tensor_.dtype());
  Bytes rest = *bytes_;
  unsigned char* const origin = rest.data() + origin_;
  for_each_offset(tensor_, [&](Index at) { std::memset(origin + at * size, kPoison, size); });
  return is_all(rest.data(), std::ssize(rest), kPoison);
}

std::string_view Guarded::damage() const {
  if (!tensor_) return "";
  const Index size = size_of(tensor_.dtype());
  const Index front = kGuardBytes + size;
  if (!is_all(bytes_->data(), front, kPoison) ||
      !is_all(bytes_->data() + front + tensor_.size_bytes(), kGuardBytes, kPoison) ||
      !gaps_are_intact()) {
    return "memory outside its elements was written";
  }
  bool padded_with_zeros = true;
  for_each_padding_lane(tensor_, [&](Index lane) {
    padded_with_zeros &= is_all(bytes_->data() + origin_ + lane * size, size, 0);
  });
  return padded_with_zeros ? "" : "the lanes that pad its blocks are not zero";
}

}  // namespace gradine::check
