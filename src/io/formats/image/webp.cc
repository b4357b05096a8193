#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "core/check.h"
#include "io/formats/image/decoders.h"

namespace singa::io {

StoredImage DecodeWebp(std::string_view bytes) {
  constexpr int64_t kPixelsPerByte = 8192;  // The format has no bound. Real pictures stay below.
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file(WebPDemux(&data),
                                                                      WebPDemuxDelete);
  WebPIterator frame{};
  Require(file != nullptr && WebPDemuxGetFrame(file.get(), 1, &frame) != 0,
          "this WebP is damaged or cut off");
  const ImageSize size{WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                       WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH)};
  RequirePlausibleSize(size, bytes, kPixelsPerByte);
  // What the first frame of an animation leaves out is transparent.
  const bool alpha = frame.has_alpha != 0 || size != ImageSize{frame.height, frame.width};
  StoredImage stored{Image(size.height, size.width, alpha ? 4 : 3)};
  Image& image = stored.image;
  const size_t start = (frame.y_offset * image.width + frame.x_offset) * image.channels;
  const auto decode = alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  Require(
      decode(frame.fragment.bytes, frame.fragment.size, &image.bytes[start],
             image.bytes.size() - start, static_cast<int>(image.width * image.channels)) != nullptr,
      "this WebP is damaged or cut off");

  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(file.get(), "EXIF", 1, &exif) != 0) {
    std::string_view tiff(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
    if (tiff.size() > 6 && tiff.starts_with("Exif")) tiff.remove_prefix(6);
    stored.orientation = OrientationIn(tiff);
  }
  return stored;
}

}  // namespace singa::io
