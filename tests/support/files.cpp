#include "support/files.h"

#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace test {

Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "gradine-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

Folder::~Folder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

Path Folder::write(const std::string& name, const std::string& bytes) const {
  create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

std::vector<std::string> Folder::names() const {
  std::vector<std::string> all;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    all.push_back(entry.path().filename());
  }
  std::ranges::sort(all);
  return all;
}

void Folder::write_quadrants(int train, int test) const {
  std::uint32_t noise = 1;
  for (const auto& [name, count] :
       {std::pair<std::string, std::uint32_t>{"train", train}, {"t10k", test}}) {
    std::string images;
    std::string labels;
    for (std::uint32_t i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 4);
      for (std::uint32_t pixel = 0; pixel < 64; ++pixel) {
        noise = noise * 1664525 + 1013904223;
        const bool bright = pixel / 32 * 2 + pixel % 8 / 4 == i % 4;
        images += static_cast<char>((noise >> 25) + (bright ? 128 : 0));
      }
    }
    write(name + "-images-idx3-ubyte", idx({count, 8, 8}, images));
    write(name + "-labels-idx1-ubyte.gz", gzipped(idx({count}, labels)));
  }
}

Path program() {
  const char* const bundle = std::getenv("GRADINE_BUNDLE");
  return bundle != nullptr ? Path(bundle) / "bin/gradine" : GRADINE_PROGRAM;
}

std::string contents(const Path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string gzipped(const std::string& bytes) {
  const Folder folder;
  const Path file = folder.path() / "packed";
  gzFile stream = gzopen(file.c_str(), "wb");
  gzwrite(stream, bytes.data(), bytes.size());
  gzclose(stream);
  return contents(file);
}

std::string idx(const std::vector<std::uint32_t>& shape, const std::string& data, char type) {
  std::string bytes{0, 0, type, static_cast<char>(shape.size())};
  for (const std::uint32_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  }
  return bytes + data;
}

}  // namespace test
