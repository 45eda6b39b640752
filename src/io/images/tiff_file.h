// libtiff on a file in memory.
#pragma once

#include <tiffio.h>

#include <memory>

#include "io/images/canvas.h"

namespace gradine::io {

/// The first page of a TIFF. libtiff's errors become `FileError`.
class TiffFile {
 public:
  TiffFile(const Path& file, ByteSpan bytes);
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
  void check(bool succeeded) const;
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  static tmsize_t on_read(thandle_t self, void* into, tmsize_t count);
  static toff_t on_seek(thandle_t self, toff_t offset, int whence);
  static int on_error(TIFF*, void* self, const char* module, const char* pattern, va_list values);
  static int on_warning(TIFF*, void* self, const char* module, const char* pattern, va_list values);

  const Path& file_;
  ByteSpan bytes_;
  toff_t position_ = 0;
  bool ends_early_ = false;
  /// The first since the file was opened.
  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace gradine::io
