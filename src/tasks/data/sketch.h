#pragma once

#include <gradine/io/labels.h>

#include <set>

namespace gradine::tasks {

/// A set of pictures, as 32 bits of each fingerprint. It has no false negatives, and the chance
/// of a false positive is its size in four billion.
class Sketch {
 public:
  Sketch() = default;
  explicit Sketch(const std::vector<io::LabelledPicture>& images);
  /// From what `text` gave. Throws `InvalidArgument` for anything else.
  static Sketch parse(std::string_view text);

  /// Eight hexadecimal digits for each picture, in rising order.
  std::string text() const;
  std::int64_t size() const { return std::ssize(hashes_); }
  bool contains(std::uint64_t fingerprint) const { return hashes_.contains(fingerprint); }
  /// The number of its pictures that the other has too.
  std::int64_t count_in(const Sketch& other) const;
  void add(std::uint64_t fingerprint) { hashes_.insert(fingerprint); }
  void add(const Sketch& other) { hashes_.insert(other.hashes_.begin(), other.hashes_.end()); }

 private:
  /// The low half of each fingerprint.
  std::set<std::uint32_t> hashes_;
};

}  // namespace gradine::tasks
