#pragma once

#include <gradine/io/images.h>

namespace gradine::cli {

/// A set of pictures, as 32 bits of each fingerprint. It never misses one of its own, and takes a
/// stranger for one with a chance of its size in four billion.
class Sketch {
 public:
  Sketch() = default;
  explicit Sketch(const std::vector<std::uint64_t>& fingerprints);
  explicit Sketch(const std::vector<io::SurveyedImage>& images);
  /// From what `text` gave. Throws `InvalidArgument` for anything else.
  static Sketch parse(std::string_view text);

  /// Eight hexadecimal digits for each picture, in rising order.
  std::string text() const;
  std::int64_t size() const { return std::ssize(hashes_); }
  bool contains(std::uint64_t fingerprint) const;
  /// The number of its pictures that the other has too.
  std::int64_t count_in(const Sketch& other) const;
  void add(const Sketch& other);

 private:
  void tidy();

  /// Sorted, and each once.
  std::vector<std::uint32_t> hashes_;
};

}  // namespace gradine::cli
