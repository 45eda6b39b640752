// Operators come in families, which find each other through declared uses alone. So a program
// that links the static library and calls only some families carries no others.
#pragma once

#include <map>
#include <mutex>

#include "core/devices.h"
#include "runtime/operator.h"

namespace gradine {
namespace gpu {

/// An implementation of an operator that serves every back end.
struct Entry {
  /// The operator's name.
  std::string_view op;
  Implementation implementation;
  /// If a vendor's library does the work, its name, which replaces the implementation's. A back
  /// end without that library gives none, and the entry is then left out.
  std::string_view (*library_name)(Device) = nullptr;
};

}  // namespace gpu

/// What it makes on first use is never destroyed, since plans and expressions with static lifetime
/// point into it.
class Family {
 public:
  constexpr Family(std::vector<Operator> (*describe)(), std::vector<gpu::Entry> (*gpu_entries)(),
                   std::span<const Family* const> uses)
      : describe_(describe), gpu_entries_(gpu_entries), uses_(uses) {}

  const std::vector<Operator>& operators() const;
  /// One of its own operators, or of a family that it uses.
  const Operator& find(std::string_view name) const;
  /// In the order in which plans try them. The last takes every valid problem.
  std::span<const Implementation> gpu_implementations(std::string_view op, Device device) const;

 private:
  using ByOperator = std::map<std::string_view, std::vector<Implementation>>;

  template <class T>
  struct Lazy {
    std::once_flag is_made;
    const T* value = nullptr;
  };

  const Operator* own(std::string_view name) const;
  ByOperator implementations_on(Device device) const;

  std::vector<Operator> (*describe_)();
  std::vector<gpu::Entry> (*gpu_entries_)();
  std::span<const Family* const> uses_;
  mutable Lazy<std::vector<Operator>> operators_;
  mutable PerDevice<Lazy<ByOperator>> on_gpus_;
};

}  // namespace gradine
