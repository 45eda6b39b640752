// libtiff on a file in memory.
#pragma once

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "io/images/canvas.h"

namespace gradine::io {

/// The first page of a TIFF. libtiff's errors become `FileError`.
class TiffFile {
 public:
  TiffFile(const Path& file, ByteSpan bytes) : file_(file), bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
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

  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  /// The value of a tag, its default, or 0. `Value` must be the type that libtiff gives that tag.
  template <class Value>
  Value tag(ttag_t number) const {
    Value value{};
    TIFFGetFieldDefaulted(get(), number, &value);
    return value;
  }

  /// Throws if a call has failed, or if libtiff has had to make up for missing data.
  void check(bool succeeded) const {
    if (ends_early_) refuse("it ends early");
    if (!succeeded || !error_.empty()) refuse(error_.empty() ? "it is damaged" : error_);
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail(file_, "is a TIFF that does not decode: {}", cause);
  }

 private:
  static tmsize_t on_read(thandle_t self, void* into, tmsize_t count) {
    TiffFile& tiff = *static_cast<TiffFile*>(self);
    const ByteSpan rest = tiff.bytes_.subspan(std::min<toff_t>(tiff.position_, tiff.bytes_.size()));
    const tmsize_t got = std::min<tmsize_t>(count, std::ssize(rest));
    std::copy_n(rest.begin(), got, static_cast<std::uint8_t*>(into));
    tiff.position_ += got;
    tiff.ends_early_ |= got < count;
    return got;
  }

  static toff_t on_seek(thandle_t self, toff_t offset, int whence) {
    TiffFile& tiff = *static_cast<TiffFile*>(self);
    if (whence == SEEK_CUR) offset += tiff.position_;
    if (whence == SEEK_END) offset += tiff.bytes_.size();
    return tiff.position_ = offset;
  }

  static int on_error(TIFF*, void* self, const char*, const char* pattern, va_list values) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), pattern, values);
    if (std::string& first = static_cast<TiffFile*>(self)->error_; first.empty())
      first = text.data();
    return 1;
  }

  /// The JPEG and fax codecs warn when they make up pixels. Other warnings are about quirks.
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* pattern,
                        va_list values) {
    const std::string_view source = module != nullptr ? module : "";
    const bool is_damage = source == "JPEGLib" || source.starts_with("Fax");
    return is_damage ? on_error(tiff, self, module, pattern, values) : 1;
  }

  const Path& file_;
  ByteSpan bytes_;
  toff_t position_ = 0;
  bool ends_early_ = false;
  /// The first since the file was opened.
  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace gradine::io
