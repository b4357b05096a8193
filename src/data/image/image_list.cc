#include "data/image/image_list.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/text.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/formats/image.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

namespace fs = std::filesystem;

/// What file managers and notebooks leave behind.
bool IsClutter(const std::string& name) {
  return name.starts_with('.') || name == "Thumbs.db" || name == "desktop.ini" ||
         name == "__MACOSX";
}

void Walk(const io::Path& folder, const std::string& label, int depth, ImageList& list,
          std::vector<std::string>& others) {
  constexpr int kMaxDepth = 16;
  Require(depth <= kMaxDepth,
          "{}: folders are nested more than {} deep; is there a link in a circle?", folder.string(),
          kMaxDepth);
  std::error_code ignored;
  for (const io::Path& entry : io::EntriesOf(folder)) {
    const std::string name = entry.filename().string();
    if (IsClutter(name)) continue;
    if (io::IsFolder(entry)) {
      Walk(entry, depth == 0 ? name : label, depth + 1, list, others);
    } else if (HasImageEnding(entry) ||
               (fs::is_regular_file(entry, ignored) && io::IsImage(io::StartOf(entry)))) {
      list.images.push_back({entry, label});
    } else if (depth > 0) {
      others.push_back(entry.string());
    }
  }
}

ImageList ListFolder(const io::Path& folder) {
  ImageList list{.from_folders = true};
  std::vector<std::string> others;
  Walk(folder, "", 0, list, others);
  if (!others.empty())
    list.notices.push_back(
        fmt::format("files that are neither JPEG nor PNG are left out: {}", ListSome(others, 3)));
  return list;
}

/// Empty if there is no such file beside the list, or in the working directory.
io::Path Find(std::string written, const io::Path& list) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (const io::Path& path : {list.parent_path() / written, io::Path(written)}) {
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored)) return path;
    }
    std::ranges::replace(written, '\\', '/');
  }
  return {};
}

/// A path may have spaces and commas, so it ends where it names a file, or else with an image's
/// ending.
ListedImage ParseLine(std::string_view line, const io::Path& list) {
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
    if (const io::Path file = Find(path, list); !file.empty()) return {file, unquoted(rest)};
    if (missing.file.empty() && HasImageEnding(path))
      missing = {list.parent_path() / path, unquoted(rest)};
  }
  return missing;
}

/// The column of the labels in a list whose paths are in the column `path`. Nothing if the labels
/// are just the rest of each line.
std::optional<size_t> LabelColumnOf(const io::Record* header, const io::Record& first, size_t path,
                                    const io::Path& list) {
  constexpr std::array<std::string_view, 4> kNames = {"label", "class", "target", "category"};
  for (size_t i = 0; header != nullptr && first.cells.size() > 2 && i < header->cells.size(); ++i) {
    if (i != path && std::ranges::count(kNames, Lowered(header->cells[i])) > 0) return i;
  }
  if (path == 1 && first.cells.size() == 2) return 0;
  const auto texts = std::ranges::count_if(
      first.cells, [](const std::string& cell) { return !cell.empty() && !io::ParseNumber(cell); });
  const bool more = std::ranges::count(first.cells, "") + 2 < std::ssize(first.cells);
  Require(path == 0 && (!more || texts == 1),
          "{}:{}: this list has several columns; name that of the labels \"label\" in a header",
          list.string(), first.line);
  return std::nullopt;
}

/// Nothing unless the list is a table with more than a path and then its label.
std::optional<ImageList> ReadColumns(const std::string& text, const io::Path& file) {
  constexpr size_t kMostTitles = 20;
  const std::optional<char> separator = io::GuessSeparator(text);
  if (!separator) return std::nullopt;
  std::vector<io::Record> rows;
  try {
    rows = io::ParseRecords(text, *separator, file.string());
  } catch (const InputError&) {
    return std::nullopt;  // Its quotes are not a table's.
  }
  const auto names_file = [&](const std::string& cell) { return !Find(cell, file).empty(); };
  for (size_t first = 0; first < std::min(rows.size(), kMostTitles); ++first) {
    const std::vector<std::string>& cells = rows[first].cells;
    const size_t path = std::ranges::find_if(cells, names_file) - cells.begin();
    if (path == cells.size()) continue;
    const bool headed = first > 0 && rows[first - 1].cells.size() == cells.size();
    const std::optional<size_t> label =
        LabelColumnOf(headed ? &rows[first - 1] : nullptr, rows[first], path, file);
    if (!label) break;
    ImageList list;
    for (const io::Record& row : rows) {
      const bool title =
          row.line < rows[first].line && std::ranges::none_of(row.cells, HasImageEnding);
      if (title || row.cells.front().starts_with('#')) continue;
      Require(row.cells.size() == cells.size(), "{}:{}: this row has {} cells, and line {} has {}",
              file.string(), row.line, row.cells.size(), rows[first].line, cells.size());
      const io::Path found = Find(row.cells[path], file);
      list.images.push_back({found.empty() ? file.parent_path() / row.cells[path] : found,
                             row.cells[*label], row.line});
    }
    return list;
  }
  return std::nullopt;
}

ImageList ReadList(const io::Path& file, const std::string& encoding) {
  const std::string text = io::ReadEncodedText(io::InputFile(file), encoding);
  if (std::optional<ImageList> columns = ReadColumns(text, file)) return std::move(*columns);
  ImageList list;
  int64_t number = 1;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1, ++number) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = io::Trimmed(std::string_view(text).substr(at, end - at));
    if (line.find_first_not_of(",;") == std::string_view::npos) continue;
    ListedImage image = ParseLine(line, file);
    // Titles, a header and comments name no image.
    if (image.file.empty() && (list.images.empty() || line.starts_with('#'))) continue;
    Require(!image.file.empty(),
            "{}:{}: \"{:.60}\" names no image; a line has a path, and then a label", file.string(),
            number, line);
    image.line = number;
    list.images.push_back(std::move(image));
  }
  return list;
}

}  // namespace

bool HasImageEnding(const io::Path& file) {
  constexpr std::array<std::string_view, 5> kEndings = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
  return std::ranges::count(kEndings, Lowered(file.extension().string())) > 0;
}

ImageList ListImages(const io::Path& path, const std::string& encoding) {
  const bool folder = io::IsFolder(path);
  if (!folder && (HasImageEnding(path) || io::IsImage(io::StartOf(path)))) return {{{path}}};
  ImageList list = folder ? ListFolder(path) : ReadList(path, encoding);
  Require(!list.images.empty(), "{}: this {} no JPEG or PNG files{}", path.string(),
          folder ? "folder has" : "list names", folder ? "; for other data, name its file" : "");
  return list;
}

}  // namespace singa::data
