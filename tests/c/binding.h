// A small C++ binding of the C interface, as a host would write one.
#pragma once

#include <gradine/c.h>

#include "support/testing.h"

// The members that a designated initialiser leaves out are zero, which is the point here.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace test {

inline Result succeeded(gradine_status status) {
  if (status == GRADINE_OK) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << gradine_last_error();
}

inline Result refused(gradine_status status, std::string_view message,
                      gradine_status expected = GRADINE_INVALID_ARGUMENT) {
  const std::string error = gradine_last_error();
  if (status == expected && error.find(message) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ": " << error;
}

/// A copy of a struct, with its size set. As a temporary it lasts for the call that it is given to.
template <class Struct>
class Sized {
 public:
  Sized(const Struct& members) : whole_(members) { whole_.size = sizeof whole_; }
  operator const Struct*() const { return &whole_; }

 private:
  Struct whole_;
};

inline gradine_ints c_ints(const gr::Dims& dims) {
  gradine_ints ints{.count = dims.size()};
  std::ranges::copy(dims, ints.values);
  return ints;
}

/// Owns a `gradine_tensor`.
class Handle {
 public:
  /// A deferred tensor.
  Handle() { EXPECT_TRUE(succeeded(gradine_tensor_create_deferred(&raw_))); }

  /// The same memory as `tensor`, or null for `Tensor()`.
  Handle(const gr::Tensor& tensor) : wrapped_(tensor) {
    if (!tensor) return;
    const std::string tag = tensor.layout().to_string();
    const bool tagged = !tag.empty() && !tensor.layout().strides();
    const Sized<gradine_spec> spec({.shape = c_ints(tensor.shape()),
                                    .dtype = static_cast<std::int64_t>(tensor.dtype()),
                                    .layout = tagged ? tag.c_str() : nullptr,
                                    .strides = c_ints(tagged ? gr::Dims() : tensor.strides())});
    EXPECT_TRUE(succeeded(tensor.writable()
                              ? gradine_tensor_wrap(tensor.mutable_data(), spec, &raw_)
                              : gradine_tensor_wrap_const(tensor.data(), spec, &raw_)));
  }

  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { gradine_tensor_destroy(raw_); }

  operator gradine_tensor*() const { return raw_; }

  /// The tensor as the queries describe it. It lasts as long as the handle.
  gr::Tensor view() const {
    gradine_spec spec{.size = sizeof spec};
    const void* data = nullptr;
    if (gradine_tensor_spec(raw_, &spec) != GRADINE_OK) return {};
    EXPECT_TRUE(succeeded(gradine_tensor_data(raw_, &data)));
    const auto dims = [](const gradine_ints& ints) {
      return gr::Dims(std::span(ints.values).first(ints.count));
    };
    const gr::Layout layout =
        spec.layout != nullptr ? gr::Layout(spec.layout) : gr::Layout::strided(dims(spec.strides));
    return gr::Tensor::wrap(data,
                            gr::Spec(dims(spec.shape), static_cast<gr::DType>(spec.dtype), layout));
  }

 private:
  gr::Tensor wrapped_;
  gradine_tensor* raw_ = nullptr;
};

}  // namespace test
