#include "platform/files.h"

namespace gradine::platform {

std::string own_obstacle_to_replacing(const Path& /*file*/, const Path& /*folder*/) { return {}; }

}  // namespace gradine::platform
