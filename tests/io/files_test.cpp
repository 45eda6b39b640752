// Writing files: what is found early, and what is kept when it fails late.
#include <gradine/io/files.h>
#include <gradine/io/safetensors.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "support/files.h"
#include "support/testing.h"

namespace test {
namespace {

namespace fs = std::filesystem;

Result is_unwritable(const Path& file, std::string_view cause, std::uint64_t bytes = 1) {
  return fails<gr::FileError>([&] { gr::io::require_writable(file, bytes); },
                              {file.string(), cause});
}

/// Writing `file` fails, and the error names `kept`, which holds what was to be written.
Result is_rescued(const Path& file, const Path& kept) {
  const gr::io::Archive archive{.metadata = {{"name", kept.string()}}};
  Result failed = fails<gr::FileError>([&] { gr::io::write_safetensors(file, archive); },
                                       {file.string(), "kept in " + kept.string()});
  if (!failed) return failed;
  return Result(gr::io::read_safetensors(kept).metadata == archive.metadata);
}

/// Runs `check` in a child process, after `enter` has changed that process's user or mounts.
void check_in_child(const std::function<bool()>& enter, const std::function<void()>& check) {
  constexpr int kNotAllowed = 77;
  std::cout.flush();
  const pid_t child = fork();
  if (child == 0) {
    if (!enter()) _exit(kNotAllowed);
    check();
    std::cout.flush();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WEXITSTATUS(status) == kNotAllowed) GTEST_SKIP() << "this user may not set that up";
  EXPECT_EQ(status, 0);
}

/// From here on, no other process sees this one's mounts.
bool has_private_mounts() {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  return (std::ofstream("/proc/self/uid_map") << user << std::flush) &&
         (std::ofstream("/proc/self/gid_map") << group << std::flush);
}

TEST(Files, AreWrittenThroughLinksAndRefusedEarly) {
  const Folder folder;
  const Path link = folder.path() / "latest";
  fs::create_symlink("not-yet", link);
  gr::io::require_writable(link);
  EXPECT_EQ(folder.names().size(), 1U);
  gr::io::write_safetensors(link, {});
  EXPECT_TRUE(is_symlink(link));
  EXPECT_TRUE(is_regular_file(folder.path() / "not-yet"));

  fs::create_symlink("circle", folder.path() / "circle");
  fs::create_symlink("gone/model", folder.path() / "dangling");
  EXPECT_TRUE(is_unwritable(folder.path() / "circle", "cannot write it"));
  EXPECT_TRUE(is_unwritable(folder.path() / "dangling", "gone/model, to which it links"));
  EXPECT_TRUE(is_unwritable(folder.path() / std::string(300, 'n'), "cannot write it"));
  EXPECT_TRUE(is_unwritable(folder.path() / ".", "is a folder"));
  EXPECT_TRUE(is_unwritable(link, "needs 4611686018427387904 bytes", std::uint64_t{1} << 62));
}

TEST(Files, AreKeptUnderAnotherNameIfAFolderHasTakenTheirs) {
  const Folder folder;
  const Path file = folder.path() / "a.bin";
  fs::create_directory(file);
  EXPECT_TRUE(is_unwritable(file, "is a folder"));
  EXPECT_TRUE(is_rescued(file, folder.path() / "a.rescued.bin"));
  EXPECT_TRUE(is_rescued(file, folder.path() / "a.rescued-2.bin"));
  EXPECT_EQ(folder.names().size(), 3U);
}

TEST(Files, OfAnotherUserAreRefusedEarlyAndKeptLate) {
  const Folder folder;
  const Path sticky = folder.write("sticky", "old");
  const Path guarded = folder.write("guarded", "old");
  fs::permissions(sticky, fs::perms::all);
  fs::permissions(guarded, fs::perms::owner_all);
  fs::permissions(folder.path(), fs::perms::all | fs::perms::sticky_bit);
  fs::create_directory(folder.path() / "closed");
  fs::permissions(folder.path() / "closed", fs::perms::others_write, fs::perm_options::remove);
  constexpr uid_t kNobody = 65534;
  check_in_child([] { return geteuid() == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0; },
                 [&] {
                   EXPECT_TRUE(is_unwritable(sticky, "sticky folder"));
                   EXPECT_TRUE(is_unwritable(guarded, "Permission denied"));
                   EXPECT_TRUE(is_unwritable(folder.path() / "closed/new", "Permission denied"));
                   EXPECT_TRUE(is_rescued(sticky, folder.path() / "sticky.rescued"));
                   EXPECT_TRUE(is_rescued(guarded, folder.path() / "guarded.rescued"));
                   EXPECT_NO_THROW(gr::io::require_writable(folder.path() / "sticky.rescued"));
                 });
  EXPECT_EQ(contents(sticky) + contents(guarded), "oldold");
}

TEST(Files, OnMountsAreRefusedEarlyAndKeptLate) {
  const Folder folder;
  const Path host = folder.write("host", "old");
  const Path mounted = folder.write("mounted", "");
  const Path disk = folder.path() / "disk";
  fs::create_directory(disk);
  check_in_child(
      [&] {
        return has_private_mounts() &&
               mount(host.c_str(), mounted.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
               mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=64k") == 0;
      },
      [&] {
        EXPECT_TRUE(is_unwritable(mounted, "mount point"));
        EXPECT_TRUE(is_rescued(mounted, folder.path() / "mounted.rescued"));
        EXPECT_NO_THROW(gr::io::require_writable(disk / "new", 1 << 16));
        EXPECT_TRUE(is_unwritable(disk / "new", "has 65536 free", (1 << 16) + 1));
        folder.write("disk/filler", std::string(1 << 16, 'x'));
        EXPECT_TRUE(is_unwritable(disk / "new", "disk is full"));
        EXPECT_EQ(mount(nullptr, disk.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
        EXPECT_TRUE(is_unwritable(disk / "filler", "Read-only"));
      });
  EXPECT_EQ(contents(host), "old");
}

TEST(Files, AreTheSameThroughEveryKindOfLink) {
  const Folder folder;
  const Path& at = folder.path();
  folder.write("file", "bytes");
  folder.write("copy", "bytes");
  fs::create_directories(at / "sub/deep");
  fs::create_hard_link(at / "file", at / "hard");
  fs::create_symlink("../file", at / "sub/soft");
  fs::create_symlink("new", at / "dangling");
  fs::create_symlink("../dangling", at / "sub/chain");
  fs::create_directory_symlink("sub/deep", at / "shortcut");
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  for (const auto& [a, b] : Pairs{{"file", "hard"},
                                  {"hard", "sub/soft"},
                                  {"new", "./new"},
                                  {"new", "dangling"},
                                  {"sub/chain", "dangling"},
                                  {"shortcut/new", "sub/deep/new"},
                                  {"shortcut/../new", "sub/new"}}) {
    EXPECT_TRUE(gr::io::same_file(at / a, at / b) && gr::io::same_file(at / b, at / a)) << a << b;
  }
  for (const auto& [a, b] : Pairs{{"file", "copy"},
                                  {"new", "sub/new"},
                                  {"dangling", "file"},
                                  {"shortcut/../new", "new"}}) {
    EXPECT_FALSE(gr::io::same_file(at / a, at / b)) << a << b;
  }
  EXPECT_TRUE(gr::io::same_file("not-there", fs::current_path() / "not-there"));
}

}  // namespace
}  // namespace test
