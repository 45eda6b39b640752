#include <gradine/shape.h>

#include "core/index.h"
#include "core/text.h"

namespace gradine {

Dims::Dims(std::initializer_list<Index> values) : Dims(std::span(values.begin(), values.size())) {}

Dims::Dims(std::span<const Index> values) {
  for (const Index value : values) push_back(value);
}

Dims Dims::filled(int size, Index value) {
  Dims dims;
  for (int axis = 0; axis < size; ++axis) dims.push_back(value);
  return dims;
}

void Dims::push_back(Index value) {
  require<Unsupported>(size_ < kMaxRank, "a tensor may have at most {} axes", kMaxRank);
  (*this)[size_++] = value;
}

Index Dims::product() const {
  Index product = 1;
  for (const Index value : *this) product = checked_mul(product, value);
  return product;
}

std::string to_string(const Dims& dims) { return text("[{}]", join(dims, ", ")); }

}  // namespace gradine
