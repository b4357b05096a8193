#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// clang-format off: these need FILE, and the second needs the first.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/check.h"
#include "io/formats/image/decoders.h"

namespace singa::io {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

/// libjpeg reports a failure by a jump. All that needs a destructor lives here, outside the frames
/// that the jump leaves.
class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = GiveUp;
    errors_.emit_message = Warn;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  StoredImage Read(std::string_view bytes, int64_t least_side) {
    constexpr int64_t kPixelsPerByte = 1024;
    // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): libjpeg has no other way.
    if (setjmp(escape_) != 0) Fail("this JPEG is damaged: {}", message_.data());
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, kExifMarker, UINT16_MAX);
    jpeg_read_header(&jpeg_, TRUE);
    RequirePlausibleSize({jpeg_.image_height, jpeg_.image_width}, bytes, kPixelsPerByte);
    const bool inks = jpeg_.num_components == 4;
    const bool grey = jpeg_.num_components == 1;
    jpeg_.out_color_space = inks ? JCS_CMYK : (grey ? JCS_GRAYSCALE : JCS_RGB);
    const int64_t side = std::min(jpeg_.image_width, jpeg_.image_height);
    while (least_side > 0 && jpeg_.scale_denom < 8 && side / 2 / jpeg_.scale_denom >= least_side)
      jpeg_.scale_denom *= 2;
    jpeg_start_decompress(&jpeg_);
    image_ = Image(jpeg_.output_height, jpeg_.output_width, grey ? 1 : 3);
    image_.full = {jpeg_.image_height, jpeg_.image_width};
    image_.reduction = static_cast<int>(jpeg_.scale_denom);
    inks_.resize(inks ? 4 * image_.width : 0);
    for (int64_t y = 0; y < image_.height; ++y) {
      uint8_t* const rgb = &image_.bytes[image_.channels * y * image_.width];
      JSAMPROW row = inks ? inks_.data() : rgb;
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (inks) MixInks(rgb);
    }
    return {std::move(image_), FindOrientation()};
  }

 private:
  [[noreturn]] static void GiveUp(j_common_ptr jpeg) {
    auto& reader = *static_cast<JpegReader*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, reader.message_.data());
    std::longjmp(reader.escape_, 1);  // NOLINT(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
  }

  /// libjpeg would fill in grey for what is missing.
  static void Warn(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC)
      GiveUp(jpeg);
  }

  int FindOrientation() const {
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr;
         marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExif)) return OrientationIn(data.substr(kExif.size()));
    }
    return 1;
  }

  /// Adobe's programs store how much of each ink is left out.
  void MixInks(uint8_t* rgb) const {
    const auto light = [&](int64_t i) {
      return jpeg_.saw_Adobe_marker != 0 ? inks_[i] : UINT8_MAX - inks_[i];
    };
    for (int64_t x = 0; x < image_.width; ++x) {
      for (int c = 0; c < 3; ++c)
        rgb[3 * x + c] =
            static_cast<uint8_t>((light(4 * x + c) * light(4 * x + 3) + 127) / UINT8_MAX);
    }
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  Image image_;
  std::vector<uint8_t> inks_;
};

}  // namespace

StoredImage DecodeJpeg(std::string_view bytes, int64_t least_side) {
  return JpegReader().Read(bytes, least_side);
}

}  // namespace singa::io
