// What other tools store about a model's classes and its input.
#pragma once

#include <gradine/io/account.h>

namespace gradine::io::onnx {

using Metadata = std::map<std::string, std::string>;

/// Empty unless some key lists just this many.
std::vector<std::string> foreign_classes(const Metadata& metadata, std::int64_t count);
/// Height and width.
std::optional<Shape> foreign_size(const Metadata& metadata);
std::optional<Scaling> foreign_scaling(const Metadata& metadata);
bool takes_bgr(const Metadata& metadata);

/// Rewrites each of those keys that is there, in the form that it has, or drops it.
void update_foreign(const ModelAccount& account, Metadata& metadata);

}  // namespace gradine::io::onnx
