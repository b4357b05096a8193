#include "predict/image/image_files.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/system/parallel.h"
#include "core/text.h"

namespace singa {

void ImageFiles::Add(const io::Path& path) {
  const auto list = std::make_shared<const data::ImageList>(
      data::ListImages(path, {data::ListOptions::Wanted::kPictures, options_.encoding}));
  if (options_.on_notice) std::ranges::for_each(list->notices, options_.on_notice);
  for (const data::ListedImage& image : list->images)
    files_.push_back({image.file, list, image.line});
}

std::vector<io::Path> ImageFiles::DistinctNames(const char* ending) const {
  std::vector<io::Path> names;
  names.reserve(files_.size());
  for (const File& file : files_)
    names.push_back(std::filesystem::absolute(file.path).lexically_normal());
  if (names.empty()) return names;
  io::Path shared = names.front().parent_path();
  std::map<std::string, int> counts;
  for (const io::Path& name : names) {
    while (*name.lexically_relative(shared).begin() == "..") shared = shared.parent_path();
    ++counts[Lowered(io::Path(name).replace_extension())];
  }
  for (io::Path& name : names) {
    if (counts[Lowered(io::Path(name).replace_extension())] == 1) name.replace_extension();
    name = name.lexically_relative(shared).concat(ending);
  }
  return names;
}

std::vector<size_t> ImageFiles::ForEach(
    size_t first, size_t count, const std::function<void(size_t, std::string_view)>& use) const {
  std::vector<std::string> faults(std::min(count, size() - first));
  ParallelFor(std::ssize(faults), options_.threads, [&](int64_t i) {
    const File& file = files_[first + i];
    try {
      file.list->Read(file.path, [&](std::string_view bytes) { use(first + i, bytes); });
    } catch (const InputError& error) {
      faults[i] = error.what();
      Require(skips_, "{}", faults[i]);
    }
  });
  std::vector<size_t> sound;
  for (size_t i = 0; i < faults.size(); ++i) {
    if (faults[i].empty()) {
      sound.push_back(first + i);
    } else if (options_.on_notice) {
      options_.on_notice(faults[i] + "; it is left out");
    }
  }
  return sound;
}

}  // namespace singa
