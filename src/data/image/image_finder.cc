#include "data/image/image_finder.h"

#include <algorithm>
#include <deque>

#include "core/check.h"
#include "core/text.h"
#include "data/image/file_names.h"

namespace singa::data {
namespace {

/// A spreadsheet turns the id "007" into 7, and pandas may write 7.0.
std::string KeyOfStem(std::string stem) {
  if (stem.ends_with(".0")) stem.resize(stem.size() - 2);
  if (!stem.empty() && stem.find_first_not_of("0123456789") == std::string::npos)
    stem.erase(0, std::min(stem.find_first_not_of('0'), stem.size() - 1));
  return Lowered(std::move(stem));
}

}  // namespace

io::Path ImageFinder::AsWritten(std::string written) const {
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (const io::Path& path : {list_.parent_path() / written, io::Path(written)}) {
      if (tree_.IsFile(path)) return path;
    }
    std::ranges::replace(written, '\\', '/');
  }
  return {};
}

const std::multimap<std::string, io::Path>& ImageFinder::index() const {
  constexpr int kDeepest = 3;
  constexpr int kMostFolders = 4096;
  if (index_) return *index_;
  auto& index = index_.emplace();
  std::deque<std::pair<io::Path, int>> folders = {{list_.parent_path(), 0}};
  for (int visited = 0; !folders.empty() && visited < kMostFolders;
       ++visited, folders.pop_front()) {
    const auto& [folder, depth] = folders.front();
    std::vector<io::Path> entries;
    try {
      entries = tree_.EntriesOf(folder.empty() ? "." : folder);
    } catch (const InputError&) {
      continue;  // It is someone else's. A picture that is missed for that is reported.
    }
    for (const io::Path& entry : entries) {
      const io::Path path = folder / entry.filename();
      if (IsClutter(path)) continue;
      if (HasImageEnding(path)) {
        index.emplace(KeyOfStem(path.stem()), path);
      } else if (depth < kDeepest && tree_.IsFolder(path)) {
        folders.emplace_back(path, depth + 1);
      }
    }
  }
  return index;
}

std::vector<io::Path> ImageFinder::ByName(std::string written) const {
  std::ranges::replace(written, '\\', '/');
  const io::Path name = io::Path(Lowered(std::move(written))).lexically_normal();
  const bool has_ending = HasImageEnding(name);
  std::vector<io::Path> found;
  const auto [first, last] =
      index().equal_range(KeyOfStem(has_ending ? name.stem() : name.filename()));
  for (auto at = first; at != last; ++at) {
    const io::Path path = Lowered(at->second);
    if ((!has_ending || path.extension() == name.extension()) &&
        (!name.has_parent_path() || path.parent_path().filename() == name.parent_path().filename()))
      found.push_back(at->second);
  }
  return found;
}

std::string ImageFinder::FolderOf(const io::Path& file) const {
  return file.lexically_relative(list_.parent_path() / ".").parent_path();
}

int ImageFinder::FitOfPart(const io::Path& file) const {
  const DataPart named = PartNamedBy(list_.stem());
  const DataPart part = PartNamedBy(FolderOf(file));
  if (part == (named == DataPart::kNone ? DataPart::kTraining : named)) return 2;
  return part == DataPart::kNone ? 1 : 0;
}

bool ImageFinder::PartsShareIds() const {
  if (!shared_ids_) {
    const auto differ = [&](const auto& a, const auto& b) {
      return a.first == b.first && std::abs(FitOfPart(a.second) - FitOfPart(b.second)) == 2;
    };
    shared_ids_ = std::ranges::adjacent_find(index(), differ) != index().end();
  }
  return *shared_ids_;
}

io::Path ImageFinder::Find(const std::string& written, bool mask) const {
  if (io::Path file = AsWritten(written); !file.empty()) return file;
  std::vector<io::Path> found = ByName(written);
  if (PartsShareIds())
    std::erase_if(found, [&](const io::Path& file) { return FitOfPart(file) == 0; });
  const auto fit = [&](const io::Path& file) {
    return std::tuple(NamesMasks(FolderOf(file)) == mask, FitOfPart(file),
                      file.stem() == io::Path(written).stem());
  };
  if (found.empty()) return list_.parent_path() / written;
  std::ranges::sort(found, std::greater(), fit);
  Require(found.size() == 1 || fit(found[0]) != fit(found[1]),
          "{}: \"{}\" could be {} or {}; write its path, with the ending", list_.string(), written,
          found.front().string(), found[std::min<size_t>(1, found.size() - 1)].string());
  return found.front();
}

}  // namespace singa::data
