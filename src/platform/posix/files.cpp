#include "platform/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "platform/environment.h"
#include "platform/errors.h"

namespace gradine::platform {
namespace {

/// Repeats a call that a signal cuts short.
std::size_t transferred(const auto& call) {
  ssize_t count = call();
  while (count < 0 && errno == EINTR) count = call();
  return checked(count);
}

}  // namespace

File::File(int descriptor) : descriptor_(checked(descriptor)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open(const Path& path) { return File(::open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

File File::open_below(const Path& folder, const Path& names) {
#ifdef O_PATH
  constexpr int kToSearch = O_PATH;
#else
  constexpr int kToSearch = O_SEARCH;
#endif
  File file(::open(folder.c_str(), kToSearch | O_DIRECTORY | O_CLOEXEC));
  for (const Path& name : names) {
    file = File(
        openat(file.descriptor_, name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  }
  return file;
}

File File::create(const Path& path) {
  return File(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

File::Status File::status() const {
  struct stat status{};
  checked(fstat(descriptor_, &status));
  return {S_ISREG(status.st_mode),
          static_cast<std::uint64_t>(status.st_size),
          {status.st_dev, status.st_ino}};
}

void File::seek(std::uint64_t offset) const {
  checked(lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET));
}

std::size_t File::read(std::span<std::byte> bytes) const {
  return transferred([&] { return ::read(descriptor_, bytes.data(), bytes.size()); });
}

std::size_t File::write(std::span<const std::byte> bytes) const {
  return transferred([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
}

void File::sync() const { checked(fsync(descriptor_)); }

void sync_folder(const Path& folder) {
  try {
    File::open(folder).sync();
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::io_error) throw;
  }
}

std::string obstacle_to_replacing(const Path& file, const Path& folder) {
  struct stat own{};
  struct stat around{};
  if (stat(file.c_str(), &own) != 0 || stat(folder.c_str(), &around) != 0) return {};
  if (faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS) != 0) {
    return "cannot write it: " + std::generic_category().message(errno);
  }
  const uid_t user = geteuid();
  if ((around.st_mode & S_ISVTX) != 0 && user != 0 && user != own.st_uid && user != around.st_uid) {
    return "cannot replace it: it is another user's, in a sticky folder";
  }
  return own_obstacle_to_replacing(file, folder);
}

std::uint64_t file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

bool may_use_reserved_blocks() { return geteuid() == 0; }

Path path_in_environment(const char* variable) { return environment(variable); }
Path home_folder() { return environment("HOME"); }

}  // namespace gradine::platform
