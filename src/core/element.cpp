#include "core/element.h"

#include <cstring>

#include "core/offsets.h"

namespace gradine {

void read_values(const Spec& spec, const void* data, double* values) {
  with_type(spec.dtype(), [&]<class T>(T) {
    const auto* const elements = static_cast<const T*>(data);
    for_each_offset(spec, [&](Index offset) { *values++ = to_double(elements[offset]); });
  });
}

void write_values(const Spec& spec, const double* values, void* data) {
  if (is_blocked(spec) && spec.count() > 0) std::memset(data, 0, spec.size_bytes());
  with_type(spec.dtype(), [&]<class T>(T) {
    auto* const elements = static_cast<T*>(data);
    for_each_offset(spec, [&](Index offset) { elements[offset] = from_double<T>(*values++); });
  });
}

}  // namespace gradine
