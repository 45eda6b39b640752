// The files of a model: in a folder, or on Hugging Face's hub and in its local cache.
#pragma once

#include <gradine/io/hub.h>

#include <nlohmann/json.hpp>

#include "io/file.h"

namespace gradine::io::hub {

class Repository {
 public:
  virtual ~Repository() = default;

  /// Where the file of this relative name is now, or nothing if the repository has none.
  virtual std::optional<Path> find(const std::string& file) = 0;
  /// The relative names of its files. Those that `find` could not take are left out.
  virtual std::vector<std::string> list() = 0;
  /// Those that need no download.
  virtual std::vector<std::string> at_hand() = 0;

  /// The object in a JSON file, or an empty one if there is no such file.
  nlohmann::json json(const std::string& file);
};

std::unique_ptr<Repository> open_folder(const Path& folder);
/// `name` is OWNER/NAME. Nothing is fetched yet.
std::unique_ptr<Repository> open_on_hub(const std::string& name, const ModelOptions& options);

}  // namespace gradine::io::hub
