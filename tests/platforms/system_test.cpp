// What gradine::io asks of a system. On Linux, io's own tests cover it too.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "platform/encodings.h"
#include "platform/files.h"

namespace gradine::platform {
namespace {

using namespace std::string_literals;

class SystemFiles : public testing::Test {
 protected:
  SystemFiles() { create_directories(folder_ / u8"猫 é🐈"); }
  ~SystemFiles() override { remove_all(folder_); }

  Path write(const Path& names, std::string_view text) const {
    const File file = File::create(folder_ / names);
    EXPECT_EQ(file.write(std::as_bytes(std::span(text))), text.size());
    file.sync();
    return folder_ / names;
  }

  static std::string rest_of(const File& file) {
    std::array<char, 64> text{};
    return {text.data(), file.read(std::as_writable_bytes(std::span(text)))};
  }

  Path folder_ = std::filesystem::temp_directory_path() / std::to_string(std::random_device()());
};

TEST_F(SystemFiles, KeepTheirNamesAndBytes) {
  const std::string bytes = "a\r\n\n\x1a\0z"s;
  const Path path = write(u8"猫 é🐈/Ωж.bin", bytes);
  EXPECT_EQ(std::filesystem::directory_iterator(folder_ / u8"猫 é🐈")->path().filename().string(),
            "Ωж.bin");
  EXPECT_EQ(rest_of(File::open(path)), bytes);

  const File file = File::open_below(folder_, u8"猫 é🐈/Ωж.bin");
  EXPECT_TRUE(file.status().is_regular);
  EXPECT_EQ(file.status().size, bytes.size());
  EXPECT_EQ(file.status().identity, File::open(path).status().identity);
  EXPECT_NE(file.status().identity, File::open(write("other", "")).status().identity);
  file.seek(6);
  EXPECT_EQ(rest_of(file), "z");
  EXPECT_EQ(rest_of(file), "");
}

TEST_F(SystemFiles, AreReplacedByARenameAndNotByCreation) {
  const Path old = write(u8"é", "old");
  EXPECT_THROW(File::create(old), std::system_error);
  EXPECT_THROW(File::open(folder_ / "e"), std::system_error);
  EXPECT_EQ(obstacle_to_replacing(old, folder_), "");
  rename(write(u8"ж", "new"), old);
  sync_folder(folder_);
  EXPECT_EQ(rest_of(File::open(old)), "new");
}

TEST(SystemEncodings, BecomeUtf8) {
  EXPECT_EQ(to_utf8("\xe9\x80", Encoding::windows_1252), "é€");
  EXPECT_EQ(to_utf8("a\0\x3d\xd8\x08\xdc"s, Encoding::utf16_little_endian), "a🐈");
  EXPECT_EQ(to_utf8("\0a\xd8\x3d\xdc\x08"s, Encoding::utf16_big_endian), "a🐈");
  EXPECT_EQ(to_utf8("", Encoding::utf16_big_endian), "");
  EXPECT_EQ(to_utf8("\x3d\xd8"s, Encoding::utf16_little_endian), std::nullopt);
  EXPECT_EQ(to_utf8("a\0b"s, Encoding::utf16_little_endian), std::nullopt);
}

}  // namespace
}  // namespace gradine::platform
