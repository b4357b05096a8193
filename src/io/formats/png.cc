#include <png.h>

#include <array>
#include <csetjmp>
#include <cstring>

#include "core/check.h"
#include "io/formats/image.h"

namespace singa::io {
namespace {

/// libpng reports a failure by a jump. All that needs a destructor lives here, outside the frames
/// that the jump leaves. Its simplified interface would take 16-bit values for linear light.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, GiveUp,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image Read(int& orientation) {
    if (info_ == nullptr) throw std::bad_alloc();
    // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): libpng has no other way.
    if (setjmp(png_jmpbuf(png_)) != 0) Fail("this PNG is damaged: {}", message_.data());
    png_set_read_fn(png_, this, Supply);
    png_read_info(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_ = Image(height, width, png_get_channels(png_, info_));
    for (int64_t y = 0; y < height; ++y)
      rows_.push_back(&image_.bytes[image_.channels * y * width]);
    png_read_image(png_, rows_.data());
    png_read_end(png_, info_);

    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      orientation = OrientationIn({reinterpret_cast<const char*>(exif), size});
    return std::move(image_);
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

  std::string_view rest_;
  std::array<char, 128> message_{};
  png_structp png_;
  png_infop info_;
  Image image_;
  std::vector<png_bytep> rows_;
};

}  // namespace

Image DecodePng(std::string_view bytes, int& orientation) {
  return PngReader(bytes).Read(orientation);
}

std::string EncodePng(const Image& image) {
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width),
                   .height = static_cast<png_uint_32>(image.height),
                   .format = (image.grey() ? 0 : PNG_FORMAT_FLAG_COLOR) |
                             (image.has_alpha() ? PNG_FORMAT_FLAG_ALPHA : 0)};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  Require<Error>(png_image_write_to_memory(&header, bytes.data(), &size, 0, image.bytes.data(), 0,
                                           nullptr) != 0,
                 "cannot encode a PNG");
  bytes.resize(size);
  return bytes;
}

}  // namespace singa::io
