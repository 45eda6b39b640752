#include "core/element.h"

#include <cstring>

#include "core/geometry.h"

namespace gradine {

void read_values(const Spec& spec, const void* data, double* values) {
  with_type(spec.dtype(), [&]<class T>(T) {
    for_each_index(spec.shape(), [&](const Dims& index) {
      *values++ = to_double(static_cast<const T*>(data)[spec.offset(index)]);
    });
  });
}

void write_values(const Spec& spec, const double* values, void* data) {
  if (is_blocked(spec) && spec.count() > 0) std::memset(data, 0, spec.size_bytes());
  with_type(spec.dtype(), [&]<class T>(T) {
    for_each_index(spec.shape(), [&](const Dims& index) {
      static_cast<T*>(data)[spec.offset(index)] = from_double<T>(*values++);
    });
  });
}

}  // namespace gradine
