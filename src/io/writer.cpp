// Replacing a file whole, and finding out early whether that will work.
#include <gradine/io/files.h>

#include <random>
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
  if (std::error_code ignored; is_directory(target, ignored)) return "is a folder, expected a file";
  return platform::obstacle_to_replacing(target, containing_folder(target));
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

/// Gives the file a new name that outlasts a crash. Returns why it keeps its old one, if it does.
std::error_code rename_for_good(const Path& file, const Path& name) {
  std::error_code failure;
  rename(file, name, failure);
  if (!failure)
    attempt(name, "sync its folder", [&] { platform::sync_folder(containing_folder(name)); });
  return failure;
}

}  // namespace

AtomicWriter::AtomicWriter(Path file) : file_(std::move(file)), target_(behind_links(file_)) {
  // A folder may have taken a file's name since it was checked. Then the bytes are worth keeping.
  const Path name = target_.filename();
  const bool names_a_file = !name.empty() && name != "." && name != "..";
  if (std::error_code ignored; !names_a_file || !is_directory(file_, ignored)) {
    refuse_special(file_);
  }
  if (!names_a_file) fail(file_, "is not the name of a file");
  std::error_code failure;
  const std::filesystem::file_status old = status(target_, failure);
  if (failure && failure != std::errc::no_such_file_or_directory)
    fail(file_, "cannot write it: {}", failure.message());
  const std::string action = target_ == file_
                                 ? "write in its folder"
                                 : fmt::format("write {}, to which it links", target_.string());
  std::random_device random;
  const Path name_for_now =
      target_.parent_path() / fmt::format(".gradine-{:08x}{:08x}.part", random(), random());
  open_ = attempt(file_, action, [&] { return platform::File::create(name_for_now); });
  temporary_ = name_for_now;
  if (is_regular_file(old))
    permissions(temporary_, old.permissions() & std::filesystem::perms::all, failure);
}

AtomicWriter::~AtomicWriter() {
  open_ = {};
  if (std::error_code ignored; !temporary_.empty()) remove(temporary_, ignored);
}

void AtomicWriter::write(std::span<const std::byte> bytes) {
  attempt(file_, "write it", [&] {
    while (!bytes.empty()) bytes = bytes.subspan(open_.write(bytes));
  });
}

void AtomicWriter::commit() {
  attempt(file_, "write it", [&] { open_.sync(); });
  open_ = {};  // Windows renames no open file.
  const Path complete = std::exchange(temporary_, {});
  std::string obstacle = obstacle_to_replacing(target_);
  if (obstacle.empty()) {
    const std::error_code failure = rename_for_good(complete, target_);
    if (!failure) return;
    obstacle = "cannot replace it: " + failure.message();
  }
  Path kept = rescue_name(target_);
  if (rename_for_good(complete, kept)) kept = complete;
  fail<Rescued>(file_, "{}; the new contents are kept in {}", obstacle, kept.string());
}

void require_writable(const Path& file) { require_writable(file, 1); }

void require_writable(const Path& file, std::uint64_t bytes) {
  const AtomicWriter trial(file);
  const Path target = behind_links(file);
  if (const std::string obstacle = obstacle_to_replacing(target); !obstacle.empty()) {
    fail(file, "{}", obstacle);
  }
  if (const std::uint64_t limit = platform::file_size_limit(); bytes > limit) {
    fail(file, "cannot write it: it needs {} bytes, and the process may write files of {}", bytes,
         limit);
  }
  // Some file systems tell no sizes.
  std::error_code unknown;
  const std::filesystem::space_info disk = space(containing_folder(target), unknown);
  const std::uint64_t free = platform::may_use_reserved_blocks() ? disk.free : disk.available;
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
