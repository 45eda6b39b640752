// Files for tests, in folders that remove themselves.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

namespace test {

using Path = std::filesystem::path;

class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const Path& path() const { return path_; }
  /// Returns the file's path.
  Path write(const std::string& name, const std::string& bytes) const;
  /// Sorted.
  std::vector<std::string> names() const;

  /// Writes IDX files of 8 x 8 pictures whose class, of 4, is the quadrant that is bright.
  void write_quadrants(int train = 64, int test = 20) const;

 private:
  Path path_;
};

/// A file of tests/data, and the `gradine` program. `GRADINE_BUNDLE` names a folder that has both.
inline Path data_file(const std::string& name) {
  const char* const bundle = std::getenv("GRADINE_BUNDLE");
  return (bundle != nullptr ? Path(bundle) / "data" : GRADINE_TEST_DATA) / name;
}
Path program();

std::string contents(const Path& file);
std::string gzipped(const std::string& bytes);
/// An IDX file's bytes. `type` 8 is unsigned bytes.
std::string idx(const std::vector<std::uint32_t>& shape, const std::string& data, char type = 8);

}  // namespace test
