#include "support/pictures.h"

#include <png.h>
#include <tiffio.h>
#include <webp/encode.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <span>

// This comes after <cstdio>.
#include <jpeglib.h>

namespace test {
namespace {

std::string little_endian(std::uint32_t value, int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

void set_tiff_tags(TIFF* file, const Pixels& pixels, const TiffOptions& options) {
  const int usual = pixels.channels() <= 2 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
  TIFFSetField(file, TIFFTAG_IMAGEWIDTH, pixels.width);
  TIFFSetField(file, TIFFTAG_IMAGELENGTH, pixels.height);
  TIFFSetField(file, TIFFTAG_SAMPLESPERPIXEL, pixels.channels());
  TIFFSetField(file, TIFFTAG_BITSPERSAMPLE, options.bits);
  TIFFSetField(file, TIFFTAG_PHOTOMETRIC, options.photometric < 0 ? usual : options.photometric);
  TIFFSetField(file, TIFFTAG_PLANARCONFIG,
               options.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  TIFFSetField(file, TIFFTAG_COMPRESSION, options.lzw ? COMPRESSION_LZW : COMPRESSION_NONE);
  TIFFSetField(file, TIFFTAG_ORIENTATION, options.orientation);
  if (options.bits == 32) TIFFSetField(file, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP);
  if (options.photometric < 0 && pixels.channels() % 2 == 0) {
    const std::uint16_t alpha =
        options.associated_alpha ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
    TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, &alpha);
  }
  if (options.tiled) {
    TIFFSetField(file, TIFFTAG_TILEWIDTH, 16);
    TIFFSetField(file, TIFFTAG_TILELENGTH, 16);
  } else {
    TIFFSetField(file, TIFFTAG_ROWSPERSTRIP, 3);
  }
}

}  // namespace

Pixels enlarged(const Pixels& tiles, int side) {
  Pixels result{tiles.width * side, tiles.height * side, {}};
  for (int pixel = 0; pixel < result.width * result.height; ++pixel) {
    const int first = (pixel / result.width / side * tiles.width + pixel % result.width / side) *
                      tiles.channels();
    for (int i = 0; i < tiles.channels(); ++i) result.samples.push_back(tiles.samples[first + i]);
  }
  return result;
}

std::string png(const Pixels& pixels, const PngOptions& options) {
  std::string bytes;
  png_structp writer = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(writer);
  const auto append = [](png_structp from, png_bytep data, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(data, data + size);
  };
  png_set_write_fn(writer, &bytes, append, [](png_structp) {});
  constexpr int kTypes[] = {PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA,
                            PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
  png_set_IHDR(writer, info, pixels.width, pixels.height, options.bits,
               kTypes[options.palette.empty() ? pixels.channels() : 0], options.interlaced ? 1 : 0,
               0, 0);
  if (!options.palette.empty()) {
    const std::vector<png_byte> all(options.palette.begin(), options.palette.end());
    std::vector<png_color> colours;
    std::vector<png_byte> alphas;
    for (std::size_t at = 0; at < all.size(); at += 4) {
      colours.push_back({all[at], all[at + 1], all[at + 2]});
      alphas.push_back(all[at + 3]);
    }
    png_set_PLTE(writer, info, colours.data(), colours.size());
    png_set_tRNS(writer, info, alphas.data(), alphas.size(), nullptr);
  }
  std::vector<png_byte> tags(options.exif.begin(), options.exif.end());
  if (!tags.empty()) png_set_eXIf_1(writer, info, tags.size(), tags.data());

  std::vector<png_byte> data;
  for (const int sample : pixels.samples) {
    if (options.bits == 16) data.push_back(sample >> 8);
    data.push_back(sample);
  }
  std::vector<png_bytep> rows(pixels.height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &data[y * data.size() / rows.size()];
  png_set_rows(writer, info, rows.data());
  png_write_png(writer, info, PNG_TRANSFORM_PACKING, nullptr);
  png_destroy_write_struct(&writer, &info);
  return bytes;
}

std::string jpeg(const Pixels& pixels, const JpegOptions& options) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct writer{};
  writer.err = jpeg_std_error(&errors);
  jpeg_create_compress(&writer);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&writer, &memory, &size);
  writer.image_width = pixels.width;
  writer.image_height = pixels.height;
  writer.input_components = pixels.channels();
  writer.in_color_space = pixels.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
  if (pixels.channels() == 4) writer.in_color_space = JCS_CMYK;
  jpeg_set_defaults(&writer);
  if (options.ycck) jpeg_set_colorspace(&writer, JCS_YCCK);
  jpeg_set_quality(&writer, 100, TRUE);
  for (jpeg_component_info& part : std::span(writer.comp_info, writer.num_components)) {
    part.h_samp_factor = part.v_samp_factor = 1;
  }
  if (options.progressive) jpeg_simple_progression(&writer);
  jpeg_start_compress(&writer, TRUE);
  const std::string tags = std::string("Exif\0\0", 6) + options.exif;
  jpeg_write_marker(&writer, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(tags.data()),
                    tags.size());
  std::vector<JSAMPLE> data(pixels.samples.begin(), pixels.samples.end());
  while (writer.next_scanline < writer.image_height) {
    JSAMPROW row = &data[writer.next_scanline * data.size() / pixels.height];
    jpeg_write_scanlines(&writer, &row, 1);
  }
  jpeg_finish_compress(&writer);
  jpeg_destroy_compress(&writer);
  std::string bytes(memory, memory + size);
  std::free(memory);
  return bytes;
}

std::string webp(const Pixels& pixels) {
  const std::vector<std::uint8_t> data(pixels.samples.begin(), pixels.samples.end());
  const auto encode = pixels.channels() == 3 ? WebPEncodeLosslessRGB : WebPEncodeLosslessRGBA;
  std::uint8_t* memory = nullptr;
  const std::size_t size =
      encode(data.data(), pixels.width, pixels.height, pixels.width * pixels.channels(), &memory);
  std::string bytes(memory, memory + size);
  WebPFree(memory);
  return bytes;
}

std::string tiff(const Pixels& pixels, const TiffOptions& options) {
  const Folder folder;
  const Path path = folder.path() / "picture";
  TIFF* const file = TIFFOpen(path.c_str(), options.big_endian ? "wb" : "wl");
  set_tiff_tags(file, pixels, options);
  const int planes = options.planar ? pixels.channels() : 1;
  const int across = options.tiled ? 16 : pixels.width;
  const int down = options.tiled ? 16 : 3;
  const auto block = [&](int plane, int left, int top) {
    std::string data;
    for (int y = top; y < top + down && (options.tiled || y < pixels.height); ++y) {
      for (int at = plane; at < across * pixels.channels(); at += planes) {
        const int sample = pixels.samples[((y * pixels.width + left) * pixels.channels() + at) %
                                          pixels.samples.size()];
        data += little_endian(options.bits == 32 ? std::bit_cast<int>(sample / 1000.0F) : sample,
                              options.bits / 8);
      }
    }
    return data;
  };
  const auto write = options.tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  for (int plane = 0, number = 0; plane < planes; ++plane) {
    for (int top = 0; top < pixels.height; top += down) {
      for (int left = 0; left < pixels.width; left += across) {
        std::string data = block(plane, left, top);
        write(file, number++, data.data(), std::ssize(data));
      }
    }
  }
  TIFFClose(file);
  return contents(path);
}

std::string bmp(const BmpHeader& header, const std::string& data) {
  std::string info = little_endian(header.size, 4) + little_endian(header.width, 4) +
                     little_endian(header.height, 4) + little_endian(1, 2) +
                     little_endian(header.bits, 2) + little_endian(header.compression, 4);
  info.resize(40);
  for (const std::uint32_t entry : header.table) info += little_endian(entry, 4);
  info.resize(std::max<std::size_t>(info.size(), header.size));
  return "BM" + little_endian(14 + info.size() + data.size(), 4) + little_endian(0, 4) +
         little_endian(14 + info.size(), 4) + info + data;
}

std::string bmp(const Pixels& pixels) {
  std::string data;
  for (int y = pixels.height - 1; y >= 0; --y) {
    for (int x = 0; x < pixels.width; ++x) {
      for (const int i : {2, 1, 0})
        data += static_cast<char>(pixels.samples[3 * (y * pixels.width + x) + i]);
    }
    data.resize((data.size() + 3) / 4 * 4);
  }
  return bmp({pixels.width, pixels.height}, data);
}

std::string gif(const Pixels& pixels) {
  const std::string size = little_endian(pixels.width, 2) + little_endian(pixels.height, 2);
  std::string bytes = "GIF89a" + size + little_endian(0x86, 3);
  for (int index = 0; index < 128; ++index) bytes.append(3, static_cast<char>(2 * index));
  // With 128 colours, and the table cleared before each row, each code is one byte.
  bytes += ',' + little_endian(0, 4) + size + '\0' + '\7';
  for (int i = 0; i < pixels.width * pixels.height; ++i) {
    if (i % pixels.width == 0) bytes += {static_cast<char>(pixels.width + 1), '\x80'};
    bytes += static_cast<char>(pixels.samples[i] / 2);
  }
  return bytes + "\1\x81" + '\0' + ';';
}

std::string pnm(const Pixels& pixels, int maxval) {
  std::string bytes = pixels.channels() == 1 ? "P5" : "P6";
  for (const int number : {pixels.width, pixels.height, maxval})
    bytes += ' ' + std::to_string(number);
  bytes += '\n';
  for (const int sample : pixels.samples) {
    if (maxval > 255) bytes += static_cast<char>(sample >> 8);
    bytes += static_cast<char>(sample);
  }
  return bytes;
}

std::string exif(int orientation, bool big_endian) {
  std::string bytes = big_endian ? "MM" : "II";
  // The header, and a directory of the image's width and its orientation.
  const std::vector<std::pair<int, int>> numbers{
      {42, 2},    {8, 4}, {2, 2}, {0x100, 2},       {4, 2}, {1, 4}, {3, 4},
      {0x112, 2}, {3, 2}, {1, 4}, {orientation, 2}, {0, 2}, {0, 4}};
  for (const auto& [value, size] : numbers) {
    for (int i = 0; i < size; ++i)
      bytes += static_cast<char>(value >> 8 * (big_endian ? size - 1 - i : i));
  }
  return bytes;
}

void write_colour(const Folder& folder, const std::string& subfolder, int channel, int count) {
  create_directories(folder.path() / subfolder);
  std::uint32_t noise = channel;
  for (const char letter : subfolder) noise = noise * 31 + static_cast<unsigned char>(letter);
  for (int i = 0; i < count; ++i) {
    Pixels pixels{8 + i % 5, 8 + i % 3, {}};
    for (int at = 0; at < 3 * pixels.width * pixels.height; ++at) {
      noise = noise * 1664525 + 1013904223;
      pixels.samples.push_back(static_cast<int>(noise >> 25) + (at % 3 == channel ? 128 : 0));
    }
    const std::string name = subfolder + "/" + std::to_string(i);
    i % 2 == 0 ? folder.write(name + ".png", png(pixels))
               : folder.write(name + ".JPG", jpeg(pixels));
  }
}

}  // namespace test
