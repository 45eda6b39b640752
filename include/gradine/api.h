#pragma once

/// Marks what the shared libraries export. Everything else is hidden. Operators' options have it
/// too: they cross in `std::any`, and libc++ compares types by the address of their records.
#if defined(GRADINE_STATIC) || (defined(_WIN32) && !defined(gradine_EXPORTS))
#define GRADINE_API
#elif defined(_WIN32)
#define GRADINE_API __declspec(dllexport)
#else
#define GRADINE_API __attribute__((visibility("default")))
#endif
