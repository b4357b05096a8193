#include "data/image/image_check.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/check.h"
#include "core/system/parallel.h"
#include "data/dataset.h"
#include "data/image/channels.h"
#include "data/image/check_cache.h"
#include "data/observer.h"

namespace singa::data {
namespace {

struct FileToCheck {
  const io::Path* path;
  bool mask;
  ImageFacts* facts;
  std::optional<uint64_t> key = {};  ///< In the cache.
  uint64_t bytes = 0;
  bool known = false;  ///< Whether it is sound, and its facts are filled in.
  std::string fault = {};
};

/// It leaves out the channels that say nothing, as programs differ in which of those they save.
uint64_t HashOfPixels(io::Image image, const ChannelUse& use) {
  const int64_t channels = use.colour ? 3 : 1;
  if (channels != image.channels && !image.extra_band && !use.transparent)
    image = WithChannels(std::move(image), channels, 0);
  const std::array<int64_t, 2> size = {image.height, image.width};
  return HashOf(
      image.deep() ? std::as_bytes(std::span(image.reals)) : std::as_bytes(std::span(image.bytes)),
      HashOf(std::as_bytes(std::span(size))));
}

ImageFacts FactsOf(std::string_view bytes, bool mask) {
  ImageFacts facts{HashOf(std::as_bytes(std::span(bytes)))};
  // A JPEG shows all its faults at an eighth of its size.
  io::Image image = mask ? DecodeMask(bytes) : io::DecodeImage(bytes, {.least_side = 1});
  facts.size = image.full;
  if (mask) {
    facts.values = ValuesInMask(image);
    return facts;
  }
  const ChannelUse use(image);
  facts.deep = image.deep();
  facts.extra_band = image.extra_band;
  facts.colour = use.colour;
  facts.transparent = use.transparent;
  facts.only_grey = use.only_grey;
  const bool jpeg = bytes.starts_with("\xFF\xD8");
  facts.pixel_hash = jpeg ? facts.hash : HashOfPixels(std::move(image), use);
  return facts;
}

class ImageChecker {
 public:
  ImageChecker(const ImageList& list, int threads)
      : list_(list), threads_(threads), checked_(list.images.size()), cache_(list.source) {
    for (size_t i = 0; i < checked_.size(); ++i) {
      files_.push_back({&list.images[i].file, false, &checked_[i].picture});
      if (list.has_masks) files_.push_back({&list.images[i].mask, true, &checked_[i].mask});
    }
    ParallelFor(std::ssize(files_), threads, [&](int64_t i) {
      FileToCheck& file = files_[i];
      const std::optional<io::FileTree::Stamp> stamp = list.tree->StampOf(*file.path);
      if (!stamp) return;
      file.key = stamp->hash + (file.mask ? 1 : 0);
      file.bytes = stamp->size;
    });
  }

  std::vector<CheckedImage> Run() && {
    const bool remembers = IsLarge(Unknown());
    if (remembers) Recall();
    if (remembers && !Unknown().empty()) {
      cache_.Lock([&] { RequireGoingOn(); });
      Recall();
    }
    const std::vector<FileToCheck*> unknown = Unknown();
    const auto remember = [&] {
      if (remembers && std::ranges::any_of(unknown, &FileToCheck::known)) Remember();
    };
    try {
      Decode(unknown);
    } catch (...) {
      remember();
      throw;
    }
    remember();
    for (size_t i = 0; i < checked_.size(); ++i) checked_[i].fault = FaultOf(i);
    return std::move(checked_);
  }

 private:
  void RequireGoingOn() const {
    Require<Error>(stop_ == nullptr || !*stop_, "{}", ScopedStop::kStoppedEarly);
  }

  std::vector<FileToCheck*> Unknown() {
    std::vector<FileToCheck*> unknown;
    for (FileToCheck& file : files_) {
      if (!file.known) unknown.push_back(&file);
    }
    return unknown;
  }

  /// A check of fewer is over before anybody would wait for it.
  static bool IsLarge(std::span<FileToCheck* const> files) {
    constexpr size_t kManyFiles = 1000;
    constexpr uint64_t kManyBytes = uint64_t{1} << 20;
    uint64_t bytes = 0;
    for (const FileToCheck* file : files) bytes += file->bytes;
    return files.size() >= kManyFiles || bytes >= kManyBytes;
  }

  void Recall() {
    const CheckCache::Entries entries = cache_.Load();
    for (FileToCheck& file : files_) {
      const auto found = file.key ? entries.find(*file.key) : entries.end();
      if (found == entries.end()) continue;
      *file.facts = found->second;
      file.known = true;
    }
  }

  void Remember() const {
    CheckCache::Entries entries;
    for (const FileToCheck& file : files_) {
      if (file.known && file.key) entries.emplace(*file.key, *file.facts);
    }
    cache_.Save(entries);
  }

  void Decode(std::span<FileToCheck* const> files) const {
    const DataObserver observer = CurrentDataObserver();
    const bool reports = IsLarge(files);
    std::atomic<int64_t> done = 0;
    if (reports) observer.on_progress({list_.source, 0, std::ssize(files)});
    ParallelFor(std::ssize(files), threads_, [&](int64_t i) {
      RequireGoingOn();
      FileToCheck& file = *files[i];
      try {
        list_.Read(*file.path,
                   [&](std::string_view bytes) { *file.facts = FactsOf(bytes, file.mask); });
        file.known = true;
      } catch (const InputError& error) {
        file.fault = error.what();
      }
      if (reports) observer.on_progress({list_.source, ++done, std::ssize(files)});
    });
  }

  std::string FaultOf(size_t index) const {
    const ListedImage& image = list_.images[index];
    const std::string line = image.line > 0 ? fmt::format("{}:{}: ", list_.source, image.line) : "";
    const FileToCheck& picture = files_[list_.has_masks ? 2 * index : index];
    if (!picture.known) return line + picture.fault;
    if (!list_.has_masks) return {};
    if (image.mask.empty()) return list_.Locate(image) + ": it has no mask";
    const FileToCheck& mask = files_[2 * index + 1];
    if (!mask.known) return line + mask.fault;
    const io::ImageSize& own = picture.facts->size;
    const io::ImageSize& other = mask.facts->size;
    if (own == other) return {};
    return fmt::format("{}: it has {} by {} pixels, and its mask {} has {} by {}",
                       list_.Locate(image), own.width, own.height, image.mask.string(), other.width,
                       other.height);
  }

  const ImageList& list_;
  const int threads_;
  const std::atomic<bool>* const stop_ = ScopedStop::Flag();
  std::vector<CheckedImage> checked_;
  std::vector<FileToCheck> files_;
  CheckCache cache_;
};

}  // namespace

std::vector<CheckedImage> CheckImages(const ImageList& list, int threads) {
  return ImageChecker(list, threads).Run();
}

}  // namespace singa::data
