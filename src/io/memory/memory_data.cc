#include "io/memory/memory_data.h"

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <numeric>

#include "core/check.h"
#include "io/checksum.h"

namespace singa::io {
namespace {

constexpr std::string_view kMemoryPrefix = "memory:";

struct MemoryRegistry {
  std::mutex mutex;  // Guards the entries.
  std::map<std::string, std::shared_ptr<const MemoryData>> entries;

  /// It is never destroyed, as a program may free its data while it exits.
  static MemoryRegistry& Get() {
    static auto* const registry = new MemoryRegistry();
    return *registry;
  }
};

std::string_view CharactersOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void AddTexts(std::span<const std::string_view> texts, Checksum& digest) {
  static constexpr char kEnd = '\0';
  digest.AddInPieces([&](const auto& add) {
    for (const std::string_view text : texts) {
      add(text);
      add(std::string_view(&kEnd, 1));
    }
  });
}

void AddContent(const MemoryTable& table, Checksum& digest) {
  for (const MemoryColumn& column : table.columns) {
    digest.Add(column.name).Add(std::to_string(static_cast<int>(column.type)));
    if (HoldsText(column.type)) {
      AddTexts(MemoryArray{"", column.type, column.values, {table.rows}}.Texts(), digest);
      continue;
    }
    const size_t size = SizeOf(column.type);
    digest.AddInPieces([&](const auto& add) {
      const bool dense = std::cmp_equal(column.stride, size);
      for (int64_t row = 0; row < (dense ? 1 : table.rows); ++row)
        add(CharactersOf({column.values + row * column.stride, size * (dense ? table.rows : 1)}));
    });
  }
}

void AddContent(const MemoryJson& json, Checksum& digest) { digest.Add(json.text); }

void AddContent(const MemoryArrays& arrays, Checksum& digest) {
  for (const MemoryArray& array : arrays) {
    digest
        .Add(fmt::format("{} {} {}", array.name, static_cast<int>(array.type), array.column_major))
        .Add(CharactersOf(std::as_bytes(std::span(array.shape))));
    if (HoldsText(array.type)) {
      AddTexts(array.Texts(), digest);
    } else {
      digest.Add(CharactersOf(array.bytes()));
    }
  }
}

std::string NameOfData(const MemoryData& data, MemoryPath::Naming naming) {
  std::string name = fmt::format("{}{}", kMemoryPrefix, data.has_rows() ? "table" : "arrays");
  if (naming == MemoryPath::Naming::kByNumber) return name;
  Checksum digest;
  std::visit([&](const auto& content) { AddContent(content, digest); }, data.content);
  return name + "-" + digest.ToString();
}

}  // namespace

size_t SizeOf(ValueType type) {
  constexpr std::array<size_t, 13> kSizes = {4, 8, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1, sizeof(char*)};
  return kSizes.at(static_cast<size_t>(type));
}

std::span<const std::byte> MemoryArray::bytes() const {
  return {values, std::reduce(shape.begin(), shape.end(), SizeOf(type), std::multiplies<size_t>())};
}

std::vector<std::string_view> MemoryArray::Texts() const {
  std::vector<std::string_view> texts(shape.front());
  const char* packed = reinterpret_cast<const char*>(values);
  for (size_t i = 0; i < texts.size(); ++i) {
    const char* const text =
        type == ValueType::kText ? reinterpret_cast<const char* const*>(values)[i] : packed;
    texts[i] = text != nullptr ? text : "";
    if (type == ValueType::kPackedText) packed += texts[i].size() + 1;
  }
  return texts;
}

MemoryPath::MemoryPath(MemoryData data, Naming naming) {
  static std::atomic<uint64_t> count = 0;
  path_ = fmt::format("{}#{}", NameOfData(data, naming), ++count);
  MemoryRegistry& registry = MemoryRegistry::Get();
  const std::scoped_lock lock(registry.mutex);
  registry.entries.emplace(path_.native(), std::make_shared<const MemoryData>(std::move(data)));
}

MemoryPath::~MemoryPath() {
  MemoryRegistry& registry = MemoryRegistry::Get();
  const std::scoped_lock lock(registry.mutex);
  registry.entries.erase(path_.native());
}

bool IsMemoryPath(const Path& path) { return path.native().starts_with(kMemoryPrefix); }

std::shared_ptr<const MemoryData> FindInMemory(const Path& path) {
  if (!IsMemoryPath(path)) return nullptr;
  MemoryRegistry& registry = MemoryRegistry::Get();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.entries.find(path.native());
  return found != registry.entries.end() ? found->second : nullptr;
}

bool HasRowsInMemory(const Path& path) {
  const std::shared_ptr<const MemoryData> data = FindInMemory(path);
  return data != nullptr && data->has_rows();
}

void RequireStillInMemory(const Path& path) {
  if (!IsMemoryPath(path)) return;
  const std::string name = ContentNameOf(path);
  const std::shared_ptr<const MemoryData> data = FindInMemory(path);
  Require(data != nullptr || Exists(path),
          "the data \"{}\" was in a program's memory, and is in no file; give that data again, or "
          "name a file with the same content",
          name);
  Require(data == nullptr || name == NameOfData(*data, MemoryPath::Naming::kByNumber) ||
              name == NameOfData(*data, MemoryPath::Naming::kByContent),
          "the data in memory has changed since the job was given it; make the job again");
}

std::string ContentNameOf(const Path& path) {
  return path.native().substr(0, path.native().find('#'));
}

Path AbsoluteDataPath(const Path& path) {
  return IsMemoryPath(path) ? path : std::filesystem::absolute(path).lexically_normal();
}

}  // namespace singa::io
