#include <gif_lib.h>

#include <algorithm>
#include <memory>

#include "core/check.h"
#include "io/formats/image/decoders.h"

namespace singa::io {
namespace {

/// Reads the first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : bytes_(bytes), rest_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, Supply, &error));
    if (gif_ == nullptr) Refuse(error);
  }

  Image Read() {
    constexpr int64_t kPixelsPerByte = 4096;
    FindFrame();
    const GifImageDesc& frame = gif_->Image;
    const ImageSize size{std::max(gif_->SHeight, frame.Top + frame.Height),
                         std::max(gif_->SWidth, frame.Left + frame.Width)};
    RequirePlausibleSize(size, bytes_, kPixelsPerByte);
    const ColorMapObject* const colours =
        frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (colours == nullptr) Refuse(D_GIF_ERR_NO_COLOR_MAP);
    if (frame.Width == 0) Refuse(D_GIF_ERR_IMAGE_DEFECT);
    Image image(size.height, size.width, 1);
    image.palette.assign(256, {0, 0, 0, UINT8_MAX});
    for (int i = 0; i < colours->ColorCount; ++i) {
      const GifColorType& colour = colours->Colors[i];
      image.palette[i] = {colour.Red, colour.Green, colour.Blue, UINT8_MAX};
    }
    const int transparent = control_.TransparentColor;
    if (transparent >= 0) image.palette[transparent][3] = 0;
    std::ranges::fill(image.bytes, transparent >= 0 ? transparent : gif_->SBackGroundColor);

    using Passes = std::vector<std::pair<int, int>>;  // The first row of each, and its step.
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) {
        Check(DGifGetLine(gif_.get(), &image.bytes[(frame.Top + y) * image.width + frame.Left],
                          frame.Width));
      }
    }
    return image;
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int Supply(GifFileType* gif, GifByteType* to, int count) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t given = rest.copy(reinterpret_cast<char*>(to), count);
    rest.remove_prefix(given);
    return static_cast<int>(given);
  }

  [[noreturn]] static void Refuse(int error) {
    const char* const reason = GifErrorString(error);
    Fail("this GIF is damaged: {}", reason != nullptr ? reason : "it cannot be decoded");
  }
  void Check(int status) const {
    if (status == GIF_ERROR) Refuse(gif_->Error);
  }

  void FindFrame() {
    for (GifRecordType type{};;) {
      Check(DGifGetRecordType(gif_.get(), &type));
      if (type == IMAGE_DESC_RECORD_TYPE) break;
      if (type != EXTENSION_RECORD_TYPE) Refuse(D_GIF_ERR_NO_IMAG_DSCR);
      int code = 0;
      GifByteType* block = nullptr;
      Check(DGifGetExtension(gif_.get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
        DGifExtensionToGCB(block[0], block + 1, &control_);
      while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
    }
    Check(DGifGetImageDesc(gif_.get()));
  }

  std::string_view bytes_, rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

StoredImage DecodeGif(std::string_view bytes) { return {GifReader(bytes).Read()}; }

}  // namespace singa::io
