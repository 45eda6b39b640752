// IDX files, the format of MNIST and its kin. Part of gradine::io.
#pragma once

#include <gradine/trainer.h>

#include <filesystem>

namespace gradine::io {

/// Reads a file, gzipped or not. Bytes stay u8, and other integers become i32. Throws `FileError`.
GRADINE_API Tensor read_idx(const std::filesystem::path& file);

/// What a folder holds, in memory.
struct Datasets {
  Dataset train;
  /// Of size 0 if there is none.
  Dataset test;
  /// An example holds `(stored - mean) / deviation`.
  double mean = 0;
  double deviation = 1;
};

/// Reads the images and labels in a folder, which are told apart by their names: each holds
/// "images" or "labels", and "train", or "test" or "t10k". Images are [N, H, W] or [N, H, W, C].
/// Both sets are scaled so that the training images have mean 0 and deviation 1.
/// Throws `FileError`.
GRADINE_API Datasets read_idx_folder(const std::filesystem::path& folder);

/// True if the names of the folder's files speak of IDX. Throws `FileError`.
GRADINE_API bool is_idx_folder(const std::filesystem::path& folder);

}  // namespace gradine::io
