#include "data/format.h"

#include <algorithm>

#include "data/formats/registered.h"
#include "io/file_tree.h"
#include "io/folder.h"
#include "io/memory/memory_data.h"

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
  DataKind images{std::ranges::find(Formats(), Content::kImageFiles, &DataFormat::content)->type};
  if (!io::ZipAround(data).empty()) return images;
  if (const std::shared_ptr<const io::MemoryData> held = io::FindInMemory(data)) {
    if (held->has_rows()) return std::nullopt;
    return DataKind{std::ranges::find_if(Formats(), &DataFormat::reads_memory)->type};
  }
  for (const DataFormat& format : Formats()) {
    if (format.recognise == nullptr) continue;
    if (const std::optional<std::string> backend = format.recognise(data))
      return DataKind{format.type, *backend};
  }
  return io::IsFolder(data) ? std::optional(images) : std::nullopt;
}

}  // namespace singa::data
