#include <png.h>

#include <array>
#include <cmath>
#include <csetjmp>
#include <cstring>

#include "core/check.h"
#include "io/formats/image/decoders.h"

namespace singa::io {
namespace {

/// libpng reports a failure by a jump. All that needs a destructor lives here, outside the frames
/// that the jump leaves. Its simplified interface would take 16-bit values for linear light.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : bytes_(bytes),
        rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, GiveUp,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage Read() {
    constexpr int64_t kBitsPerByte = int64_t{8} * 1032;  // The best that deflate does.
    if (info_ == nullptr) throw std::bad_alloc();
    // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): libpng has no other way.
    if (setjmp(png_jmpbuf(png_)) != 0) Fail("this PNG is damaged: {}", message_.data());
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    const int bits = png_get_bit_depth(png_, info_);
    RequirePlausibleSize({height, width}, bytes_,
                         kBitsPerByte / bits / png_get_channels(png_, info_));
    const bool indexed = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE;
    indexed ? png_set_packing(png_) : png_set_expand(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_ = Image(height, width, png_get_channels(png_, info_), bits == 16);
    if (indexed) TakePalette();
    wide_.resize(2 * image_.reals.size());
    uint8_t* const first = bits == 16 ? wide_.data() : image_.bytes.data();
    for (int64_t y = 0; y < height; ++y) rows_.push_back(first + y * png_get_rowbytes(png_, info_));
    png_read_image(png_, rows_.data());
    png_read_end(png_, info_);
    if (bits == 16) image_.step = Image::kWideStep;
    for (size_t i = 0; i < image_.reals.size(); ++i)
      image_.reals[i] = static_cast<float>(wide_[2 * i] << 8 | wide_[2 * i + 1]) / 257;

    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return {std::move(image_), OrientationIn({reinterpret_cast<const char*>(exif), size})};
  }

 private:
  static void GiveUp(png_structp png, png_const_charp message) {
    auto& text = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(text.data(), text.size() - 1);
    png_longjmp(png, 1);
  }

  static void Supply(png_structp png, png_bytep to, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (rest.size() < count) png_error(png, "it is cut off");
    std::memcpy(to, rest.data(), count);
    rest.remove_prefix(count);
  }

  void TakePalette() {
    image_.palette.assign(256, {0, 0, 0, UINT8_MAX});
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png_, info_, &colours, &count);
    for (int i = 0; i < count; ++i)
      image_.palette[i] = {colours[i].red, colours[i].green, colours[i].blue, UINT8_MAX};
    png_bytep alphas = nullptr;
    if (png_get_tRNS(png_, info_, &alphas, &count, nullptr) == 0) return;
    for (int i = 0; i < count; ++i) image_.palette[i][3] = alphas[i];
  }

  std::string_view bytes_, rest_;
  std::array<char, 128> message_{};
  png_structp png_;
  png_infop info_;
  Image image_;
  std::vector<uint8_t> wide_;  // 16-bit values, with their high bytes first.
  std::vector<png_bytep> rows_;
};

}  // namespace

StoredImage DecodePng(std::string_view bytes) { return PngReader(bytes).Read(); }

std::string EncodePng(const Image& image) {
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width),
                   .height = static_cast<png_uint_32>(image.height),
                   .format = (image.grey() ? 0 : PNG_FORMAT_FLAG_COLOR) |
                             (image.has_alpha() ? PNG_FORMAT_FLAG_ALPHA : 0) |
                             (image.deep() ? PNG_FORMAT_FLAG_LINEAR : 0)};
  std::vector<uint16_t> wide;
  wide.reserve(image.reals.size());
  for (const float value : image.reals) wide.push_back(std::lround(value / Image::kWideStep));
  const void* const values =
      image.deep() ? static_cast<const void*>(wide.data()) : image.bytes.data();
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  Require<Error>(
      png_image_write_to_memory(&header, bytes.data(), &size, 0, values, 0, nullptr) != 0,
      "cannot encode a PNG");
  bytes.resize(size);
  return bytes;
}

}  // namespace singa::io
