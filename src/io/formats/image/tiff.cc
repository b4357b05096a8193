#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "io/formats/image/decoders.h"

namespace singa::io {
namespace {

/// A file in memory, as libtiff reads it.
struct TiffStream {
  std::string_view bytes;
  uint64_t position = 0;

  static TiffStream& Of(thandle_t stream) { return *static_cast<TiffStream*>(stream); }
  static tmsize_t Read(thandle_t stream, void* to, tmsize_t count) {
    auto& [bytes, position] = Of(stream);
    const size_t given =
        position < bytes.size() ? bytes.copy(static_cast<char*>(to), count, position) : 0;
    position += given;
    return static_cast<tmsize_t>(given);
  }
  static toff_t Seek(thandle_t stream, toff_t offset, int from) {
    auto& [bytes, position] = Of(stream);
    return position =
               offset + (from == SEEK_SET ? 0 : (from == SEEK_CUR ? position : bytes.size()));
  }

  TIFF* Open() {
    constexpr auto kWrite = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
    constexpr auto kClose = [](thandle_t) { return 0; };
    constexpr auto kSize = [](thandle_t stream) -> toff_t { return Of(stream).bytes.size(); };
#if TIFFLIB_VERSION >= 20221213
    // Otherwise libtiff prints its complaints. Before 4.5, only the host can turn that off.
    constexpr auto kSilent = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (options == nullptr) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), kSilent, nullptr);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), kSilent, nullptr);
    return TIFFClientOpenExt("TIFF", "rm", this, Read, kWrite, Seek, kClose, kSize, nullptr,
                             nullptr, options.get());
#else
    return TIFFClientOpen("TIFF", "rm", this, Read, kWrite, Seek, kClose, kSize, nullptr, nullptr);
#endif
  }
};

class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes) : stream_{bytes}, tiff_(stream_.Open(), TIFFClose) {
    Check(tiff_ != nullptr);
  }

  StoredImage Read() {
    constexpr int64_t kPixelsPerByte = 8192;
    RequireOnePage();
    const ImageSize size{Tag<uint32_t>(TIFFTAG_IMAGELENGTH), Tag<uint32_t>(TIFFTAG_IMAGEWIDTH)};
    RequirePlausibleSize(size, stream_.bytes, kPixelsPerByte);
    const int photometric = Tag(TIFFTAG_PHOTOMETRIC);
    const bool plain = Tag(TIFFTAG_BITSPERSAMPLE) >= 8 &&
                       (photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_RGB ||
                        photometric == PHOTOMETRIC_MINISWHITE);
    const int orientation = std::clamp<int>(Tag(TIFFTAG_ORIENTATION), 1, 8);
    StoredImage stored{plain ? ReadSamples(size) : ReadColours(size, orientation), orientation};
    if (plain && photometric == PHOTOMETRIC_MINISWHITE) {
      for (uint8_t& value : stored.image.bytes) value = UINT8_MAX - value;
      for (float& value : stored.image.reals) value = Image::kWhite - value;
    }
    return stored;
  }

 private:
  /// A strip or a tile, with all the channels or with one.
  struct Piece {
    int64_t top = 0, left = 0, height = 0, width = 0, channel = 0, channels = 0;
  };

  static void Check(bool sound) { Require(sound, "this TIFF is damaged or cut off"); }

  template <typename Value = uint16_t>
  Value Tag(uint32_t tag) const {
    Value value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), tag, &value);
    return value;
  }

  /// Smaller copies of the picture do not count.
  void RequireOnePage() const {
    if (TIFFLastDirectory(tiff_.get()) != 0) return;
    while (TIFFReadDirectory(tiff_.get()) != 0) {
      Require((Tag<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0,
              "this TIFF has several pages, and a sample is one picture; save them apart");
    }
    Check(TIFFSetDirectory(tiff_.get(), 0) != 0);
  }

  /// For palettes, inks, YCbCr and fewer than 8 bits.
  Image ReadColours(const ImageSize& size, int orientation) const {
    Image image(size.height, size.width, 3);
    std::vector<uint32_t> pixels(size.height * size.width);
    Check(TIFFReadRGBAImageOriented(tiff_.get(), size.width, size.height, pixels.data(),
                                    orientation, 1) != 0);
    for (size_t i = 0; i < image.bytes.size(); ++i) image.bytes[i] = pixels[i / 3] >> i % 3 * 8;
    return image;
  }

  Image ReadSamples(const ImageSize& size) const {
    const int bits = Tag(TIFFTAG_BITSPERSAMPLE);
    const int format = Tag(TIFFTAG_SAMPLEFORMAT);
    if (format == SAMPLEFORMAT_IEEEFP) {
      if (bits == 32) return ReadAs<float>(size);
      if (bits == 64) return ReadAs<double>(size);
    } else if (format == SAMPLEFORMAT_INT) {
      if (bits == 16) return ReadAs<int16_t>(size);
      if (bits == 32) return ReadAs<int32_t>(size);
    } else {
      if (bits == 8) return ReadAs<uint8_t>(size);
      if (bits == 16) return ReadAs<uint16_t>(size);
      if (bits == 32) return ReadAs<uint32_t>(size);
    }
    Fail("this TIFF has an unusual type of {} bits; convert it to 16 bits or to floats", bits);
  }

  template <typename Value>
  Image ReadAs(const ImageSize& size) const {
    constexpr int64_t kLargestSpareTile = int64_t{1} << 22;
    TIFF* const tiff = tiff_.get();
    const int64_t channels = Tag(TIFFTAG_SAMPLESPERPIXEL);
    Require(channels >= 1 && channels <= 4,
            "this TIFF has {} bands, and an image at most 4; save such data as NumPy arrays",
            channels);
    Image image(size.height, size.width, channels, sizeof(Value) > 1);
    if (image.deep())
      image.step = std::is_floating_point_v<Value> ? Image::kWhite : Image::kWideStep;
    uint16_t extras = 0;
    uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    image.extra_band = extras > 0 && kinds[extras - 1] == EXTRASAMPLE_UNSPECIFIED;

    const bool tiled = TIFFIsTiled(tiff) != 0;
    Piece piece{.height = tiled
                              ? Tag<uint32_t>(TIFFTAG_TILELENGTH)
                              : std::min<int64_t>(Tag<uint32_t>(TIFFTAG_ROWSPERSTRIP), size.height),
                .width = tiled ? Tag<uint32_t>(TIFFTAG_TILEWIDTH) : size.width,
                .channels = Tag(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : channels};
    Check(piece.height > 0 && piece.width > 0 &&
          piece.height <= (2 * size.height * size.width + kLargestSpareTile) / piece.width);
    std::vector<Value> values(piece.height * piece.width * piece.channels);
    for (; piece.channel < channels; piece.channel += piece.channels) {
      for (piece.top = 0; piece.top < size.height; piece.top += piece.height) {
        const int64_t rows = tiled ? piece.height : std::min(piece.height, size.height - piece.top);
        const tmsize_t bytes = rows * piece.width * piece.channels * sizeof(Value);
        for (piece.left = 0; piece.left < size.width; piece.left += piece.width) {
          const uint32_t number =
              tiled ? TIFFComputeTile(tiff, piece.left, piece.top, 0, piece.channel)
                    : TIFFComputeStrip(tiff, piece.top, piece.channel);
          Check((tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, number, values.data(),
                                                                     bytes) == bytes);
          Place(piece, values.data(), image);
        }
      }
    }
    return image;
  }

  /// What is not finite, as marks missing data, becomes 0.
  template <typename Value>
  static void Place(const Piece& piece, const Value* values, Image& image) {
    for (int64_t y = 0; y < std::min(piece.height, image.height - piece.top); ++y) {
      const Value* value = values + y * piece.width * piece.channels;
      for (int64_t x = 0; x < std::min(piece.width, image.width - piece.left); ++x) {
        const int64_t first =
            ((piece.top + y) * image.width + piece.left + x) * image.channels + piece.channel;
        for (int64_t at = first; at < first + piece.channels; ++at, ++value) {
          if constexpr (sizeof(Value) == 1) {
            image.bytes[at] = *value;
          } else {
            const float real = static_cast<float>(*value) * image.step;
            image.reals[at] = std::isfinite(real) ? real : 0;
          }
        }
      }
    }
  }

  TiffStream stream_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_;
};

}  // namespace

StoredImage DecodeTiff(std::string_view bytes) { return TiffReader(bytes).Read(); }

}  // namespace singa::io
