#include "network.h"

#include <fmt/format.h>

#include <algorithm>

namespace gradine::cli {

Network::Network(const std::string& path, std::uint64_t seed)
    : file(path),
      model(io::read_onnx(path, {.seed = seed})),
      task(about(path, [&] { return io::stored_task(model.metadata); })) {
  model.set_training(false);
}

Shape Network::example(const PictureFlags& flags) const {
  Shape shape = task ? task->preprocessing.shape : model.input_shape();
  const Shape usual = io::Preprocessing().shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = usual[std::min(axis, 1)];
  }
  if (!flags.size) return shape;
  if (shape.size() != 3) {
    throw UsageError(
        fmt::format("--size is for pictures, but {} takes {}", file, to_string(shape)));
  }
  return {shape[0], (*flags.size)[0], (*flags.size)[1]};
}

io::Preprocessing Network::preprocessing(const PictureFlags& flags) const {
  io::Preprocessing base = task ? task->preprocessing : io::Preprocessing();
  base.shape = example(flags);
  if (base.shape.size() != 3 || (base.shape[0] != 1 && base.shape[0] != 3)) {
    throw Unsupported(
        fmt::format("{}: takes examples of {}, but pictures are [3, H, W] or [1, H, W]", file,
                    to_string(base.shape)));
  }
  return with_flags(base, flags);
}

bool Network::declares(const Shape& example) const {
  const auto fits = [](std::int64_t extent, std::int64_t got) {
    return extent < 0 || extent == got;
  };
  return std::ranges::equal(model.input_shape(), example, fits);
}

std::vector<std::string> Network::class_names(const Shape& example, std::int64_t batch) const {
  const Shape logits = about(file, [&] { return model(input(batch_of(batch, example))).shape(); });
  if (logits.size() != 2) {
    throw Unsupported(
        fmt::format("{}: is no classifier: for a batch of {} it gives {}, expected [{}, classes]",
                    file, batch, to_string(logits), batch));
  }
  constexpr std::int64_t kMostClasses = 1 << 22;
  if (logits[1] < 1 || logits[1] > kMostClasses) {
    throw Unsupported(
        fmt::format("{}: has {} classes, expected 1 to {}", file, logits[1], kMostClasses));
  }
  if (!task) return numbered(logits[1]);
  if (std::ssize(task->classes) == logits[1]) return task->classes;
  throw FileError(fmt::format("{}: names {} classes in its metadata, but has {} outputs", file,
                              task->classes.size(), logits[1]));
}

io::Preprocessing with_flags(io::Preprocessing base, const PictureFlags& flags) {
  const auto take = [&](const char* flag, const std::vector<double>& from,
                        std::vector<double>& to) {
    if (from.size() > 1 && std::ssize(from) != base.shape[0]) {
      throw UsageError(fmt::format("{} has {} numbers, expected {}", flag, from.size(),
                                   base.shape[0] == 1 ? "one for grey pictures" : "one or three"));
    }
    if (!from.empty()) to = from;
  };
  take("--mean", flags.mean, base.mean);
  take("--std", flags.deviation, base.deviation);
  if (flags.fit) base.fit = *flags.fit == "crop" ? io::Fit::crop : io::Fit::stretch;
  return base;
}

std::vector<std::string> numbered(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

Shape batch_of(std::int64_t batch, const Shape& example) {
  Shape shape{batch};
  for (const std::int64_t extent : example) shape.push_back(extent);
  return shape;
}

}  // namespace gradine::cli
