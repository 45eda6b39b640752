#include <gradine/layout.h>

#include <cstdlib>

#include "core/index.h"
#include "core/text.h"

namespace gradine {
namespace {

constexpr Index kMaxBlock = 1024;

/// The sets of letters that a tag may use, each in logical order.
constexpr std::array<std::string_view, 19> kAlphabets{
    "nc",     "ncw", "nchw", "ncdhw", "oi",   "oiw",   "oihw",   "oidhw",   "goiw",    "goihw",
    "goidhw", "a",   "ab",   "abc",   "abcd", "abcde", "abcdef", "abcdefg", "abcdefgh"};

bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
char to_small(char letter) { return is_capital(letter) ? static_cast<char>(letter + 32) : letter; }

std::string_view alphabet_of(std::string_view tag, std::string_view outer) {
  for (const std::string_view alphabet : kAlphabets) {
    if (std::ranges::is_permutation(outer, alphabet, {}, to_small, to_small)) return alphabet;
  }
  fail(
      "layout '{}': expected each axis once, from n, c, d, h, w (data), g, o, i, d, h, w "
      "(weights) or a, b, c... (any rank), as in 'nhwc' or 'nChw16c'",
      tag);
}

/// Reads "8i8o". Each block belongs to one capital letter of `outer`.
std::vector<Layout::Block> parse_blocks(std::string_view tag, std::string_view outer,
                                        std::string_view alphabet) {
  std::string unblocked;
  for (const char letter : outer) {
    if (is_capital(letter)) unblocked += to_small(letter);
  }
  require(unblocked.size() <= 2,
          "layout '{}': a capital letter marks a blocked axis, and at most two may be blocked; "
          "plain layouts are in small letters, as in 'nchw'",
          tag);

  std::vector<Layout::Block> blocks;
  for (std::string_view rest = tag.substr(outer.size()); !rest.empty();) {
    const std::size_t digits = rest.find_first_not_of("0123456789");
    require(digits >= 1 && digits <= 4 && unblocked.find(rest[digits]) != std::string::npos,
            "layout '{}': expected one block such as '16c' for each capital letter, got '{}'", tag,
            rest);
    std::erase(unblocked, rest[digits]);
    blocks.push_back({.axis = static_cast<int>(alphabet.find(rest[digits])),
                      .size = static_cast<int>(parse_integer(rest.substr(0, digits)))});
    rest.remove_prefix(digits + 1);
  }
  require(unblocked.empty(), "layout '{}': a capital letter needs its block, such as '16{}'", tag,
          unblocked.substr(0, 1));
  return blocks;
}

}  // namespace

Layout::Layout(std::string_view tag) {
  require(!std::ranges::equal(tag, std::string_view("nc4hw4"), {}, to_small),
          "layout '{}' has had two meanings: write 'nChw4c' (channel blocks inside the batch) or "
          "'Cnhw4c' (channel blocks outside the batch)",
          tag);
  const std::string_view outer = tag.substr(0, tag.find_first_of("0123456789"));
  const std::string_view alphabet = alphabet_of(tag, outer);
  Dims order;
  for (const char letter : outer) {
    order.push_back(static_cast<Index>(alphabet.find(to_small(letter))));
  }
  *this = ordered(order, parse_blocks(tag, outer, alphabet));
  letters_ = alphabet;
}

Layout Layout::strided(const Dims& strides) {
  for (const Index stride : strides) checked_mul(stride, -1);
  Layout layout;
  layout.strides_ = strides;
  layout.order_ = identity_order(strides.size());
  // A broadcast axis has no place in memory, so it keeps its logical one.
  for (int outer = 0; outer < strides.size(); ++outer) {
    for (int inner = outer + 1; inner < strides.size(); ++inner) {
      const Index a = layout.order_[outer];
      const Index b = layout.order_[inner];
      if (strides[a] != 0 && strides[b] != 0 &&
          std::pair(std::abs(strides[a]), b) < std::pair(std::abs(strides[b]), a)) {
        std::swap(layout.order_[outer], layout.order_[inner]);
      }
    }
  }
  return layout;
}

Layout Layout::ordered(const Dims& order, std::span<const Block> blocks) {
  require(is_permutation(order), "layout: the order {} does not name each axis once", order);
  Layout layout;
  layout.order_ = order;
  require(blocks.size() < 2 || (blocks.size() == 2 && blocks[0].axis != blocks[1].axis),
          "layout: at most two axes may be blocked, each once");
  for (const Block& block : blocks) {
    require(block.axis >= 0 && block.axis < order.size(),
            "layout: a block is on axis {}, but the rank is {}", block.axis, order.size());
    require(block.size >= 1 && block.size <= kMaxBlock,
            "layout: a block has {} elements, expected 1 to {}", block.size, kMaxBlock);
    if (block.size > 1) layout.blocks_[layout.block_count_++] = block;
  }
  return layout;
}

Layout Layout::channels_last(int rank) {
  Dims order = identity_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Layout layout = ordered(order);
  if (rank >= 2 && rank <= 5) layout.letters_ = kAlphabets[rank - 2];
  return layout;
}

Layout Layout::dense() const {
  Layout layout = *this;
  layout.strides_.reset();
  return layout;
}

std::string Layout::to_string() const {
  if (strides_ && !strides_->empty()) return "@" + join(*strides_, ",");
  std::string tag;
  for (const Index axis : order_) {
    const bool blocked = std::ranges::count(blocks(), axis, &Block::axis) > 0;
    tag += static_cast<char>(letters_[axis] - (blocked ? 32 : 0));
  }
  for (const Block& block : blocks()) tag += std::to_string(block.size) + letters_[block.axis];
  return tag;
}

}  // namespace gradine
