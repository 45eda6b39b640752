// Telling pictures apart by what they show. Files store fingerprints and rely on the split that
// they give, so neither function may ever change its results.
#pragma once

#include "io/images/canvas.h"

namespace gradine::io {

/// Decodes a picture at its full size, and hashes its pixels as they are stored, whatever its
/// orientation. Throws `FileError`.
std::uint64_t fingerprint_of(const Path& file, Frame* frame = nullptr);

/// A number from 0 to below 1, which is uniform over pictures and independent between seeds.
double uniform_of(std::uint64_t fingerprint, std::uint64_t seed);

}  // namespace gradine::io
