#include "data/image/check_cache.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <cstring>
#include <thread>

#include "core/check.h"
#include "core/system/module_path.h"
#include "data/dataset.h"

namespace singa::data {
namespace {

/// It changes whenever ImageFacts does, or what counts as a sound file.
constexpr uint64_t kCacheVersion = 2;

uint64_t HashOfText(std::string_view text) {
  return HashOf(std::as_bytes(std::span(text)), kCacheVersion);
}

}  // namespace

CheckCache::CheckCache(const std::string& source) {
  io::Path caches = Environment("XDG_CACHE_HOME");
  if (const io::Path home = Environment("HOME"); caches.empty() && !home.empty())
    caches = home / ".cache";
  std::error_code ignored;
  const io::Path whole =
      std::filesystem::weakly_canonical(std::filesystem::absolute(source, ignored), ignored);
  if (caches.is_absolute())
    path_ = caches / "singa/checked" / fmt::format("{:016x}", HashOfText(whole.native()));
}

/// The file has the hash of its rest, and then an array in CBOR with an array for each entry.
CheckCache::Entries CheckCache::Load() const {
  std::string content;
  try {
    content = io::InputFile(path_).ReadAll();
  } catch (const Error&) {
    return {};
  }
  uint64_t hash = 0;
  const std::string_view body =
      std::string_view(content).substr(content.copy(reinterpret_cast<char*>(&hash), sizeof(hash)));
  if (hash != HashOfText(body)) return {};
  Entries entries;
  for (const nlohmann::json& row : nlohmann::json::from_cbor(body)) {
    ImageFacts& facts = entries[row.at(0)];
    facts = {row.at(1), {row.at(2), row.at(3)}, row.at(4), row.at(5), row.at(6), row.at(7)};
    if (row.at(8) >= 0) facts.only_grey = row.at(8).get<int>();
    for (const nlohmann::json& value : row.at(9))
      facts.values.push_back({value.at(0), value.at(1), value.at(2), value.at(3)});
    facts.pixel_hash = row.at(10);
  }
  return entries;
}

void CheckCache::Lock(const std::function<void()>& meanwhile) {
  if (path_.empty()) return;
  const auto try_lock = [&] {
    try {
      io::MakeFolder(path_.parent_path());
      if (lock_ == nullptr) lock_ = std::make_unique<io::OutputFile>(path_.native() + ".lock");
      return lock_->TryLock();
    } catch (const Error&) {
      return true;
    }
  };
  while (!try_lock()) {
    meanwhile();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void CheckCache::Save(const Entries& entries) const {
  if (lock_ == nullptr) return;
  nlohmann::json rows = nlohmann::json::array();
  for (const auto& [key, facts] : entries) {
    nlohmann::json values = nlohmann::json::array();
    for (const auto& [number, colour, pixels, runs] : facts.values)
      values.push_back({number, colour, pixels, runs});
    rows.push_back({key, facts.hash, facts.size.height, facts.size.width, facts.deep,
                    facts.extra_band, facts.colour, facts.transparent, facts.only_grey.value_or(-1),
                    std::move(values), facts.pixel_hash});
  }
  std::string body;
  nlohmann::json::to_cbor(rows, body);
  const uint64_t hash = HashOfText(body);
  try {
    io::WriteDurably(path_, std::string(reinterpret_cast<const char*>(&hash), sizeof(hash)) + body);
  } catch (const Error&) {
    return;
  }
}

}  // namespace singa::data
