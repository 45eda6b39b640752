#include "io/labels/text_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "io/text.h"
#include "platform/encodings.h"

namespace gradine::io::labels {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// From the two other encodings that Notepad, Excel and PowerShell save text in.
std::string from_windows(const Path& file, std::string bytes) {
  using enum platform::Encoding;
  const platform::Encoding encoding = bytes.starts_with("\xff\xfe")   ? utf16_little_endian
                                      : bytes.starts_with("\xfe\xff") ? utf16_big_endian
                                                                      : windows_1252;
  if (encoding != windows_1252) bytes.erase(0, 2);
  std::optional<std::string> text = platform::to_utf8(std::move(bytes), encoding);
  if (!text) fail(file, "is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8");
  return std::move(*text);
}

}  // namespace

std::string read_text(const Path& file, std::uint64_t limit) {
  Reader reader(file, Reader::Gzip::never);
  const std::uint64_t size = reader.size();
  if (size > limit) fail(file, "has {} bytes, and the limit for such a file is {}", size, limit);
  return working_on(file, [&] {
    std::string text(reinterpret_cast<const char*>(reader.read(size, "the text").data()), size);
    if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
    if (text.starts_with("PK\3\4")) fail(file, "is a workbook or an archive; save it as CSV");
    if (!is_utf8(text)) text = from_windows(file, std::move(text));
    if (text.find('\0') == std::string::npos) return text;
    fail(file, "has zero bytes, as UTF-16 without a byte order mark has; save it as UTF-8");
  });
}

std::string_view trimmed(std::string_view text) {
  // DOS ends a file with the last of these.
  constexpr std::array<std::string_view, 7> kBlanks{" ",        "\t",           "\r",  "\n",
                                                    "\xc2\xa0", kByteOrderMark, "\x1a"};
  for (std::size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string with_plain_blanks(std::string_view text) {
  std::string plain;
  for (const char byte : text) {
    const bool ends_blank = byte == '\xa0' && plain.ends_with('\xc2');
    if (ends_blank) plain.pop_back();
    plain += ends_blank ? ' ' : byte;
  }
  return plain;
}

std::string class_name(std::string_view text) {
  return normalized(with_plain_blanks(trimmed(text)));
}

std::vector<std::string_view> parts_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
    const std::string_view part = trimmed(text.substr(begin, end - begin));
    if (!part.empty()) parts.push_back(part);
    begin = end + 1;
  }
  return parts;
}

std::optional<double> number_in(std::string_view word) {
  std::string digits(trimmed(word));
  std::ranges::replace(digits, ',', '.');
  double number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data() + digits.starts_with('+'), end, number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return {};
  return number;
}

std::optional<std::vector<double>> numbers_in(std::span<const std::string_view> words) {
  std::vector<double> numbers;
  for (const std::string_view word : words) {
    const std::optional<double> number = number_in(word);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

std::optional<std::int64_t> index_in(std::string_view word) {
  const std::optional<double> number = number_in(word);
  if (!number || *number < 0 || *number > 0x1p53 || *number != std::floor(*number)) return {};
  return static_cast<std::int64_t>(*number);
}

std::string keyword(std::string_view text) {
  std::string word;
  for (const char sign : text) {
    if (sign >= 'A' && sign <= 'Z') word += static_cast<char>(sign - 'A' + 'a');
    if ((sign >= 'a' && sign <= 'z') || (sign >= '0' && sign <= '9')) word += sign;
  }
  return word;
}

}  // namespace gradine::io::labels
