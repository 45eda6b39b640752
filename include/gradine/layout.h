#pragma once

#include <gradine/shape.h>

#include <optional>
#include <string_view>

namespace gradine {

/// How logical axes lie in memory: a tag such as "nhwc" or "nChw16c", or strides.
///
/// A tag lists the axes from the outermost to the innermost. Its letters are n, c, d, h, w for
/// data, g, o, i, d, h, w for weights, or a, b, c... for any rank. A capital letter stands for an
/// axis's outer blocks, and a trailing "16c" for its inner block. Up to two axes may be blocked.
class GRADINE_API Layout {
 public:
  /// An inner block: `size` consecutive indices of one logical axis.
  struct Block {
    int axis = 0;
    int size = 1;
    bool operator==(const Block&) const = default;
  };

  /// Row-major, at any rank.
  Layout() = default;
  /// These throw `InvalidArgument` for a tag that is not well formed.
  Layout(std::string_view tag);
  Layout(const char* tag) : Layout(std::string_view(tag)) {}
  Layout(const std::string& tag) : Layout(std::string_view(tag)) {}
  /// The same as `strided`.
  Layout(std::initializer_list<std::int64_t> strides) : Layout(strided(strides)) {}

  /// Strides in elements, one a logical axis. They may be zero or negative.
  static Layout strided(const Dims& strides);
  /// Dense, with the logical axes in this order from the outermost, and then these blocks.
  static Layout ordered(const Dims& order, std::span<const Block> blocks = {});
  /// "nwc", "nhwc" or "ndhwc" at ranks 3 to 5: axis 1 is innermost at any rank above 1.
  static Layout channels_last(int rank);

  /// The logical axes from the outermost in memory to the innermost. Empty for `Layout()`.
  const Dims& order() const { return order_; }
  /// The inner blocks, the innermost last.
  std::span<const Block> blocks() const { return std::span(blocks_).first(block_count_); }
  /// The strides, if the layout was given as strides.
  const std::optional<Dims>& strides() const { return strides_; }
  /// The same order and blocks without gaps. It fits any shape of its rank.
  Layout dense() const;

  /// The tag, the strides as in "@12,4,1", or nothing for `Layout()`.
  std::string to_string() const;

 private:
  Dims order_;
  std::array<Block, 2> blocks_{};
  std::size_t block_count_ = 0;
  std::optional<Dims> strides_;
  std::string_view letters_ = "abcdefgh";
};

}  // namespace gradine
