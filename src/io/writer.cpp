// Replacing a file whole, and finding out early whether that will work.
#include <fcntl.h>
#include <gradine/io/files.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "io/file.h"

namespace gradine::io {
namespace {

/// Where a chain of links ends, whether or not a file is there. A circle ends on one of its links.
Path behind_links(Path file) {
  constexpr int kMostLinks = 40;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code no_link;
    const Path next = read_symlink(file, no_link);
    if (no_link) break;
    file = file.parent_path() / next;
  }
  return file;
}

Path containing_folder(const Path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

/// Why a new file cannot be renamed to `target`, which is no link. Empty if nothing shows.
std::string obstacle_to_replacing(const Path& target) {
  const auto inspect = [](const Path& path, struct statx& status) {
    return statx(AT_FDCWD, path.c_str(), 0, STATX_BASIC_STATS, &status) == 0;
  };
  struct statx file{};
  struct statx folder{};
  if (!inspect(target, file) || !inspect(containing_folder(target), folder)) return {};
  if (S_ISDIR(file.stx_mode)) return "is a folder, expected a file";
  if (faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) != 0) {
    return "cannot write it: " + system_message();
  }
  if ((file.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return "cannot replace it: it is a mount point; mount its folder instead";
  }
  if (((file.stx_attributes | folder.stx_attributes) & STATX_ATTR_APPEND) != 0) {
    return "cannot replace it: it or its folder is append-only";
  }
  const uid_t user = geteuid();
  if ((folder.stx_mode & S_ISVTX) != 0 && user != 0 && user != file.stx_uid &&
      user != folder.stx_uid) {
    return "cannot replace it: it is another user's, in a sticky folder";
  }
  return {};
}

/// "model.rescued.onnx" for "model.onnx", or if that is taken, "model.rescued-2.onnx" and so on.
Path rescue_name(const Path& target) {
  for (int number = 1;; ++number) {
    Path name = target.parent_path() / target.stem();
    name += number == 1 ? ".rescued" : fmt::format(".rescued-{}", number);
    name += target.extension();
    if (std::error_code ignored; !exists(symlink_status(name, ignored))) return name;
  }
}

/// Makes a rename in the folder outlast a crash. False, with `errno`, if the disk fails; a folder
/// that may not be read, or a file system that cannot sync one, is no failure.
bool sync_folder(const Path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return true;
  const bool synced = fsync(descriptor) == 0 || errno != EIO;
  close(descriptor);
  return synced;
}

}  // namespace

AtomicWriter::AtomicWriter(Path file) : file_(std::move(file)), target_(behind_links(file_)) {
  static std::atomic<unsigned> counter;
  // A folder may have taken a file's name since it was checked. Then the bytes are worth keeping.
  const Path name = target_.filename();
  const bool names_a_file = !name.empty() && name != "." && name != "..";
  if (std::error_code ignored; !names_a_file || !is_directory(file_, ignored)) {
    refuse_special(file_);
  }
  if (!names_a_file) fail(file_, "is not the name of a file");
  struct stat old{};
  if (stat(target_.c_str(), &old) != 0 && errno != ENOENT) fail_system(file_, "write it");
  const std::string action = target_ == file_
                                 ? "write in its folder"
                                 : fmt::format("write {}, to which it links", target_.string());
  do {
    temporary_ = target_.parent_path() / fmt::format(".gradine-{}-{}.part", getpid(), counter++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_system(file_, action);
  if (S_ISREG(old.st_mode)) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicWriter::~AtomicWriter() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicWriter::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_system(file_, "write it");
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
}

void AtomicWriter::commit() {
  if (fsync(descriptor_) != 0) fail_system(file_, "write it");
  const Path complete = std::exchange(temporary_, {});
  std::string obstacle = obstacle_to_replacing(target_);
  if (obstacle.empty() && rename(complete.c_str(), target_.c_str()) != 0) {
    obstacle = "cannot replace it: " + system_message();
  }
  if (obstacle.empty()) {
    if (!sync_folder(containing_folder(target_))) fail_system(file_, "sync its folder");
    return;
  }
  Path kept = rescue_name(target_);
  if (rename(complete.c_str(), kept.c_str()) != 0) kept = complete;
  sync_folder(containing_folder(kept));
  fail<Rescued>(file_, "{}; the new contents are kept in {}", obstacle, kept.string());
}

void require_writable(const Path& file) { require_writable(file, 1); }

void require_writable(const Path& file, std::uint64_t bytes) {
  const AtomicWriter trial(file);
  const Path target = behind_links(file);
  if (const std::string obstacle = obstacle_to_replacing(target); !obstacle.empty()) {
    fail(file, "{}", obstacle);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    fail(file, "cannot write it: it needs {} bytes, and the process may write files of {}", bytes,
         limit.rlim_cur);
  }
  // Some file systems tell no sizes, and some keep blocks that only root may use.
  std::error_code unknown;
  const std::filesystem::space_info disk = space(containing_folder(target), unknown);
  const std::uint64_t free = geteuid() == 0 ? disk.free : disk.available;
  if (unknown || disk.capacity == 0 || bytes <= free) return;
  if (free == 0) fail(file, "cannot write it: its disk is full");
  fail(file, "cannot write it: it needs {} bytes, and its disk has {} free", bytes, free);
}

void write_file(const Path& file, std::span<const std::byte> bytes) {
  AtomicWriter writer(file);
  writer.write(bytes);
  writer.commit();
}

bool same_file(const Path& a, const Path& b) {
  std::error_code missing;
  if (equivalent(a, b, missing)) return true;
  const Path first = behind_links(a);
  const Path second = behind_links(b);
  return first.filename() == second.filename() &&
         equivalent(containing_folder(first), containing_folder(second), missing);
}

}  // namespace gradine::io
