#include "io/hub/repository.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "io/hub/http.h"
#include "io/json.h"
#include "platform/environment.h"

namespace gradine::io::hub {
namespace {

namespace fs = std::filesystem;
using platform::environment;

constexpr std::uint64_t kMostJsonBytes = 16 << 20;
constexpr std::uint64_t kMostFileBytes = std::uint64_t{16} << 30;

/// It is safe both in a URL and below a folder.
bool is_plain_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !name.empty() && name.size() < 200 && std::ranges::all_of(name, is_plain) &&
         name.front() != '/' && name.back() != '/' && name.find("..") == std::string_view::npos;
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_there(const Path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored);
}

/// Empty if the file cannot be read.
std::string first_word_of(const Path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// The variable's value as a folder, or else `usual`.
Path folder_in(const char* variable, const Path& usual) {
  const std::string given = platform::path_in_environment(variable).string();
  if (given.starts_with("~/")) return platform::home_folder() / given.substr(2);
  return given.empty() ? usual : Path(given);
}

bool is_offline() {
  std::string value(environment("HF_HUB_OFFLINE"));
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// Down to one subfolder, where exporters put their ONNX files.
std::vector<std::string> files_in(const Path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    if (is_there(entry->path())) files.push_back(entry->path().lexically_relative(folder).string());
  }
  return files;
}

class Folder final : public Repository {
 public:
  explicit Folder(Path folder) : folder_(std::move(folder)) {}

  std::optional<Path> find(const std::string& file) override {
    return is_there(folder_ / file) ? std::optional(folder_ / file) : std::nullopt;
  }
  std::vector<std::string> list() override { return at_hand(); }
  std::vector<std::string> at_hand() override { return files_in(folder_); }

 private:
  Path folder_;
};

/// Keeps its files where the hub's own clients do, so each finds what the other has fetched. All
/// come from one commit: the one that the cache has for the main branch, or else the hub's newest.
class Hub final : public Repository {
 public:
  Hub(std::string name, const ModelOptions& options)
      : name_(std::move(name)), on_download_(options.on_download) {
    const Path home = folder_in(
        "HF_HOME", folder_in("XDG_CACHE_HOME", platform::home_folder() / ".cache") / "huggingface");
    const std::size_t slash = name_.find('/');
    cache_ = folder_in("HF_HUB_CACHE", home / "hub") /
             fmt::format("models--{}--{}", name_.substr(0, slash), name_.substr(slash + 1));
    if (const std::string known = first_word_of(cache_ / "refs/main"); is_commit(known)) {
      commit_ = known;
    }
    token_ = environment("HF_TOKEN");
    if (token_.empty()) token_ = first_word_of(home / "token");
    if (const std::string_view given = environment("HF_ENDPOINT"); !given.empty()) {
      endpoint_ = given.substr(0, given.find_last_not_of('/') + 1);
    }
  }

  std::optional<Path> find(const std::string& file) override {
    if (is_there(snapshot() / file)) return snapshot() / file;
    if (is_there(absences() / file)) return {};
    if (!is_offline()) return download(file);
    if (at_hand().empty()) {
      fail(name_, "is no file or folder, nor in the hub's cache, and HF_HUB_OFFLINE is set");
    }
    return {};
  }

  std::vector<std::string> at_hand() override { return files_in(snapshot()); }

  std::vector<std::string> list() override {
    if (is_offline()) return at_hand();
    const std::string url = fmt::format("{}/api/models/{}", endpoint_, name_);
    std::string text;
    const Response response = http_get(url, token_, [&](const Response&, std::string_view part) {
      if (text.append(part).size() > kMostJsonBytes) fail(url, "its answer is too long");
    });
    if (response.status == 404) fail(name_, "is no file or folder, and no repository on the hub");
    require_success(url, response);
    std::vector<std::string> files;
    for (const nlohmann::json& entry : parse_json(text).value("siblings", nlohmann::json())) {
      std::string file = entry.at("rfilename");
      if (is_plain_name(file)) files.push_back(std::move(file));
    }
    return files;
  }

 private:
  Path snapshot() const { return cache_ / "snapshots" / commit_; }
  /// It has an empty file for each that the commit lacks.
  Path absences() const { return cache_ / ".no_exist" / commit_; }

  void require_success(const std::string& url, const Response& response) const {
    // The hub does not tell strangers whether a repository exists.
    if (response.status == 401 || response.status == 403) {
      fail(name_, "is no file or folder, and the hub has no such repository that {}",
           token_.empty() ? "is public; for a private or gated one, set HF_TOKEN"
                          : "your token may read");
    }
    if (response.status != 200) fail(url, "cannot be fetched: the status is {}", response.status);
  }

  static std::unique_ptr<AtomicWriter> writer_for(const Path& file) {
    std::error_code error;
    fs::create_directories(file.parent_path(), error);
    if (error) fail(file.parent_path(), "cannot be made: {}; set HF_HOME", error.message());
    return std::make_unique<AtomicWriter>(file);
  }

  void note_commit(const Response& response) {
    if (is_commit(commit_) || !is_commit(response.commit)) return;
    commit_ = response.commit;
    const auto writer = writer_for(cache_ / "refs/main");
    writer->write(std::as_bytes(std::span(commit_)));
    writer->commit();
  }

  std::optional<Path> download(const std::string& file) {
    const std::string url = fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, commit_, file);
    const std::uint64_t most = file.ends_with(".json") ? kMostJsonBytes : kMostFileBytes;
    std::unique_ptr<AtomicWriter> writer;
    Download progress{.file = file};
    const auto receive = [&](const Response& response, std::string_view part) {
      // Such a page, from a proxy or a hotel's network, would stay in the cache for good.
      if (response.content_type.starts_with("text/html"))
        fail(url, "is a web page, not a model's file");
      progress.bytes += part.size();
      progress.total = response.length;
      if (std::max(progress.bytes, progress.total) > most) {
        fail(url, "is larger than the limit of {} MiB", most >> 20);
      }
      if (!writer) {
        note_commit(response);
        writer = writer_for(snapshot() / file);
      }
      writer->write(std::as_bytes(std::span(part)));
      if (on_download_) on_download_(progress);
    };
    const Response response = http_get(url, token_, receive);
    if (response.status == 404) {
      note_commit(response);
      if (is_commit(commit_)) writer_for(absences() / file)->commit();
      return {};
    }
    require_success(url, response);
    if (!writer) fail(url, "is empty");
    writer->commit();
    progress.is_done = true;
    if (on_download_) on_download_(progress);
    return snapshot() / file;
  }

  std::string name_;
  std::function<void(const Download&)> on_download_;
  std::string endpoint_ = "https://huggingface.co";
  std::string token_;
  Path cache_;
  /// It stays the branch's name if the server tells of no commit.
  std::string commit_ = "main";
};

}  // namespace

nlohmann::json Repository::json(const std::string& file) {
  const std::optional<Path> path = find(file);
  if (!path) return nlohmann::json::object();
  Reader reader(*path, Reader::Gzip::never);
  if (reader.size() > kMostJsonBytes) {
    fail(*path, "is larger than the limit of {} MiB", kMostJsonBytes >> 20);
  }
  const std::vector<std::byte> bytes = reader.read(reader.size(), "its text");
  nlohmann::json value;
  try {
    value = parse_json({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  } catch (const nlohmann::json::exception& error) {
    fail(*path, "is no JSON: {}", excerpt(error.what(), 200));
  }
  if (!value.is_object()) fail(*path, "holds {}, expected an object", value.type_name());
  return value;
}

std::unique_ptr<Repository> open_folder(const Path& folder) {
  return std::make_unique<Folder>(folder);
}

std::unique_ptr<Repository> open_on_hub(const std::string& name, const ModelOptions& options) {
  return std::make_unique<Hub>(name, options);
}

}  // namespace gradine::io::hub

namespace gradine::io {

bool is_repository_name(std::string_view name) {
  return hub::is_plain_name(name) && std::ranges::count(name, '/') == 1 && name.front() != '.' &&
         !name.ends_with(".onnx") && !name.ends_with(".safetensors");
}

}  // namespace gradine::io
