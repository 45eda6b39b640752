#include "core/names.h"

namespace gradine {

std::string_view to_string(DType dtype) { return name_of(dtype); }
std::string_view to_string(Device device) { return name_of(device); }
std::string_view to_string(Precision precision) { return name_of(precision); }

}  // namespace gradine
