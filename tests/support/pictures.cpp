#include "support/pictures.h"

#include <png.h>

#include <cstdio>
#include <cstdlib>
#include <span>

// This comes after <cstdio>.
#include <jpeglib.h>

namespace test {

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
