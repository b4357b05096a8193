#include "data/image/image_list.h"

#include <algorithm>

#include "core/check.h"
#include "data/image/file_names.h"
#include "data/image/image_finder.h"
#include "data/image/image_folder.h"
#include "data/image/image_table.h"
#include "io/formats/delimited_text.h"
#include "io/formats/image.h"
#include "io/limits.h"
#include "io/memory/memory_data.h"
#include "io/text_file.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

/// A path may have spaces and commas, so it ends where it names a file, or else with an image's
/// ending.
ListedImage ParseLine(std::string_view line, const ImageFinder& finder) {
  constexpr std::string_view kGaps = "\t,; ";
  const auto unquoted = [](std::string_view text) {
    text = io::Trimmed(text);
    const bool quoted = text.size() > 1 && text.starts_with('"') && text.ends_with('"');
    return std::string(quoted ? text.substr(1, text.size() - 2) : text);
  };
  ListedImage missing;
  for (size_t end = 0; end < line.size();) {
    end = std::min(line.find_first_of(kGaps, end + 1), line.size());
    const std::string path = unquoted(line.substr(0, end));
    std::string_view rest = line.substr(std::min(line.find_first_not_of(kGaps, end), line.size()));
    rest = rest.substr(0, rest.find_last_not_of(kGaps) + 1);
    if (const io::Path file = finder.AsWritten(path); !file.empty()) return {file, unquoted(rest)};
    if (missing.file.empty() && HasImageEnding(path)) missing = {finder.Find(path), unquoted(rest)};
  }
  return missing;
}

void ReadLines(const std::string& text, const ImageFinder& finder, ImageList& list) {
  int64_t number = 1;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1, ++number) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = io::Trimmed(std::string_view(text).substr(at, end - at));
    if (line.find_first_not_of(",;") == std::string_view::npos) continue;
    ListedImage image = ParseLine(line, finder);
    // Titles, a header and comments name no image.
    if (image.file.empty() && (list.images.empty() || line.starts_with('#'))) continue;
    Require(!image.file.empty(),
            "{}:{}: \"{:.60}\" names no image; a line has a path, and then a label", list.source,
            number, line);
    image.line = number;
    list.images.push_back(std::move(image));
  }
  const auto names_image = [](const ListedImage& image) { return HasImageEnding(image.label); };
  list.has_masks = !list.images.empty() && std::ranges::all_of(list.images, names_image);
  if (!list.has_masks) return;
  for (ListedImage& image : list.images)
    image.mask = finder.Find(std::exchange(image.label, {}), true);
}

void ReadList(const io::Path& file, const ListOptions& options, ImageList& list) {
  const std::string text =
      io::DecodeText(list.tree->Read(file, UINT64_MAX), file, options.encoding);
  const ImageFinder finder(*list.tree, file);
  if (!ReadImageTable(text, finder, options, list)) ReadLines(text, finder, list);
  Require(options.wanted != ListOptions::Wanted::kMasks || list.has_masks || list.images.empty(),
          "{}: it names no masks; each row needs the path of a picture, and that of its mask",
          list.source);
}

}  // namespace

std::string ImageList::Locate(const ListedImage& image) const {
  return image.line > 0 ? fmt::format("{}:{}: {}", source, image.line, image.file.string())
                        : image.file.string();
}

bool ImageList::has_labels() const {
  return std::ranges::any_of(images, [](const ListedImage& image) { return !image.label.empty(); });
}

void ImageList::Read(const io::Path& file, const std::function<void(std::string_view)>& use) const {
  Require(tree->IsFile(file) || io::Exists(file), "{}: there is no such file", file.string());
  const std::string bytes = tree->Read(file, io::kMaxImageFileBytes);
  try {
    use(bytes);
  } catch (const InputError& error) {
    Fail("{}: {}", file.string(), error.what());
  }
}

ListOptions ListOptions::Of(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  const ImageProto& conf = input.image_conf();
  const Wanted labels = input.has_mask_conf() ? Wanted::kMasks : Wanted::kLabels;
  return {store.has_label() ? labels : Wanted::kPictures,
          store.encoding(),
          {conf.target().begin(), conf.target().end()},
          {store.class_name().begin(), store.class_name().end()},
          conf.has_tag_separator()};
}

ImageList ListImages(const io::Path& path, const ListOptions& options) {
  ImageList list{path.string(), std::make_shared<const io::FileTree>()};
  const bool folder = list.tree->IsFolder(path);
  if (folder) {
    ListFolder(path, options, list);
  } else if (io::HasRowsInMemory(path)) {
    list.source = io::FindInMemory(path)->source();
    ReadImageTableInMemory(path, options, list);
  } else if (HasImageEnding(path) || io::IsImage(list.tree->StartOf(path))) {
    list.images.push_back({path});
  } else {
    ReadList(path, options, list);
  }
  Require(!list.images.empty(), "{}: this {} no pictures{}", list.source,
          folder ? "folder has" : "list names", folder ? "; for other data, name its file" : "");
  return list;
}

}  // namespace singa::data
