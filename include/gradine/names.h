// Types, devices and precisions, from the names that people type.
//
// Each function takes what `to_string` gives and the spellings of NumPy and PyTorch, in either
// case, and returns nothing for any other name.
#pragma once

#include <gradine/context.h>
#include <gradine/dtype.h>

#include <optional>
#include <span>

namespace gradine {

/// Also "fp16", "float16", "half", "bfloat16", "double", "int64" and their kin. Not "float" or
/// "int", whose sizes NumPy and PyTorch disagree on.
GRADINE_API std::optional<DType> dtype_named(std::string_view name);

/// Each enumerator, whether or not its back end is there.
GRADINE_API std::span<const Device> all_devices();

/// Also "gpu", "cuda:0" and "cpu:0". Throws `Unsupported` for a GPU of another number.
GRADINE_API std::optional<Device> device_named(std::string_view name);

/// Also any name of the types f16 and bf16, and for `normal`, of f32.
GRADINE_API std::optional<Precision> precision_named(std::string_view name);

}  // namespace gradine
