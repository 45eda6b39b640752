// The one path that every kernel call from C takes.
#pragma once

#include <gradine/schema.h>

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

const Schema& named_schema(const char* op);
/// Options from the words of a problem string, or from null.
std::any read_words(const Schema& schema, const char* options);
/// Throws if the operator has fewer outputs than the count or the mode says.
void check_outputs(std::size_t count, gradine_mode mode, const Schema& schema);

/// Plans and runs a call whose options have been read.
void execute(const Call& call, std::any options, const gradine_context* context);

/// Does `step`, and has its complaints start with the operator's name as a plan's do.
template <class Step>
void in_name_of(std::string_view op, const Step& step) {
  try {
    step();
  } catch (const InvalidArgument& error) {
    fail("{}: {}", op, error.what());
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: {}", op, error.what());
  }
}

using Inputs = std::initializer_list<const gradine_tensor*>;
using Outputs = std::initializer_list<gradine_tensor*>;

inline gradine_status run(std::string_view op, Inputs inputs, Outputs outputs, gradine_mode mode,
                          const gradine_context* context) {
  return guarded([&] { execute({op, inputs, outputs, mode}, {}, context); });
}

/// `extra` goes to `to_options`.
template <class Options, class... Extra>
gradine_status run(std::string_view op, Inputs inputs, Outputs outputs, gradine_mode mode,
                   const Options* options, const gradine_context* context, Extra... extra) {
  return guarded([&] {
    std::any values;
    in_name_of(op, [&] { values = to_options(read_struct(options, "options"), extra...); });
    execute({op, inputs, outputs, mode}, std::move(values), context);
  });
}

}  // namespace gradine::c
