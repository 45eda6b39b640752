#include "compiler/arena.h"

#include <set>
#include <utility>

#include "core/memory.h"

namespace gradine::graph {
namespace {

/// Hands out offsets as a run will need them, each in the tightest gap.
class Gaps {
 public:
  Index take(Index bytes) {
    bytes = padded(bytes);
    const auto tightest = by_size_.lower_bound({bytes, 0});
    if (tightest == by_size_.end()) {
      const Index offset = std::exchange(top_, checked_add(top_, bytes));
      peak_ = std::max(peak_, top_);
      return offset;
    }
    const auto [size, offset] = *tightest;
    close(offset);
    if (size > bytes) open(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    Index end = offset + padded(bytes);
    if (by_offset_.contains(end)) end += close(end);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) offset -= close(before->first);
    }
    end == top_ ? void(top_ = offset) : open(offset, end - offset);
  }

  Index peak() const { return peak_; }

 private:
  /// An extra cache line keeps tensors of equal size from all beginning in the same cache set.
  static Index padded(Index bytes) {
    return checked_mul(ceil_div(bytes, kCacheLine) + 1, kCacheLine);
  }

  void open(Index offset, Index size) {
    by_offset_[offset] = size;
    by_size_.emplace(size, offset);
  }
  Index close(Index offset) {
    const Index size = by_offset_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<Index, Index> by_offset_;
  std::set<std::pair<Index, Index>> by_size_;
  Index top_ = 0;
  Index peak_ = 0;
};

/// The input that dies in this call and that its first output may overwrite, if there is one.
ValueId overwritten(const Ir& ir, const Uses& uses, int position) {
  const Call& call = ir.calls[position];
  for (const ValueId id : call.inputs) {
    const auto is_other_view = [&](ValueId other) {
      return other != kNoValue && ir.owner(other) == ir.owner(id) && ir.spec(other) != ir.spec(id);
    };
    if (call.op->traits.in_place && ir.is_in_arena(id) && uses.last(id) == position &&
        ir.spec(id) == ir.spec(call.outputs[0]) &&
        std::ranges::none_of(call.inputs, is_other_view)) {
      return ir.owner(id);
    }
  }
  return kNoValue;
}

}  // namespace

ArenaPlan::ArenaPlan(const Ir& ir, const std::vector<Scratch>& scratch,
                     const std::vector<bool>& is_outside)
    : value_offsets(ir.values.size()), scratch_offsets(ir.calls.size()) {
  const Uses uses(ir);
  std::map<Device, Gaps> gaps;
  std::vector<std::vector<ValueId>> dying(ir.calls.size() + 1);

  for (int position = 0; position < std::ssize(ir.calls); ++position) {
    const std::vector<ValueId>& outputs = ir.calls[position].outputs;
    const auto is_placed = [&](ValueId id) { return id != kNoValue && !is_outside[ir.owner(id)]; };
    const ValueId reused = is_placed(outputs[0]) ? overwritten(ir, uses, position) : kNoValue;
    std::erase(dying[position], reused);
    // Several outputs may be views of one value.
    std::set<ValueId> placed;
    for (const ValueId output : outputs) {
      if (!is_placed(output) || !placed.insert(ir.owner(output)).second) continue;
      const ValueId id = ir.owner(output);
      const Spec& spec = ir.spec(id);
      value_offsets[id] = id == outputs[0] && reused != kNoValue
                              ? value_offsets[reused]
                              : gaps[spec.device()].take(spec.size_bytes());
      dying[uses.last(id)].push_back(id);
    }
    const auto [size, device] = scratch[position];
    scratch_offsets[position] = gaps[device].take(size);
    gaps[device].give_back(scratch_offsets[position], size);
    for (const ValueId id : dying[position]) {
      gaps[ir.spec(id).device()].give_back(value_offsets[id], ir.spec(id).size_bytes());
    }
  }
  for (const auto& [device, used] : gaps) bytes[device] = used.peak();
}

void Arena::reserve(const ArenaPlan& plan, const Context& context) {
  for (const auto& [device, bytes] : plan.bytes) {
    Block& block = blocks_[device];
    if (block.bytes >= bytes) continue;
    block = {};  // The old block goes first, or both would count towards the peak.
    block = {allocate(bytes, context, device), bytes};
  }
}

bool Arena::holds(const Tensor& tensor) const {
  const auto block = blocks_.find(tensor.device());
  if (!tensor || block == blocks_.end()) return false;
  const auto& [memory, bytes] = block->second;
  const std::less<const void*> before;
  return !before(tensor.data(), memory.get()) && before(tensor.data(), memory.get() + bytes);
}

}  // namespace gradine::graph
