// Reads the caller's structs, which may be of another version, and their members.
#pragma once

#include <gradine/context.h>
#include <gradine/shape.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "c/status.h"
#include "core/devices.h"

namespace gradine::c {

/// The size that a struct starts with. Throws if no version of any struct can have it.
GRADINE_API std::size_t stated_size(const void* given, std::string_view name);

/// Throws unless the struct holds only zeros beyond its first `known` bytes.
GRADINE_API void require_no_unknown_members(const void* given, std::size_t known,
                                            std::string_view name);

/// This version's form of the caller's struct. What the caller's lacks is zero, as is all of null.
template <class Struct>
Struct read_struct(const Struct* given, std::string_view name) {
  Struct whole{};
  if (given == nullptr) return whole;
  require_no_unknown_members(given, sizeof whole, name);
  std::memcpy(&whole, given, std::min(stated_size(given, name), sizeof whole));
  return whole;
}

/// Fills the caller's struct, however long it is, and keeps its size.
template <class Struct>
void write_struct(Struct whole, Struct* given, std::string_view name) {
  whole.size = stated_size(&pointee(given, name), name);
  std::memset(given, 0, whole.size);
  std::memcpy(given, &whole, std::min(whole.size, sizeof whole));
}

Dims to_dims(const gradine_ints& ints, std::string_view name);
gradine_ints to_ints(const Dims& dims);

/// The enumerator that a C constant stands for. `meanings` is in the order of the constants, so
/// that these stay as they are whatever becomes of the C++ enum.
template <class Enum, std::size_t kCount>
Enum to_enum(std::int64_t constant, const std::array<Enum, kCount>& meanings,
             std::string_view name) {
  require(constant >= 0 && constant < std::ssize(meanings), "{} is {}, expected 0 to {}", name,
          constant, kCount - 1);
  return meanings[constant];
}

template <class Enum, std::size_t kCount>
std::int64_t to_constant(Enum value, const std::array<Enum, kCount>& meanings) {
  return std::ranges::find(meanings, value) - meanings.begin();
}

/// The constants have the values of the enumerators.
inline constexpr auto kDevices = kAllDevices;

GRADINE_API Context to_context(const gradine_context* given);

}  // namespace gradine::c
