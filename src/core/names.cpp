#include "core/names.h"

#include <gradine/names.h>

#include <map>

namespace gradine {
namespace {

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

}  // namespace

std::string_view to_string(DType dtype) { return name_of(dtype); }
std::string_view to_string(Device device) { return name_of(device); }
std::string_view to_string(Precision precision) { return name_of(precision); }

std::optional<DType> dtype_named(std::string_view name) {
  using enum DType;
  static const std::map<std::string, DType> others{
      {"fp32", f32},   {"float32", f32}, {"single", f32}, {"fp64", f64},    {"float64", f64},
      {"double", f64}, {"fp16", f16},    {"half", f16},   {"float16", f16}, {"bfloat16", bf16},
      {"int32", i32},  {"int64", i64},   {"long", i64},   {"uint8", u8},    {"boolean", boolean}};
  const std::string lower = lower_case(name);
  const auto other = others.find(lower);
  return other != others.end() ? other->second : find_name<DType>(lower);
}

std::span<const Device> all_devices() { return kAllDevices; }

std::optional<Device> device_named(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::string kind = lower_case(name.substr(0, colon));
  const std::optional<Device> device =
      kind == "gpu" ? gpu::kKnownBackEnds.front().device : find_name<Device>(kind);
  const std::string_view number = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  if (number == "0") return device;
  const bool is_number =
      !number.empty() && number.find_first_not_of("0123456789") == std::string_view::npos;
  if (!device || !is_gpu(*device) || !is_number) return {};
  fail<Unsupported>("{} is not the first GPU; choose it with {}={}", name,
                    known_back_end(*device).selection_variable, number);
}

std::optional<Precision> precision_named(std::string_view name) {
  const std::optional<DType> dtype = dtype_named(name);
  if (dtype == DType::f32) return Precision::normal;
  return find_name<Precision>(dtype ? std::string(to_string(*dtype)) : lower_case(name));
}

}  // namespace gradine
