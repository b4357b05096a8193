#include "c_api/data.h"

#include <algorithm>

#include "c_api/status.h"
#include "io/limits.h"
#include "singa/core/shape.h"

namespace singa::c_api {
namespace {

/// The two enums have the same order.
io::ValueType ValueTypeOf(int32_t type) {
  static_assert(SINGA_UINT8 == static_cast<int>(io::ValueType::kUInt8) &&
                SINGA_PACKED_TEXT == static_cast<int>(io::ValueType::kPackedText));
  Require(type >= 0 && type <= SINGA_PACKED_TEXT, "{} is no SingaType", type);
  return static_cast<io::ValueType>(type);
}

/// The pointer may be null if there are none.
template <typename Item>
std::span<const Item> ItemsAt(const Item* items, size_t count, std::string_view name) {
  return {count > 0 ? NotNull(items, name) : items, count};
}

io::MemoryColumn ColumnOf(const SingaColumn& column, int64_t rows) {
  const std::string name = NotNull(column.name, "columns[].name");
  Require(column.values != nullptr || rows == 0, "the values of the column \"{}\" are null", name);
  const io::ValueType type = ValueTypeOf(column.type);
  return {name, type, static_cast<const std::byte*>(column.values),
          type == io::ValueType::kPackedText ? 0 : static_cast<int64_t>(io::SizeOf(type))};
}

io::MemoryArray ArrayOf(const SingaTensor& tensor) {
  constexpr uint64_t kMostValues = uint64_t{1} << 56;
  Require(tensor.rank >= 1 && std::cmp_less_equal(tensor.rank, Shape::kMaxRank),
          "an array has {} axes, and must have from 1 to {}, of which the first counts the samples",
          tensor.rank, Shape::kMaxRank);
  const std::span shape(NotNull(tensor.shape, "tensors[].shape"), tensor.rank);
  uint64_t values = 1;
  for (const int64_t size : shape) {
    Require(size >= 0 && !__builtin_mul_overflow(values, size, &values) && values <= kMostValues,
            "an array has an axis of the size {}, which is impossible", size);
  }
  Require(tensor.values != nullptr || values == 0, "the values of an array are null");
  const io::ValueType type = ValueTypeOf(tensor.type);
  Require(!io::HoldsText(type) || tensor.rank == 1, "an array of texts must have one axis");
  return {tensor.name != nullptr ? tensor.name : "",
          type,
          static_cast<const std::byte*>(tensor.values),
          {shape.begin(), shape.end()},
          tensor.column_major != 0 && tensor.rank > 1};
}

}  // namespace

DataPath::DataPath(const SingaData& data) {
  if (const auto* const held = std::get_if<io::MemoryData>(&data.content)) {
    memory_ = std::make_unique<const io::MemoryPath>(*held, io::MemoryPath::Naming::kByContent);
    return;
  }
  const auto* const files = std::get_if<Files>(&data.content);
  Require(files != nullptr,
          "a list of texts or of images has no labels; give a table with a column of them, or a "
          "folder");
  Require(files->size() == 1, "this takes one file or folder, and was given {}", files->size());
  file_ = files->front();
  Require(!file_.empty(), "the path of the data is empty");
}

}  // namespace singa::c_api

SingaStatus SingaDataFromFiles(const char* const* paths, size_t count, SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    api::Files files;
    for (const char* path : api::ItemsAt(paths, count, "paths"))
      files.emplace_back(api::NotNull(path, "paths[]"));
    return new SingaData{std::move(files)};
  });
}

SingaStatus SingaDataFromColumns(const SingaColumn* columns, size_t count, int64_t rows,
                                 SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    singa::Require(count > 0 && count <= singa::io::kMaxColumns && rows >= 0,
                   "a table cannot have {} rows of {} columns", rows, count);
    singa::io::MemoryTable table{.rows = rows};
    for (const SingaColumn& column : api::ItemsAt(columns, count, "columns"))
      table.columns.push_back(api::ColumnOf(column, rows));
    return new SingaData{singa::io::MemoryData{std::move(table)}};
  });
}

SingaStatus SingaDataFromJson(const char* json, size_t size, SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    return new SingaData{
        singa::io::MemoryData{singa::io::MemoryJson{{api::NotNull(json, "json"), size}}}};
  });
}

SingaStatus SingaDataFromTensors(const SingaTensor* tensors, size_t count, SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    singa::Require(count > 0, "there are no arrays");
    singa::io::MemoryArrays arrays;
    for (const SingaTensor& tensor : api::ItemsAt(tensors, count, "tensors")) {
      singa::io::MemoryArray array = api::ArrayOf(tensor);
      singa::Require(count == 1 || (!array.name.empty() &&
                                    std::ranges::count(arrays, array.name,
                                                       &singa::io::MemoryArray::name) == 0),
                     "each of several arrays needs a name of its own");
      arrays.push_back(std::move(array));
    }
    return new SingaData{singa::io::MemoryData{std::move(arrays)}};
  });
}

SingaStatus SingaDataFromTexts(const char* const* texts, const char* const* seconds, size_t count,
                               SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    const api::Texts own{api::ItemsAt(texts, count, "texts"),
                         {seconds, seconds != nullptr ? count : 0}};
    for (const char* text : own.firsts) api::NotNull(text, "texts[]");
    for (const char* text : own.seconds) api::NotNull(text, "seconds[]");
    return new SingaData{own};
  });
}

SingaStatus SingaDataFromImages(const SingaBytes* images, size_t count, SingaData** data) {
  namespace api = singa::c_api;
  return api::Returning(data, [&] {
    api::Images own;
    for (const SingaBytes& image : api::ItemsAt(images, count, "images"))
      own.emplace_back(static_cast<const char*>(api::NotNull(image.bytes, "images[].bytes")),
                       image.size);
    return new SingaData{std::move(own)};
  });
}

void SingaDataFree(SingaData* data) { delete data; }
