#pragma once

#include <cstdint>
#include <type_traits>

namespace gradine {

/// Where in its plane a maximum lies, in a lane as wide as the values' `T`.
template <class T>
using Position = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

}  // namespace gradine
