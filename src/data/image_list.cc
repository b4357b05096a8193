#include "data/image_list.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/text.h"
#include "io/image.h"
#include "io/table_file.h"

namespace singa::data {
namespace {

namespace fs = std::filesystem;

std::string EndingOf(const io::Path& file) {
  std::string ending = file.extension().string();
  for (char& letter : ending)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return ending;
}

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
  std::error_code error;
  std::vector<io::Path> entries;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error))
    entries.push_back(at->path());
  Require(!error, "{}: cannot read this folder: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  for (const io::Path& entry : entries) {
    const std::string name = entry.filename().string();
    if (IsClutter(name)) continue;
    if (fs::is_directory(entry, error)) {
      Walk(entry, depth == 0 ? name : label, depth + 1, list, others);
    } else if (HasImageEnding(entry) ||
               (fs::is_regular_file(entry, error) && io::IsImage(io::StartOf(entry)))) {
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
    list.notices.push_back(fmt::format("{} files are neither JPEG nor PNG, and are left out: {}",
                                       others.size(), ListSome(others, 3)));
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

ImageList ReadList(const io::Path& file) {
  const std::string text = io::ReadUsersText(file);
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
  return std::ranges::count(kEndings, EndingOf(file)) > 0;
}

ImageList ListImages(const io::Path& path) {
  std::error_code ignored;
  const bool folder = fs::is_directory(path, ignored);
  if (!folder && (HasImageEnding(path) || io::IsImage(io::StartOf(path)))) return {{{path}}};
  ImageList list = folder ? ListFolder(path) : ReadList(path);
  Require(!list.images.empty(), "{}: this {} no JPEG or PNG files", path.string(),
          folder ? "folder has" : "list names");
  return list;
}

}  // namespace singa::data
