// The one path that every kernel call from C takes.
#pragma once

#include <functional>

#include "c/options.h"
#include "c/structs.h"

namespace gradine::c {

struct NamedOutput {
  std::string_view name;
  gradine_tensor* tensor;
};

/// A `Problem` in the terms of C.
struct Call {
  std::string_view op;
  std::initializer_list<const gradine_tensor*> inputs;
  std::initializer_list<NamedOutput> outputs;
  gradine_mode mode = GRADINE_OVERWRITE;
};

/// Reading options can throw, so it is put off until the call is guarded.
using ReadOptions = std::function<std::any()>;

gradine_status run(const Call& call, const ReadOptions& options,
                   const gradine_context* context) noexcept;

/// `extra` goes to `to_options`.
template <class Options, class... Extra>
gradine_status run(const Call& call, const Options* options, const gradine_context* context,
                   Extra... extra) {
  const auto read = [&] { return to_options(read_struct(options, "options"), extra...); };
  // A std::function takes a reference wrapper without allocating.
  return run(call, ReadOptions(std::cref(read)), context);
}

}  // namespace gradine::c
