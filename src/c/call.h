// The one path that every kernel call from C takes.
#pragma once

#include <functional>

#include "c/options.h"
#include "c/structs.h"

namespace gradine::c {

/// A `Problem` in the terms of C.
struct Call {
  std::string_view op;
  std::span<const gradine_tensor* const> inputs;
  std::span<gradine_tensor* const> outputs;
  gradine_mode mode = GRADINE_OVERWRITE;
};

/// Reading options can throw, so it is put off until the call is guarded.
using ReadOptions = std::function<std::any()>;

gradine_status run(const Call& call, const ReadOptions& options,
                   const gradine_context* context) noexcept;

using Inputs = std::initializer_list<const gradine_tensor*>;
using Outputs = std::initializer_list<gradine_tensor*>;

inline gradine_status run(std::string_view op, Inputs inputs, Outputs outputs, gradine_mode mode,
                          const gradine_context* context) {
  return run({op, inputs, outputs, mode}, {}, context);
}

/// `extra` goes to `to_options`.
template <class Options, class... Extra>
gradine_status run(std::string_view op, Inputs inputs, Outputs outputs, gradine_mode mode,
                   const Options* options, const gradine_context* context, Extra... extra) {
  const auto read = [&] { return to_options(read_struct(options, "options"), extra...); };
  // A std::function takes a reference wrapper without allocating.
  return run({op, inputs, outputs, mode}, ReadOptions(std::cref(read)), context);
}

}  // namespace gradine::c
