// The tree of folders below a data set's root, with links followed.
#pragma once

#include <list>
#include <optional>
#include <set>

#include "io/images/notes.h"

namespace gradine::io {

/// A folder, which is listed when it is first asked about. If that fails, the root throws
/// `FileError`, and any other is empty.
class Directory {
 public:
  explicit Directory(Path path, const Directory* parent = nullptr);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  /// From the root, with no link resolved.
  const Path& path() const { return path_; }
  /// The last part of that, `normalized`.
  std::string name() const;
  /// Null for the root.
  const Directory* parent() const { return parent_; }

  /// The pictures directly in it.
  const std::vector<Path>& pictures() const { return contents().pictures; }
  /// Without what is hidden, and without links that close a cycle.
  const std::list<Directory>& subfolders() const { return contents().subfolders; }
  /// Those subfolders that have a picture at any depth.
  std::vector<const Directory*> branches() const;

  /// The pictures at any depth, sorted. A folder that several links lead to is read once, so the
  /// time is linear in what is on the disk. All else is noted.
  std::vector<Path> gather(Notes& notes) const;
  /// How many `gather` gives.
  std::size_t count() const;
  /// Notes the entries directly in it that are neither pictures nor subfolders.
  void note_others(Notes& notes) const;

 private:
  struct Contents {
    std::vector<Path> pictures;
    std::list<Directory> subfolders;
    std::vector<std::pair<Remark, Path>> others;
  };

  const Contents& contents() const;
  bool closes_cycle() const;
  void gather(std::vector<Path>& found, std::set<Path>& visited, Notes& notes) const;

  Path path_;
  /// With all links resolved.
  Path real_;
  const Directory* parent_;
  mutable std::optional<Contents> contents_;
  mutable std::optional<std::size_t> count_;
};

}  // namespace gradine::io
