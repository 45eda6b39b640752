#pragma once

#include <gradine/standard_library.h>

#include <stdexcept>

namespace gradine {

/// The base of the library's exceptions. A message is one line that names the cause.
class GRADINE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request makes no sense. No output has been touched.
class GRADINE_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// The request makes sense, but this library, build or machine cannot serve it.
class GRADINE_API Unsupported : public Error {
 public:
  using Error::Error;
};

/// A tensor or a kernel's scratch memory could not be allocated.
class GRADINE_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A file cannot be read or written, or does not hold what it should. The message names it.
class GRADINE_API FileError : public Error {
 public:
  using Error::Error;
};

/// Training met a loss that is not finite. The step that met it changed nothing.
class GRADINE_API Diverged : public Error {
 public:
  using Error::Error;
};

}  // namespace gradine
