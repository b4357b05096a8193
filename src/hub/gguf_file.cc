#include "hub/gguf_file.h"

#include <map>
#include <ranges>

#include "core/check.h"

namespace singa::hub {
namespace {

constexpr std::string_view kGgufMagic = "GGUF";
constexpr uint32_t kGgufVersion = 3;
constexpr uint32_t kUInt32Key = 4, kInt32Key = 5, kFloatKey = 6, kBoolKey = 7, kStringKey = 8,
                   kArrayKey = 9;

template <typename Number>
void PutNumber(Number number, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void PutString(std::string_view text, std::string& bytes) {
  PutNumber<uint64_t>(text.size(), bytes);
  bytes += text;
}

/// What follows so many bytes, as each tensor starts at a multiple of 32.
std::string PaddingAfter(uint64_t size) {
  std::string zeros(-size % 32, '\0');
  return zeros;
}

}  // namespace

bool GgufFile::IsAt(const io::Path& path) {
  try {
    return io::StartOf(path).starts_with(kGgufMagic);
  } catch (const InputError&) {
    return false;
  }
}

void GgufFile::StartKey(std::string_view key, uint32_t type) {
  ++key_count_;
  PutString(key, keys_);
  PutNumber(type, keys_);
}

void GgufFile::StartList(std::string_view key, uint32_t type, uint64_t count) {
  StartKey(key, kArrayKey);
  PutNumber(type, keys_);
  PutNumber(count, keys_);
}

void GgufFile::SetNumber(std::string_view key, int64_t value) {
  StartKey(key, kUInt32Key);
  PutNumber(static_cast<uint32_t>(value), keys_);
}

void GgufFile::SetReal(std::string_view key, double value) {
  StartKey(key, kFloatKey);
  PutNumber(static_cast<float>(value), keys_);
}

void GgufFile::SetFlag(std::string_view key, bool value) {
  StartKey(key, kBoolKey);
  PutNumber(static_cast<uint8_t>(value), keys_);
}

void GgufFile::SetText(std::string_view key, std::string_view value) {
  StartKey(key, kStringKey);
  PutString(value, keys_);
}

void GgufFile::SetList(std::string_view key, std::span<const std::string> values) {
  StartList(key, kStringKey, values.size());
  for (const std::string& value : values) PutString(value, keys_);
}

void GgufFile::SetList(std::string_view key, std::span<const int32_t> values) {
  StartList(key, kInt32Key, values.size());
  for (const int32_t value : values) PutNumber(value, keys_);
}

void GgufFile::SetList(std::string_view key, std::span<const float> values) {
  StartList(key, kFloatKey, values.size());
  for (const float value : values) PutNumber(value, keys_);
}

void GgufFile::AddTensor(std::string_view name, const io::StoredTensor& tensor) {
  const std::map<std::string, uint32_t> types = {{"F32", 0}, {"F16", 1}, {"Q8_0", 8}};
  PutString(name, records_);
  PutNumber(static_cast<uint32_t>(tensor.shape.size()), records_);
  for (const int64_t size : std::views::reverse(tensor.shape)) PutNumber(size, records_);
  PutNumber(types.at(tensor.dtype), records_);
  PutNumber(tensor_bytes_, records_);
  tensor_bytes_ += tensor.bytes.size() + PaddingAfter(tensor.bytes.size()).size();
  tensors_.push_back(tensor.bytes);
}

void GgufFile::Write(io::Output& output) const {
  std::string header(kGgufMagic);
  PutNumber(kGgufVersion, header);
  PutNumber(tensor_count(), header);
  PutNumber(key_count_, header);
  header.append(keys_).append(records_);
  output.Append(header + PaddingAfter(header.size()));
  for (const io::LazyBytes& bytes : tensors_) {
    bytes.ForEachChunk([&](std::string_view chunk) { output.Append(chunk); });
    output.Append(PaddingAfter(bytes.size()));
  }
}

}  // namespace singa::hub
