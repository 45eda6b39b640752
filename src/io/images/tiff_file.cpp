#include "io/images/tiff_file.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace gradine::io {

TiffFile::TiffFile(const Path& file, ByteSpan bytes) : file_(file), bytes_(bytes) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (options == nullptr) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t self) -> toff_t {
    return static_cast<TiffFile*>(self)->bytes_.size();
  };
  // With "m" nothing is mapped, so `on_read` sees each read past the end.
  tiff_.reset(TIFFClientOpenExt("TIFF", "rm", this, on_read, write, on_seek, close, size, nullptr,
                                nullptr, options.get()));
  // An error that libtiff has got past was about a tag that it can do without.
  if (tiff_ != nullptr) error_.clear();
  check(tiff_ != nullptr);
}

void TiffFile::check(bool succeeded) const {
  if (ends_early_) refuse("it ends early");
  if (!succeeded || !error_.empty()) refuse(error_.empty() ? "it is damaged" : error_);
}

void TiffFile::refuse(std::string_view cause) const {
  fail(file_, "is a TIFF that does not decode: {}", cause);
}

tmsize_t TiffFile::on_read(thandle_t self, void* into, tmsize_t count) {
  TiffFile& tiff = *static_cast<TiffFile*>(self);
  const ByteSpan rest = tiff.bytes_.subspan(std::min<toff_t>(tiff.position_, tiff.bytes_.size()));
  const tmsize_t got = std::min<tmsize_t>(count, std::ssize(rest));
  std::copy_n(rest.begin(), got, static_cast<std::uint8_t*>(into));
  tiff.position_ += got;
  tiff.ends_early_ |= got < count;
  return got;
}

toff_t TiffFile::on_seek(thandle_t self, toff_t offset, int whence) {
  TiffFile& tiff = *static_cast<TiffFile*>(self);
  if (whence == SEEK_CUR) offset += tiff.position_;
  if (whence == SEEK_END) offset += tiff.bytes_.size();
  return tiff.position_ = offset;
}

int TiffFile::on_error(TIFF*, void* self, const char*, const char* pattern, va_list values) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), pattern, values);
  if (std::string& first = static_cast<TiffFile*>(self)->error_; first.empty()) first = text.data();
  return 1;
}

/// The JPEG and fax codecs warn when they make up pixels. Other warnings are about quirks.
int TiffFile::on_warning(TIFF* tiff, void* self, const char* module, const char* pattern,
                         va_list values) {
  const std::string_view source = module != nullptr ? module : "";
  const bool is_damage = source == "JPEGLib" || source.starts_with("Fax");
  return is_damage ? on_error(tiff, self, module, pattern, values) : 1;
}

}  // namespace gradine::io
