#pragma once

#include <gradine/error.h>
#include <gradine/io/onnx.h>
#include <gradine/io/text.h>

#include "commands.h"

namespace gradine::cli {

/// Calls `work`, and puts the file's name before what it says of a bad argument, or of memory.
template <class Work>
auto about(const std::string& file, const Work& work) {
  const auto named = [&](const std::string& message) {
    const std::string name = io::printable(file) + ": ";
    return message.starts_with(name) ? message : name + message;
  };
  try {
    return work();
  } catch (const InvalidArgument& error) {
    throw FileError(named(error.what()));
  } catch (const Unsupported& error) {
    throw Unsupported(named(error.what()));
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(named(error.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(named("out of memory"));
  }
}

/// An ONNX file, with what it says of its input and its classes.
struct Network {
  /// Reads it, in the present scope, and leaves it in evaluation mode. The seed is for its dropout.
  explicit Network(const std::string& path, std::uint64_t seed = 0);

  /// Of one example: by the flags, what is stored, the input's own extents, and else 3 x 224 x 224.
  Shape example(const PictureFlags& flags) const;
  io::Preprocessing preprocessing(const PictureFlags& flags) const;
  /// True if the file declares an input that examples of this shape fit.
  bool declares(const Shape& example) const;
  /// One for each logit: those that are stored, or else their numbers. It tries the network on a
  /// batch of this size.
  std::vector<std::string> class_names(const Shape& example, std::int64_t batch) const;

  std::string file;
  io::OnnxModel model;
  std::optional<io::ImageTask> task;
};

/// `base` with what the flags say, but for the size.
io::Preprocessing with_flags(io::Preprocessing base, const PictureFlags& flags);

/// "0", "1"...
std::vector<std::string> numbered(std::int64_t count);

Shape batch_of(std::int64_t batch, const Shape& example);

}  // namespace gradine::cli
