#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/check.h"
#include "io/formats/image/decoders.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

namespace singa::io {
namespace {

/// stb_image would go on with zeros after the end of a file, so this notes when it reads there.
struct BmpStream {
  std::string_view rest;
  bool overrun = false;

  static BmpStream& Of(void* stream) { return *static_cast<BmpStream*>(stream); }
  static int Read(void* stream, char* to, int count) {
    const size_t given = Of(stream).rest.copy(to, count);
    Of(stream).rest.remove_prefix(given);
    Of(stream).overrun |= given == 0;
    return static_cast<int>(given);
  }
  static void Skip(void* stream, int count) {
    Of(stream).rest.remove_prefix(std::min<size_t>(count, Of(stream).rest.size()));
  }
  static int AtEnd(void* stream) { return Of(stream).rest.empty() ? 1 : 0; }
};

}  // namespace

StoredImage DecodeBmp(std::string_view bytes) {
  constexpr int64_t kPixelsPerByte = 8;
  constexpr stbi_io_callbacks kCallbacks{BmpStream::Read, BmpStream::Skip, BmpStream::AtEnd};
  int width = 0;
  int height = 0;
  int channels = 0;
  BmpStream stream{bytes};
  Require(stbi_info_from_callbacks(&kCallbacks, &stream, &width, &height, &channels) != 0,
          "this BMP is damaged, or is compressed; convert it to a PNG");
  RequirePlausibleSize({std::abs(int64_t{height}), width}, bytes, kPixelsPerByte);
  stream = {bytes};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_callbacks(&kCallbacks, &stream, &width, &height, &channels, 0),
      stbi_image_free);
  if (pixels == nullptr || stream.overrun)
    Fail("this BMP is damaged: {}", stream.overrun ? "it is cut off" : stbi_failure_reason());
  Image image(height, width, channels);
  std::copy_n(pixels.get(), image.bytes.size(), image.bytes.data());
  return {std::move(image)};
}

}  // namespace singa::io
