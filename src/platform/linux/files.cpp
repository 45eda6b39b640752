#include "platform/files.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace gradine::platform {

std::string own_obstacle_to_replacing(const Path& file, const Path& folder) {
  // STATX_ATTR_APPEND and STATX_ATTR_MOUNT_ROOT, which musl's headers lack.
  constexpr std::uint64_t kAppendOnly = 0x20;
  constexpr std::uint64_t kMountRoot = 0x2000;
  const auto attributes = [](const Path& path) -> std::uint64_t {
    struct statx status{};
    return statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 ? status.stx_attributes : 0;
  };
  const std::uint64_t own = attributes(file);
  if ((own & kMountRoot) != 0) {
    return "cannot replace it: it is a mount point; mount its folder instead";
  }
  if (((own | attributes(folder)) & kAppendOnly) != 0) {
    return "cannot replace it: it or its folder is append-only";
  }
  return {};
}

}  // namespace gradine::platform
