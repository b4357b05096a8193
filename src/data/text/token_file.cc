#include "data/text/token_file.h"

#include <array>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "io/formats/npy.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

template <typename Id>
int32_t CheckedId(Id id, size_t index, int64_t most, const std::string& source) {
  const auto value = static_cast<double>(id);
  Require(value >= 0 && value < static_cast<double>(most) && value == std::floor(value),
          "{}: token {} is {}, and not an id from 0 to {}", source, index + 1, id, most - 1);
  return static_cast<int32_t>(id);
}

template <typename Id>
std::vector<int32_t> BareIds(std::string_view bytes, int64_t most, const std::string& source) {
  Require(bytes.size() % sizeof(Id) == 0,
          "{}: its {} bytes are not a whole number of ids of {} bytes each", source, bytes.size(),
          sizeof(Id));
  std::vector<int32_t> ids(bytes.size() / sizeof(Id));
  for (size_t i = 0; i < ids.size(); ++i) {
    Id id = 0;
    std::memcpy(&id, &bytes[i * sizeof(Id)], sizeof(Id));
    ids[i] = CheckedId(id, i, most, source);
  }
  return ids;
}

std::vector<int32_t> ArrayIds(std::string bytes, int64_t most, const std::string& source) {
  const std::vector<float> values =
      io::NpyArray(io::ByteRange(std::move(bytes)), source).ToFloats();
  std::vector<int32_t> ids(values.size());
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = CheckedId(values[i], i, most, source);
  return ids;
}

/// llm.c's files start with 256 integers: a mark that also gives the width, a version and a count.
std::string_view AfterHeader(std::string_view bytes, size_t width, const std::string& source) {
  constexpr int32_t kNarrowMark = 20240520;
  constexpr int32_t kWideMark = 20240801;
  std::array<int32_t, 256> header{};
  if (bytes.size() < sizeof(header)) return bytes;
  std::memcpy(header.data(), bytes.data(), sizeof(header));
  if (header[0] != kNarrowMark && header[0] != kWideMark) return bytes;
  Require((header[0] == kNarrowMark) == (width == 2), "{}: by its header, it needs unit: {}",
          source, width == 2 ? "kInt32" : "kUInt16");
  bytes.remove_prefix(sizeof(header));
  Require(std::cmp_equal(bytes.size() / width, header[2]),
          "{}: its header counts {} tokens, and it has {}", source, header[2],
          bytes.size() / width);
  return bytes;
}

}  // namespace

std::vector<int32_t> ReadTokenFile(const io::Path& path, size_t width, int64_t most) {
  const std::string source = path.string();
  std::string bytes = io::InputFile(path).ReadAll();
  io::RequireMemory(source, bytes.size() / width * sizeof(int32_t));
  if (bytes.starts_with("\x93NUMPY")) return ArrayIds(std::move(bytes), most, source);
  Require(!bytes.starts_with("PK\x03\x04") && !bytes.starts_with("\x1F\x8B\x08"),
          "{}: this is an archive, such as an .npz, a .pt or a .gz; write the ids with numpy.save",
          source);
  const std::string_view ids = AfterHeader(bytes, width, source);
  return width == 2 ? BareIds<uint16_t>(ids, most, source) : BareIds<int32_t>(ids, most, source);
}

}  // namespace singa::data
