#include "platform/encodings.h"

#include <iconv.h>

#include <array>
#include <memory>

namespace gradine::platform {

std::optional<std::string> to_utf8(std::string bytes, Encoding encoding) {
  constexpr std::array kNames{"UTF-16LE", "UTF-16BE", "WINDOWS-1252"};
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(
      iconv_open("UTF-8", kNames[static_cast<std::size_t>(encoding)]), iconv_close);
  std::string text(3 * bytes.size(), 0);
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t unused = text.size();
  iconv(converter.get(), &from, &unread, &to, &unused);
  if (unread > 0) return {};
  text.resize(text.size() - unused);
  return text;
}

}  // namespace gradine::platform
