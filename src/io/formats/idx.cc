#include "io/formats/idx.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "io/formats/gzip.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

/// Returns fewer than `count` bytes only at the end. Memory grows with what is really there, so a
/// header that claims terabytes costs nothing.
std::vector<std::byte> ReadBytes(GzipReader& stream, size_t count) {
  constexpr size_t kChunk = size_t{1} << 26;
  std::vector<std::byte> bytes;
  for (size_t done = 0; done < count;) {
    const size_t size = done + std::min(kChunk, count - done);
    Reserve(stream.name(), bytes, size);
    bytes.resize(size);
    done += stream.ReadSome({reinterpret_cast<char*>(&bytes[done]), size - done});
    bytes.resize(done);
    if (done < size) break;
  }
  return bytes;
}

template <typename T>
T BigEndian(const std::byte* bytes) {
  T value{};
  std::reverse_copy(bytes, bytes + sizeof(T), reinterpret_cast<std::byte*>(&value));
  return value;
}

struct ElementType {
  std::byte code;
  size_t size;
  float (*read)(const std::byte*);
};

template <typename T>
constexpr ElementType Element(uint8_t code) {
  return {std::byte{code}, sizeof(T),
          [](const std::byte* bytes) { return static_cast<float>(BigEndian<T>(bytes)); }};
}

constexpr std::array kElementTypes = {Element<uint8_t>(0x08), Element<int8_t>(0x09),
                                      Element<int16_t>(0x0B), Element<int32_t>(0x0C),
                                      Element<float>(0x0D),   Element<double>(0x0E)};

/// Null unless `magic` is the first four bytes of an IDX file.
const ElementType* TypeOf(std::span<const std::byte> magic) {
  constexpr std::byte kZero{};
  if (magic.size() != 4 || magic[0] != kZero || magic[1] != kZero || magic[3] == kZero) {
    return nullptr;
  }
  const auto* type = std::ranges::find(kElementTypes, magic[2], &ElementType::code);
  return type == kElementTypes.end() ? nullptr : type;
}

Shape ReadShape(GzipReader& stream, size_t rank, const std::string& name) {
  const std::vector<std::byte> sizes = ReadBytes(stream, 4 * rank);
  Require(sizes.size() == 4 * rank, "{}: the file is cut off in its header", name);
  try {
    Shape shape;
    for (size_t axis = 0; axis < rank; ++axis) {
      shape.push_back(BigEndian<uint32_t>(&sizes[4 * axis]));
    }
    Require(shape.elements() > 0, "its shape {} holds no values", shape);
    return shape;
  } catch (const InputError& error) {
    Fail("{}: {}", name, error.what());
  }
}

}  // namespace

IdxArray ReadIdx(const Path& path) {
  const std::string name = path.string();
  GzipReader stream(path);
  const std::vector<std::byte> magic = ReadBytes(stream, 4);
  Require(magic.size() == 4 || !stream.cut_off(), "{}: the file is cut off in its header", name);
  const ElementType* type = TypeOf(magic);
  Require(type != nullptr,
          "{}: this is not an IDX file, which starts with two zero bytes, a type and a rank", name);
  const Shape shape = ReadShape(stream, std::to_integer<size_t>(magic[3]), name);

  const int64_t row_size = shape.Sample().elements();
  const size_t wanted = shape.elements() * type->size;
  std::vector<std::byte> raw = ReadBytes(stream, wanted);
  Require(raw.size() == wanted, "{}: the file is cut off in row {}; its header promises {} rows",
          name, raw.size() / type->size / row_size + 1, shape[0]);
  Require(ReadBytes(stream, 1).empty(),
          "{}: the file goes on after the {} rows that its header promises", name, shape[0]);
  Require(!stream.cut_off(), "{}: the file is cut off in its gzip checksum", name);
  if (type == kElementTypes.begin()) return {shape, DType::kUInt8, std::move(raw)};

  const int64_t count = shape.elements();
  RequireMemory(name, count * sizeof(float));
  std::vector<std::byte> floats(count * sizeof(float));
  for (int64_t i = 0; i < count; ++i) {
    const float value = type->read(&raw[i * type->size]);
    Require(std::isfinite(value), "{}: row {} holds {}, and every value must be a finite float",
            name, i / row_size + 1, value);
    std::memcpy(&floats[i * sizeof(float)], &value, sizeof(float));
  }
  return {shape, DType::kFloat32, std::move(floats)};
}

bool IsIdx(const Path& path) {
  GzipReader stream(path);
  return TypeOf(ReadBytes(stream, 4)) != nullptr;
}

}  // namespace singa::io
