#pragma once

#include <gradine/var.h>

namespace gradine::tasks {

/// 48 bits that tell texts, or any bytes, apart.
inline std::int64_t digest(std::string_view bytes, std::int64_t earlier = 0) {
  // FNV-1a, whose result is the same in every build, as a checkpoint needs.
  std::uint64_t hash = 0xcbf29ce484222325 ^ earlier;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return static_cast<std::int64_t>((hash ^ hash >> 48) & 0xffff'ffff'ffff);
}

inline std::int64_t digest(const Var& weights, std::int64_t earlier) {
  const std::span<const float> values = weights.read<float>();
  return digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, earlier);
}

}  // namespace gradine::tasks
