#pragma once

#include <gradine/layers.h>

#include <string>

namespace gradine::tasks {

/// The size of the tensors' storage, as a double so that sums cannot overflow.
double bytes_of(const std::vector<Var>& vars);
double bytes_of(const nn::Layer& model);

/// Throws `OutOfMemory` if `processes` like this one, on one machine, may not have `bytes` each.
/// `what` would need them.
void require_memory(double bytes, const std::string& what, int processes = 1);

}  // namespace gradine::tasks
