// Strings and vectors cross the C++ interface, and their layout depends on the standard library and
// its mode. Gradine defines only the function for the one that it was built with, so the linker
// refuses a program that would abort.
#pragma once

#include <gradine/api.h>

#include <cstddef>

#if defined(_LIBCPP_VERSION)
#define GRADINE_STANDARD_LIBRARY libcxx
#elif defined(_GLIBCXX_DEBUG) && _GLIBCXX_USE_CXX11_ABI
#define GRADINE_STANDARD_LIBRARY libstdcxx_in_debug_mode
#elif defined(_GLIBCXX_DEBUG)
#define GRADINE_STANDARD_LIBRARY libstdcxx_with_the_old_abi_in_debug_mode
#elif _GLIBCXX_USE_CXX11_ABI
#define GRADINE_STANDARD_LIBRARY libstdcxx
#else
#define GRADINE_STANDARD_LIBRARY libstdcxx_with_the_old_abi
#endif

namespace gradine::must_be_built_with_your_standard_library {

GRADINE_API bool GRADINE_STANDARD_LIBRARY() noexcept;
#ifndef GRADINE_WITHOUT_CORE  // A GPU's back end links no part of the core.
[[maybe_unused]] static const bool kIsSo = GRADINE_STANDARD_LIBRARY();
#endif

}  // namespace gradine::must_be_built_with_your_standard_library
