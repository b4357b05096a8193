#include "data/format.h"

#include <algorithm>

#include "data/formats/registered.h"
#include "io/folder.h"

namespace singa::data {

std::span<const DataFormat> Formats() {
  static const std::vector<DataFormat> formats = BuiltinFormats();
  return formats;
}

const DataFormat* FindFormat(const LayerProto& layer) {
  const std::span<const DataFormat> formats = Formats();
  const auto found = std::ranges::find(formats, layer.type(), &DataFormat::type);
  return found != formats.end() ? &*found : nullptr;
}

std::optional<DataKind> KindOfData(const io::Path& data) {
  for (const DataFormat& format : Formats()) {
    if (format.recognise == nullptr) continue;
    if (const std::optional<std::string> backend = format.recognise(data))
      return DataKind{format.type, *backend};
  }
  if (!io::IsFolder(data)) return std::nullopt;
  return DataKind{std::ranges::find(Formats(), Content::kImageFiles, &DataFormat::content)->type};
}

}  // namespace singa::data
