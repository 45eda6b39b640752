// Field numbers are those of onnx.proto.
#include "fuzz/sketch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "fuzz/targets.h"

namespace test::fuzz {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

template <class T>
std::string bytes_of(T value) {
  return {std::bit_cast<std::array<char, sizeof(T)>>(value).data(), sizeof(T)};
}

std::string field(int number, std::int64_t value) { return varint(number << 3) + varint(value); }
using fuzz::field;

std::int64_t integer(const std::string& word) { return std::strtoll(word.c_str(), nullptr, 10); }
float real(const std::string& word) { return std::strtof(word.c_str(), nullptr); }

/// What follows the first `sign`, which `word` loses.
std::string cut(std::string& word, char sign) {
  const std::size_t at = std::min(word.find(sign), word.size());
  std::string rest = word.substr(std::min(at + 1, word.size()));
  word.resize(at);
  return rest;
}

class Literal {
 public:
  explicit Literal(std::string word) {
    static const std::map<std::string, int> types{
        {"f32", 1}, {"i32", 6}, {"i64", 7}, {"bool", 9}, {"f16", 10}, {"f64", 11}, {"bf16", 16}};
    external_ = parts_of(cut(word, '@'), ",");
    std::string shape = cut(word, ':');
    values_ = parts_of(cut(shape, ':'), ",");
    for (const std::string& extent : parts_of(shape, "x")) shape_.push_back(integer(extent));
    raw_ = word[0] >= 'A' && word[0] <= 'Z';
    if (raw_) word[0] += 'a' - 'A';
    type_ = types.contains(word) ? types.at(word) : integer(word);
  }

  std::string as_tensor(const std::string& name) const {
    std::string bytes = field(2, type_) + field(8, name);
    double count = 1;
    for (const std::int64_t extent : shape_) {
      bytes += field(1, extent);
      count *= static_cast<double>(extent);
    }
    const char* const keys[] = {"location", "offset", "length"};
    for (std::size_t i = 0; i < std::min(external_.size(), std::size(keys)); ++i) {
      bytes += field(13, field(1, keys[i]) + field(2, external_[i]));
    }
    if (!external_.empty()) return bytes + field(14, 1);
    std::string data;
    for (int i = 0; i < count && count <= 4096; ++i) {
      data += element(values_.empty() ? std::to_string(i % 3) : values_[i % values_.size()]);
    }
    return bytes + field(raw_ ? 9 : type_ == 1 ? 4 : type_ == 7 ? 7 : type_ == 11 ? 10 : 5, data);
  }

  std::string as_input(const std::string& name) const {
    std::string axes;
    for (const std::int64_t n : shape_) axes += field(1, n == -1 ? field(2, "n") : field(1, n));
    return field(1, name) + field(2, field(1, field(1, type_) + field(2, axes)));
  }

 private:
  std::string element(const std::string& word) const {
    if (type_ == 1) return bytes_of(real(word));
    if (type_ == 11) return bytes_of<double>(real(word));
    if (!raw_) return varint(integer(word));
    return bytes_of(integer(word)).substr(0, type_ == 7 ? 8 : type_ == 6 ? 4 : type_ == 9 ? 1 : 2);
  }

  std::int64_t type_ = 0;
  bool raw_ = false;
  std::vector<std::int64_t> shape_;
  Inputs values_;
  Inputs external_;
};

std::string attribute(std::string name) {
  const std::string value = cut(name, '=');
  const auto holds = [&](const char* part) { return value.find(part) != std::string::npos; };
  std::string bytes = field(1, name);
  if (holds(":")) return bytes + field(20, 4) + field(5, Literal(value).as_tensor(""));
  const bool is_real = holds(".") || value == "nan" || value == "inf" || value.starts_with("1e");
  if (!is_real && value[0] > '9') return bytes + field(20, 3) + field(4, value);
  if (!holds(",") && !is_real) return bytes + field(20, 2) + field(3, integer(value));
  if (!holds(",")) return bytes + field(20, 1) + varint(2 << 3 | 5) + bytes_of(real(value));
  for (const std::string& item : parts_of(value, ",")) {
    bytes += is_real ? field(7, bytes_of(real(item))) : field(8, integer(item));
  }
  return bytes + field(20, is_real ? 6 : 7);
}

std::string result_name(std::int64_t statement, std::int64_t result = 0) {
  return "v" + std::to_string(statement) + (result == 0 ? "" : "_" + std::to_string(result));
}

/// As fields of a graph: the node, and the tensors among its words.
std::string node_from(const Inputs& words, std::int64_t statement) {
  std::string node = field(4, words[0]);
  std::string tensors;
  std::int64_t results = 1;
  for (std::size_t i = 1; i < words.size(); ++i) {
    std::string rest = words[i].substr(1);
    if (words[i][0] == '$') {
      const std::int64_t result = integer(cut(rest, '.'));
      node += field(1, result_name(statement - integer(rest) % 1'000'000, result));
    } else if (words[i][0] == '>') {
      results = std::min<std::int64_t>(integer(rest), 2000);
    } else if (words[i][0] == '\'') {
      node += field(3, rest);
    } else if (words[i].find('=') != std::string::npos) {
      node += field(5, attribute(words[i]));
    } else if (words[i] == "-") {
      node += field(1, "");
    } else {
      const std::string name = result_name(statement) + "." + std::to_string(i) + ".weight";
      tensors += field(5, Literal(words[i]).as_tensor(name));
      node += field(1, name);
    }
  }
  for (std::int64_t i = 0; i < results; ++i) node += field(2, result_name(statement, i));
  return field(1, node) + tensors;
}

}  // namespace

std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string onnx_from(std::string_view sketch) {
  std::string graph;
  std::int64_t opset = 21;
  std::int64_t count = 0;
  for (const std::string& statement : parts_of(sketch, ";")) {
    const Inputs words = parts_of(statement, " ");
    if (words.empty()) continue;
    if (words[0] == "opset") {
      opset = integer(words.back());
    } else if (words[0] == "input") {
      graph += field(11, Literal(words.back()).as_input(result_name(++count)));
    } else if (words[0].find(':') != std::string::npos) {
      graph += field(5, Literal(words[0]).as_tensor(result_name(++count)));
    } else {
      graph += node_from(words, ++count);
    }
  }
  graph += field(12, field(1, result_name(count)));
  return field(1, 8) + field(7, graph) + field(8, field(2, opset));
}

}  // namespace test::fuzz
