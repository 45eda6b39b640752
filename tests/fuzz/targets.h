// What is fuzzed. `make fuzz` runs a target under libFuzzer, and the tests replay it.
#pragma once

#include <gradine/error.h>

#include <string>
#include <vector>

#include "support/files.h"

namespace test::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  std::string name;
  /// Returns whether the library took the input. Whatever it throws is a finding.
  bool (*run)(const std::string& input);
  /// Inputs that the library takes.
  Inputs (*seeds)();
  /// Further words for `Mutator`.
  std::string words{};
};

Target onnx_target();
Target operators_target();
Target problems_target();
Target pictures_target();
Target safetensors_target();
Target config_target();
Target idx_target();
Target layouts_target();
std::vector<Target> label_targets();

inline std::vector<Target> targets() {
  std::vector<Target> all = label_targets();
  all.insert(all.end(), {onnx_target(), operators_target(), problems_target(), pictures_target(),
                         safetensors_target(), idx_target(), layouts_target(), config_target()});
  return all;
}

/// Where the library has broken a promise without a sanitizer's noticing.
inline void promised(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("a promise is broken: " + what);
}

/// False if `work` throws one of the library's errors, whose message must then name `file`.
template <class Work>
bool accepts(const Work& work, const Path& file = {}) {
  try {
    work();
    return true;
  } catch (const gradine::Error& error) {
    const std::string message = error.what();
    promised(message.find(file.string()) != std::string::npos, "no file is named in: " + message);
    return false;
  }
}

/// The process's own.
inline const Folder& scratch_folder() {
  static const Folder folder;
  return folder;
}

/// The PNG file with its checksums mended.
std::string with_checksums(std::string png);

/// The parts between separators, without empty ones.
Inputs parts_of(std::string_view text, std::string_view separator);

}  // namespace test::fuzz
