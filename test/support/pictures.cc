#include "support/pictures.h"

#include <array>
#include <cstdio>
#include <cstdlib>

// clang-format off: libjpeg needs FILE first.
#include <jpeglib.h>
#include <png.h>
// clang-format on

namespace singa::test {
namespace {

std::vector<unsigned char> RowOf(const Drawing& drawing, int y, int bytes) {
  std::vector<unsigned char> row;
  for (int i = 0; i < drawing.width * drawing.channels; ++i) {
    const int value = drawing.value(y, i / drawing.channels, i % drawing.channels);
    if (bytes == 2) row.push_back(value >> 8);
    row.push_back(value & 255);
  }
  return row;
}

std::string Exif(int orientation, bool big_endian) {
  std::string data = std::string("Exif\0\0", 6) + (big_endian ? "MM" : "II");
  for (const auto& [value, bytes] : {std::pair(42, 2),
                                     {8, 4},
                                     {1, 2},
                                     {0x112, 2},
                                     {3, 2},
                                     {1, 4},
                                     {orientation, 2},
                                     {0, 2},
                                     {0, 4}}) {
    for (int i = 0; i < bytes; ++i)
      data += static_cast<char>(value >> 8 * (big_endian ? bytes - 1 - i : i));
  }
  return data;
}

}  // namespace

std::string Jpeg(const Drawing& drawing, int orientation, bool big_endian) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): it is libjpeg's type.
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = drawing.height;
  jpeg.image_width = drawing.width;
  jpeg.input_components = drawing.channels;
  jpeg.in_color_space =
      drawing.channels == 1 ? JCS_GRAYSCALE : (drawing.channels == 3 ? JCS_RGB : JCS_CMYK);
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&jpeg, TRUE);
  const std::string exif = Exif(orientation, big_endian);
  if (orientation > 0)
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                      exif.size());
  for (int y = 0; y < drawing.height; ++y) {
    std::vector<unsigned char> row = RowOf(drawing, y, 1);
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&jpeg, &start, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::string Png(const Drawing& drawing, int bits, const std::vector<int>& palette,
                bool interlaced) {
  constexpr std::array kTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(
      png, &file,
      [](png_structp writer, png_bytep data, size_t size) {
        static_cast<std::string*>(png_get_io_ptr(writer))
            ->append(reinterpret_cast<char*>(data), size);
      },
      [](png_structp) {});
  png_set_IHDR(png, info, drawing.width, drawing.height, bits,
               palette.empty() ? kTypes.at(drawing.channels - 1) : PNG_COLOR_TYPE_PALETTE,
               interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  const std::vector<png_byte> colours(palette.begin(), palette.end());
  if (!palette.empty())
    png_set_PLTE(png, info, reinterpret_cast<const png_color*>(colours.data()),
                 static_cast<int>(palette.size() / 3));
  png_write_info(png, info);
  png_set_packing(png);
  for (int pass = png_set_interlace_handling(png); pass > 0; --pass) {
    for (int y = 0; y < drawing.height; ++y)
      png_write_row(png, RowOf(drawing, y, bits == 16 ? 2 : 1).data());
  }
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  return file;
}

}  // namespace singa::test
