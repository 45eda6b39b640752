// The text of label files, and the words and numbers in it.
#pragma once

#include <optional>

#include "io/file.h"

namespace gradine::io::labels {

// The limits of docs/limits.md.
inline constexpr std::uint64_t kLargestCoco = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kLargestTable = std::uint64_t{1} << 28;
/// Any other label file, or list of classes.
inline constexpr std::uint64_t kLargestText = std::uint64_t{1} << 24;
inline constexpr std::size_t kMostClasses = 100'000;
inline constexpr std::size_t kMostObjects = 10'000;

/// The file in UTF-8, without a byte order mark. Throws `FileError`, also past `limit` bytes.
std::string read_text(const Path& file, std::uint64_t limit);

/// Without the blanks, no-break spaces and byte order marks at its ends.
std::string_view trimmed(std::string_view text);
/// With blanks for its no-break spaces, which text from a web page has.
std::string with_plain_blanks(std::string_view text);
/// Equal for all ways to type one name, but for its letter case.
std::string class_name(std::string_view text);
/// The parts between any of the separators, trimmed, without those that are empty.
std::vector<std::string_view> parts_of(std::string_view text, std::string_view separators);
inline std::vector<std::string_view> lines_of(std::string_view text) {
  return parts_of(text, "\r\n");
}

/// A finite number, with a decimal point or a decimal comma.
std::optional<double> number_in(std::string_view word);
/// Nothing unless each is one.
std::optional<std::vector<double>> numbers_in(std::span<const std::string_view> words);
/// A number that is whole and not negative, as "3" and "3.0" are.
std::optional<std::int64_t> index_in(std::string_view word);

/// Only ASCII's letters and digits, in lower case: "File Name" and "file_name" are "filename".
std::string keyword(std::string_view text);

}  // namespace gradine::io::labels
