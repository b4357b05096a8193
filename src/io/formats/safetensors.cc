#include "io/formats/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/bfloat16.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "io/checksum.h"
#include "io/formats/float16.h"
#include "io/json.h"
#include "io/limits.h"

namespace singa::io {
namespace {

static_assert(std::endian::native == std::endian::little, "stored numbers are little-endian");

using Json = nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kChecksumKey = "singa.checksum";

/// Covers the content and not the bytes, so it holds after another library saves the file again.
std::string ChecksumOf(const TensorFile& file, const LazyBytes::Visitor& visit) {
  Checksum checksum;
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) checksum.Add(key).Add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    checksum.Add(name).Add(tensor.dtype).Add(fmt::format("{}", fmt::join(tensor.shape, ",")));
    tensor.bytes.AddTo(checksum, visit);
  }
  return checksum.ToString();
}

/// The name of a type has its width, as in "BF16" and "F8_E4M3". 0 if it does not.
uint64_t BitsOf(std::string_view dtype) {
  if (dtype == "BOOL") return 8;
  dtype.remove_prefix(std::min(dtype.size(), dtype.find_first_of("0123456789")));
  uint64_t bits = 0;
  std::from_chars(dtype.data(), dtype.data() + dtype.size(), bits);
  return bits;
}

template <typename Stored, auto kWiden>
std::vector<float> Convert(const LazyBytes& bytes, int64_t first, int64_t count) {
  std::vector<float> values(count);
  float* next = values.data();
  bytes.Slice(first * sizeof(Stored), count * sizeof(Stored))
      .ForEachChunk([&next](std::string_view chunk) {
        const size_t size = chunk.size() / sizeof(Stored);
        float* const out = std::exchange(next, next + size);
#pragma omp simd
        for (size_t i = 0; i < size; ++i) {
          Stored value{};
          std::memcpy(&value, chunk.data() + i * sizeof(Stored), sizeof(Stored));
          out[i] = kWiden(value);
        }
      });
  return values;
}

float Narrowed(double value) { return static_cast<float>(value); }

/// `Bits` holds a float32, or its upper half.
template <typename Bits>
bool AreFinite(const LazyBytes& bytes) {
  constexpr auto kExponent = static_cast<Bits>(Bits{0x7F80} << (8 * sizeof(Bits) - 16));
  Bits infinite = 0;
  bytes.ForEachChunk([&infinite](std::string_view chunk) {
    Bits found = 0;
#pragma omp simd reduction(| : found)
    for (size_t i = 0; i < chunk.size() / sizeof(Bits); ++i) {
      Bits value = 0;
      std::memcpy(&value, chunk.data() + i * sizeof(Bits), sizeof(Bits));
      found |= static_cast<Bits>((value & kExponent) == kExponent);
    }
    infinite |= found;
  });
  return infinite == 0;
}

int64_t CountElements(const StoredTensor& tensor) {
  return static_cast<int64_t>(tensor.bytes.size() * 8 /
                              std::max<uint64_t>(BitsOf(tensor.dtype), 1));
}

StoredTensor ParseTensor(const std::string& name, const Json& entry, const LazyBytes& data) {
  Require(!HasStrayReal(entry.at("shape")) && !HasStrayReal(entry.at("data_offsets")),
          "the shape or place of \"{}\" is not in whole numbers", name);
  StoredTensor tensor{entry.at("dtype"), entry.at("shape")};
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  Require(begin <= end && end <= data.size(), "it is cut off in the tensor \"{}\"", name);
  uint64_t bits = BitsOf(tensor.dtype);
  Require(bits > 0, "the tensor \"{}\" has the unknown type \"{}\"", name, tensor.dtype);
  for (const int64_t size : tensor.shape) {
    Require(size >= 0 && !__builtin_mul_overflow(bits, size, &bits),
            "the tensor \"{}\" has an impossible shape", name);
  }
  Require(bits == 8 * (end - begin), "the tensor \"{}\" has {} bytes, and its shape needs {}", name,
          end - begin, (bits + 7) / 8);
  tensor.bytes = data.Slice(begin, end - begin);
  return tensor;
}

/// From the first nine bytes or more of a file of `size` bytes.
uint64_t HeaderSizeOf(std::string_view start, uint64_t size) {
  uint64_t header_size = 0;
  Require(start.size() >= sizeof(header_size), "it has only {} bytes", start.size());
  std::memcpy(&header_size, start.data(), sizeof(header_size));
  Require(start.substr(sizeof(header_size)).starts_with('{'), "it does not start with a header");
  Require(header_size <= size - sizeof(header_size), "it is cut off in its header");
  Require(header_size <= kMaxTensorHeaderBytes, "its header has {} bytes, and the most is {}",
          header_size, kMaxTensorHeaderBytes);
  return header_size;
}

TensorFile Parse(const LazyBytes& bytes) {
  constexpr uint64_t kLengthBytes = sizeof(uint64_t);
  const uint64_t header_size = HeaderSizeOf(
      bytes.Slice(0, std::min(bytes.size(), kLengthBytes + 1)).ToString(), bytes.size());
  const std::string header = bytes.Slice(kLengthBytes, header_size).ToString();
  const LazyBytes data =
      bytes.Slice(kLengthBytes + header_size, bytes.size() - kLengthBytes - header_size);
  const size_t last = header.find_last_not_of(' ');
  Require(last != std::string::npos && header[last] == '}', "its header is malformed");
  Require(IsShallowJson(header), "its header is nested more than {} deep", kMaxJsonNesting);

  TensorFile file;
  size_t used = 0;
  const Json entries = Json::parse(header);
  for (const auto& [name, entry] : entries.items()) {
    if (name == kMetadataKey) {
      if (!entry.is_null()) entry.get_to(file.metadata);
      continue;
    }
    used += (file.tensors[name] = ParseTensor(name, entry, data)).bytes.size();
    Require(used <= data.size(), "its tensors overlap");
  }
  Require(used == data.size(), "it has {} bytes that belong to no tensor", data.size() - used);
  return file;
}

TensorFile Verified(TensorFile file) {
  const auto ours = [](const auto& entry) { return entry.first.starts_with("singa."); };
  if (std::ranges::any_of(file.metadata, ours)) {
    const auto stored = file.metadata.find(kChecksumKey);
    Require(stored != file.metadata.end() && stored->second == ChecksumOf(file, {}),
            "its checksum does not match");
  }
  return file;
}

/// Puts the name of the file before what `read` finds wrong.
template <typename Read>
auto Blaming(std::string_view name, Read read) {
  constexpr const char* kVerdict = "the file is damaged, or is not in safetensors format";
  try {
    return read();
  } catch (const InputError& error) {
    Fail("{}: {}: {}", name, kVerdict, error.what());
  } catch (const Json::exception&) {
    Fail("{}: {}: its header is malformed", name, kVerdict);
  }
}

LazyBytes Open(const Path& path) {
  constexpr uint64_t kMostInMemory = uint64_t{2} << 20;
  const auto file = std::make_shared<const InputFile>(path);
  // A pipe has no size, and can be read only once.
  return file->size() <= kMostInMemory ? file->ReadAll() : LazyBytes::Of(file);
}

/// With its length before it. Every checksum gives a header of the same length.
std::string HeaderOf(const TensorFile& file, const std::string& checksum) {
  Json entries = {{kMetadataKey, file.metadata}};
  entries[kMetadataKey][kChecksumKey] = checksum;
  size_t offset = 0;
  for (const auto& [name, tensor] : file.tensors) {
    entries[name] = {{"dtype", tensor.dtype},
                     {"shape", tensor.shape},
                     {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string header;
  try {
    header = entries.dump();
  } catch (const Json::exception& error) {
    Fail("the names in a model must be UTF-8 text: {}", error.what());
  }
  // The first tensor then starts a cache line of a mapped file.
  constexpr int64_t kLineBytes = 64;
  header.resize(CeilDivide(std::ssize(header) + 8, kLineBytes) * kLineBytes - 8, ' ');
  Require(header.size() <= kMaxTensorHeaderBytes,
          "the model's job, names and vocabulary take {} bytes, and safetensors allows {}",
          header.size(), kMaxTensorHeaderBytes);
  const uint64_t size = header.size();
  return header.insert(0, reinterpret_cast<const char*>(&size), sizeof(size));
}

}  // namespace

int64_t StoredTensor::size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

StoredTensor StoredTensor::FromFloats(std::span<const int64_t> shape,
                                      std::span<const float> values) {
  return {"F32",
          {shape.begin(), shape.end()},
          std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes())};
}

std::vector<float> StoredTensor::ToFloats() const { return ToFloats(0, CountElements(*this)); }

std::vector<float> StoredTensor::ToFloats(int64_t first, int64_t count) const {
  if (dtype == "F16") return Convert<uint16_t, FromFloat16>(bytes, first, count);
  if (dtype == "BF16") return Convert<uint16_t, FromBFloat16>(bytes, first, count);
  if (dtype == "F64") return Convert<double, Narrowed>(bytes, first, count);
  Require(dtype == "F32", "it is stored as {}, and F32, F16, BF16 or F64 is needed", dtype);
  std::vector<float> values(count);
  bytes.Read(first * sizeof(float), std::as_writable_bytes(std::span(values)));
  return values;
}

bool StoredTensor::IsFinite() const {
  if (dtype == "F32") return AreFinite<uint32_t>(bytes);
  if (dtype == "BF16") return AreFinite<uint16_t>(bytes);
  constexpr int64_t kAtOnce = LazyBytes::kChunkBytes / sizeof(float);
  const int64_t count = CountElements(*this);
  for (int64_t first = 0; first < count; first += kAtOnce) {
    if (!std::ranges::all_of(ToFloats(first, std::min(kAtOnce, count - first)),
                             [](float value) { return std::isfinite(value); }))
      return false;
  }
  return true;
}

std::string DigestOf(const TensorFile& file) { return ChecksumOf(file, {}); }

std::string StatedDigestOf(const TensorFile& file) {
  const auto stated = file.metadata.find(kChecksumKey);
  return stated != file.metadata.end() ? stated->second : "";
}

Content StreamTensors(const TensorFile& file) {
  return [&file](Output& output) {
    // The checksum is of the very bytes that are written, even while Hogwild's workers change them.
    output.Append(HeaderOf(file, Checksum().ToString()));
    const std::string checksum =
        ChecksumOf(file, [&](std::string_view chunk) { output.Append(chunk); });
    output.Overwrite(0, HeaderOf(file, checksum));
  };
}

std::string SerializeTensors(const TensorFile& file) { return BytesOf(StreamTensors(file)); }

TensorFile ParseTensors(std::string_view bytes, std::string_view name) {
  return Blaming(name, [&] { return Verified(Parse(std::string(bytes))); });
}

TensorFile ReadTensors(const Path& path) {
  const LazyBytes bytes = Open(path);
  return Blaming(path.string(), [&] { return Verified(Parse(bytes)); });
}

TensorFile ReadMetadata(const Path& path) {
  const LazyBytes bytes = Open(path);
  return {Blaming(path.string(), [&] { return Parse(bytes); }).metadata};
}

}  // namespace singa::io
