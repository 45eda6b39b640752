#include "check/guarded.h"

#include "core/device.h"
#include "core/element.h"
#include "core/geometry.h"
#include "core/memory.h"

namespace gradine::check {
namespace {

constexpr std::byte kPoison{0xff};
constexpr Index kGuardBytes = 512;

/// Calls `visit(bytes)` for each element, or for each lane that pads a block.
template <class Visit>
void for_each_slot(const Spec& spec, std::byte* origin, bool padding, const Visit& visit) {
  if (spec.count() == 0 || (padding && !is_blocked(spec))) return;
  const Index size = size_of(spec.dtype());
  for_each_index(padded_shape(spec), [&](const Dims& index) {
    if (std::ranges::equal(index, spec.shape(), std::less<>()) == padding) return;
    visit(std::span(origin + spec.offset(index) * size, size));
  });
}

void poison(std::span<std::byte> bytes) { std::ranges::fill(bytes, kPoison); }

bool is_all(std::span<const std::byte> bytes, std::byte value) {
  return std::ranges::count(bytes, value) == std::ssize(bytes);
}

}  // namespace

Guarded::Guarded(const Spec& spec, std::span<const double> values) : device_(spec.device()) {
  if (!spec) return;
  const Index size = size_of(spec.dtype());
  origin_ = kGuardBytes + size - lowest_offset(spec) * size;
  bytes_->assign(spec.size_bytes() + 2 * kGuardBytes + size, kPoison);
  std::byte* const origin = bytes_->data() + origin_;
  tensor_ = Tensor::wrap(static_cast<void*>(origin), on_device(spec, Device::cpu), bytes_);
  if (values.empty()) return;
  write_values(spec, values.data(), origin);
  for_each_slot(spec, origin, true, poison);
}

Tensor Guarded::lend(const Context& context, bool aligned) {
  if (device_ == Device::cpu) return tensor_;
  const Index shift = aligned ? round_up(origin_, kCacheLine) - origin_ : 0;
  const auto memory = allocate(shift + std::ssize(*bytes_), context, device_);
  lent_ = {memory, memory.get() + shift};
  gpu::upload(lent_.get(), bytes_->data(), std::ssize(*bytes_), context.stream);
  return Tensor::wrap(static_cast<void*>(lent_.get() + origin_), on_device(tensor_, device_),
                      lent_);
}

void Guarded::take_back(const Context& context) {
  if (lent_) gpu::download(bytes_->data(), lent_.get(), std::ssize(*bytes_), context.stream);
  lent_.reset();
}

std::string_view Guarded::damage() const {
  std::vector<std::byte> rest = *bytes_;
  bool padded_with_zeros = true;
  for_each_slot(tensor_, rest.data() + origin_, true, [&](std::span<std::byte> lane) {
    padded_with_zeros = padded_with_zeros && is_all(lane, std::byte{0});
    poison(lane);
  });
  for_each_slot(tensor_, rest.data() + origin_, false, poison);
  if (!is_all(rest, kPoison)) return "memory outside its elements was written";
  return padded_with_zeros ? "" : "the lanes that pad its blocks are not zero";
}

}  // namespace gradine::check
