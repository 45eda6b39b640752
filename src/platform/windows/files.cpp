// Paths go to the system in UTF-16, so every name can be reached whatever the code page.
#include "platform/files.h"

#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "platform/errors.h"
#include "platform/windows/api.h"

namespace gradine::platform {
namespace {

constexpr int kPrivateBytes = _O_BINARY | _O_NOINHERIT;

/// The C library counts in 32 bits.
unsigned at_once(std::size_t bytes) { return std::min<std::size_t>(bytes, 1 << 30); }

bool has_attribute(const Path& path, DWORD attribute) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

}  // namespace

File::File(int descriptor) : descriptor_(checked(descriptor)) {}

File::~File() {
  if (descriptor_ >= 0) _close(descriptor_);
}

File File::open(const Path& path) { return File(_wopen(path.c_str(), _O_RDONLY | kPrivateBytes)); }

File File::open_below(const Path& folder, const Path& names) {
  Path path = folder;
  for (const Path& name : names) {
    if (has_attribute(path /= name, FILE_ATTRIBUTE_REPARSE_POINT)) {
      throw std::system_error(make_error_code(std::errc::too_many_symbolic_link_levels));
    }
  }
  return open(path);
}

File File::create(const Path& path) {
  return File(
      _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | kPrivateBytes, _S_IREAD | _S_IWRITE));
}

File::Status File::status() const {
  const auto handle = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor_));
  const auto joined = [](std::uint64_t high, std::uint64_t low) { return high << 32 | low; };
  BY_HANDLE_FILE_INFORMATION file{};
  const bool is_regular =
      GetFileType(handle) == FILE_TYPE_DISK && GetFileInformationByHandle(handle, &file) != 0;
  return {is_regular,
          joined(file.nFileSizeHigh, file.nFileSizeLow),
          {file.dwVolumeSerialNumber, joined(file.nFileIndexHigh, file.nFileIndexLow)}};
}

void File::seek(std::uint64_t offset) const { checked(_lseeki64(descriptor_, offset, SEEK_SET)); }

std::size_t File::read(std::span<std::byte> bytes) const {
  return checked(_read(descriptor_, bytes.data(), at_once(bytes.size())));
}

std::size_t File::write(std::span<const std::byte> bytes) const {
  return checked(_write(descriptor_, bytes.data(), at_once(bytes.size())));
}

void File::sync() const { checked(_commit(descriptor_)); }

// NTFS journals a rename.
void sync_folder(const Path& /*folder*/) {}

std::string obstacle_to_replacing(const Path& file, const Path& /*folder*/) {
  return has_attribute(file, FILE_ATTRIBUTE_READONLY) ? "cannot write it: it is read-only" : "";
}

std::uint64_t file_size_limit() { return UINT64_MAX; }
bool may_use_reserved_blocks() { return false; }

Path path_in_environment(const char* variable) {
  const wchar_t* const value = _wgetenv(Path(variable).c_str());
  return value != nullptr ? value : L"";
}

Path home_folder() { return path_in_environment("USERPROFILE"); }

}  // namespace gradine::platform
