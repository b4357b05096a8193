// WebP, TIFF, BMP and GIF files, depth and transparency.

#include <gif_lib.h>
#include <gmock/gmock.h>
#include <tiffio.h>
#include <webp/encode.h>
#include <zlib.h>

#include "data/opening.h"
#include "io/formats/image.h"
#include "support/pictures.h"

namespace singa::test {
namespace {

class ImageFormats : public Opening {
 protected:
  struct TiffStyle {
    int bits = 8;
    bool floats = false, tiled = false, planar = false;
    int pages = 1;
    int orientation = 1;
  };

  static std::vector<uint8_t> BytesOf(const Drawing& drawing) {
    std::vector<uint8_t> bytes(size_t{1} * drawing.height * drawing.width * drawing.channels);
    for (int i = 0; i < std::ssize(bytes); ++i) {
      const int pixel = i / drawing.channels;
      bytes[i] = drawing.value(pixel / drawing.width, pixel % drawing.width, i % drawing.channels);
    }
    return bytes;
  }

  static std::string Webp(const Drawing& drawing) {
    uint8_t* file = nullptr;
    const size_t size = WebPEncodeLosslessRGB(BytesOf(drawing).data(), drawing.width,
                                              drawing.height, 3 * drawing.width, &file);
    std::string bytes(reinterpret_cast<const char*>(file), size);
    WebPFree(file);
    return bytes;
  }

  static std::string Bmp(const Drawing& drawing) {
    std::string file = "BM";
    for (const int field :
         {0, 0, 54, 40, drawing.width, drawing.height, 24 << 16 | 1, 0, 0, 0, 0, 0, 0})
      file.append(reinterpret_cast<const char*>(&field), sizeof(field));
    for (int y = drawing.height; y-- > 0;) {
      for (int i = 0; i < 3 * drawing.width; ++i)
        file += static_cast<char>(drawing.value(y, i / 3, 2 - i % 3));
      file.append(drawing.width % 4, '\0');
    }
    return file;
  }

  /// Each pixel gets a colour of its own.
  static std::string Gif(const Drawing& drawing, bool interlaced) {
    const std::vector<uint8_t> bytes = BytesOf(drawing);
    std::vector<GifColorType> colours(256);
    std::memcpy(colours.data(), bytes.data(), bytes.size());
    const ColorMapObject palette{256, 8, false, colours.data()};
    GifFileType* const gif = EGifOpenFileName("made.gif", false, nullptr);
    EGifPutScreenDesc(gif, drawing.width, drawing.height, 8, 0, &palette);
    EGifPutImageDesc(gif, 0, 0, drawing.width, drawing.height, interlaced, nullptr);
    for (const int y : interlaced ? std::vector{0, 4, 2, 1, 3} : std::vector{0, 1, 2, 3, 4}) {
      for (int x = 0; x < drawing.width; ++x) EGifPutPixel(gif, y * drawing.width + x);
    }
    EGifCloseFile(gif, nullptr);
    return ReadFile("made.gif");
  }

  static std::string Tiff(const Drawing& drawing, const TiffStyle& style) {
    TIFF* const tiff = TIFFOpen("made.tif", "w");
    for (int page = 0; page < style.pages; ++page) {
      for (const auto& [tag, value] :
           {std::pair(TIFFTAG_IMAGEWIDTH, drawing.width),
            {TIFFTAG_IMAGELENGTH, drawing.height},
            {TIFFTAG_SAMPLESPERPIXEL, drawing.channels},
            {TIFFTAG_BITSPERSAMPLE, style.bits},
            {TIFFTAG_SAMPLEFORMAT, style.floats ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT},
            {TIFFTAG_PHOTOMETRIC, drawing.channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB},
            {TIFFTAG_PLANARCONFIG, style.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
            {TIFFTAG_COMPRESSION, COMPRESSION_LZW},
            {TIFFTAG_ORIENTATION, style.orientation},
            {style.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, style.tiled ? 16 : 2}})
        TIFFSetField(tiff, tag, value);
      if (style.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
      WriteTiffPixels(tiff, drawing, style);
      TIFFWriteDirectory(tiff);
    }
    TIFFClose(tiff);
    return ReadFile("made.tif");
  }

  static void WriteTiffPixels(TIFF* tiff, const Drawing& drawing, const TiffStyle& style) {
    const int together = style.planar ? 1 : drawing.channels;
    const int columns = style.tiled ? 16 : drawing.width;
    const int rows = style.tiled ? 16 : 1;
    for (int plane = 0; plane < drawing.channels; plane += together) {
      for (int at = 0; at < drawing.height * drawing.width; ++at) {
        const int top = at / drawing.width;
        const int left = at % drawing.width;
        if (top % rows != 0 || left % columns != 0) continue;
        std::string piece;
        for (int i = 0; i < rows * columns * together; ++i) {
          const int level = drawing.value(top + i / together / columns,
                                          left + i / together % columns, plane + i % together);
          const float real = static_cast<float>(level) / 255;
          const int whole = level * 257;
          piece.append(style.floats ? reinterpret_cast<const char*>(&real)
                                    : reinterpret_cast<const char*>(&whole),
                       style.bits / 8);
        }
        if (style.tiled) {
          TIFFWriteTile(tiff, piece.data(), left, top, 0, plane);
        } else {
          TIFFWriteScanline(tiff, piece.data(), top, plane);
        }
      }
    }
  }

  static Floats Read(const std::string& file, const std::string& shape = "[3, 5, 19]",
                     const std::string& conf = "") {
    WriteFile("set/picture.png", file);
    return data::ReadFloats(*Open("type: kImageInput store_conf { path: 'set' shape: " + shape +
                                  " } image_conf { " + conf + " }"),
                            0);
  }

  const Drawing colours{5, 19, 3,
                        [](int y, int x, int c) { return (y * 41 + x * 7 + c * 90) % 256; }};
};

TEST_F(ImageFormats, EachGivesThePixelsOfThePngAndIsDamagedWhenCutOff) {
  const Floats expected = Read(Png(colours));
  int number = 0;
  for (const std::string& file :
       {Webp(colours), Bmp(colours), Gif(colours, false), Gif(colours, true), Tiff(colours, {}),
        Tiff(colours, {.bits = 16, .tiled = true}),
        Tiff(colours, {.bits = 32, .floats = true, .planar = true}),
        Tiff({19, 5, 3, [&](int y, int x, int c) { return colours.value(x, y, c); }},
             {.orientation = 5})}) {
    SCOPED_TRACE(++number);
    EXPECT_THAT(Read(file), testing::Pointwise(testing::FloatNear(1e-3), expected));
    EXPECT_TRUE(Refuses(
        [&] { Read(file.substr(0, file.size() - (file[0] == 'G' ? 20 : file.size() / 2))); },
        {"set/picture.png: this", "is damaged"}));
  }
  EXPECT_TRUE(Refuses([&] { Read(Tiff(colours, {.pages = 2})); }, {"several pages"}));
  EXPECT_FALSE(io::IsImage("BMI,age,outcome\n"));
}

TEST_F(ImageFormats, SixteenBitsKeepEveryLevel) {
  const Floats levels =
      Read(Png({1, 2, 1, [](int, int x, int) { return 400 + x; }}, 16), "[1, 1, 2]");
  EXPECT_FLOAT_EQ(levels[0], 400.0F / 257);
  EXPECT_FLOAT_EQ(levels[1], 401.0F / 257);
}

TEST_F(ImageFormats, AWhiteDrawingOnNothingIsNeverBlanked) {
  const std::string icon = Png({1, 2, 4, [](int, int x, int c) { return c < 3 ? 255 : 255 * x; }});
  EXPECT_TRUE(
      Refuses([&] { Read(icon, "[3, 1, 2]"); }, {"set/picture.png", "in its transparency"}));
  EXPECT_EQ(Read(icon, "[1, 1, 2]", "background: 100"), (Floats{100, 255}));
  EXPECT_EQ(Read(icon, "[2, 1, 2]"), (Floats{255, 255, 0, 255}));
  EXPECT_EQ(Read(Png(Drawing::Plain(1, 1, {1, 2, 3})), "[4, 1, 1]"), (Floats{1, 2, 3, 255}));
}

TEST_F(ImageFormats, PaddingKeepsTheWholePicture) {
  const std::string wide = Png({1, 3, 1, [](int, int x, int) { return 10 + x; }});
  EXPECT_EQ(Read(wide, "[1, 3, 3]", "pad: true"), (Floats{0, 0, 0, 10, 11, 12, 0, 0, 0}));
}

TEST_F(ImageFormats, ASmallFileThatClaimsAHugePictureIsRefusedAtOnce) {
  std::string png = Png(Drawing::Plain(1, 1, {1, 2, 3}));
  png.replace(16, 8, std::string("\0\0\x40\0\0\0\x40\0", 8));
  const uLong sum = crc32(0, reinterpret_cast<const Bytef*>(&png[12]), 17);
  for (int i = 0; i < 4; ++i) png[29 + i] = static_cast<char>(sum >> (24 - 8 * i));
  std::string bmp = Bmp(colours);
  bmp.replace(18, 8, std::string("\0\x40\0\0\0\x40\0\0", 8));
  std::string gif = Gif(colours, false);
  gif.replace(6, 4, std::string("\0\x40\0\x40", 4));
  std::string jpeg = Jpeg(colours);
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, std::string("\x40\0\x40\0", 4));
  for (const std::string& file : {png, bmp, gif, jpeg})
    EXPECT_TRUE(
        Refuses([&] { io::DecodeImage(file); }, {"damaged", "claims 16384 by 16384 pixels"}));
}

}  // namespace
}  // namespace singa::test
