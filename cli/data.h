// What --data names, as examples for a model.
#pragma once

#include "network.h"

namespace gradine::cli {

enum class Source : std::uint8_t { synthetic, idx, pictures };

/// Throws `FileError` if there is no such data.
Source source_of(const std::string& data);

struct Data {
  Dataset train;
  /// Of size 0 if there is none.
  Dataset held_out{};
  /// None where the examples are not pictures.
  std::optional<io::ImageTask> task{};
  std::vector<io::SkippedImage> skipped{};
  /// Differs for other data.
  std::string identity{};
};

/// One batch of noise, which takes no memory until it is loaded.
Data synthetic_data(std::int64_t batch, const Shape& example, std::int64_t classes);

/// Scaled as the flags say, or as the network was trained, or else by their own statistics.
/// `network` may be null.
Data idx_data(const std::string& data, const PictureFlags& flags, const Network* network);

Data picture_data(const TrainFlags& flags, const io::Preprocessing& preprocessing,
                  const Context& context);

}  // namespace gradine::cli
