// The file is a row of records: a length, its checksum, an Event message, and its checksum.

#include "io/formats/event_file.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <optional>

#include "io/folder.h"

namespace singa::io {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".singa";
constexpr size_t kDigits = 10;

// The numbers of the fields, in the messages Event, Summary, Summary.Value and SessionLog.
constexpr int kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7;
constexpr int kValue = 1;
constexpr int kTag = 1, kSimpleValue = 2;
constexpr int kStatus = 1, kStarted = 1;

template <typename Word>
std::string LittleEndian(Word word) {
  std::string bytes;
  for (size_t i = 0; i < sizeof(word); ++i) bytes += static_cast<char>(word >> (8 * i));
  return bytes;
}

std::string Varint(uint64_t value) {
  std::array<uint8_t, 10> bytes;
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
}

std::string Field(int number, int64_t value) { return Varint(number << 3) + Varint(value); }
std::string Field(int number, double value) {
  return Varint(number << 3 | 1) + LittleEndian(std::bit_cast<uint64_t>(value));
}
std::string Field(int number, const std::string& value) {
  return Varint(number << 3 | 2) + Varint(value.size()) + value;
}
std::string Field(int number, float value) {
  return Varint(number << 3 | 5) + LittleEndian(std::bit_cast<uint32_t>(value));
}

/// The bytes, and then their CRC-32C, rotated and offset.
std::string Checked(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return bytes + LittleEndian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

double Now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string FramedEvent(int64_t step, const std::string& content) {
  const std::string event = Field(kWallTime, Now()) + Field(kStep, step) + content;
  return Checked(LittleEndian<uint64_t>(event.size())) + Checked(event);
}

/// Nothing for a file that is not ours.
std::optional<int64_t> StampOf(const Path& path) {
  const std::string name = path.filename().string();
  if (name.size() != kPrefix.size() + kDigits + kSuffix.size() || !name.starts_with(kPrefix) ||
      !name.ends_with(kSuffix))
    return std::nullopt;
  const std::string digits = name.substr(kPrefix.size(), kDigits);
  if (digits.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return std::stoll(digits);
}

/// Readers go by the names, so a new one comes last even if the clock has not moved on.
Path NextPathIn(const Path& folder) {
  auto stamp = static_cast<int64_t>(Now());
  for (const Path& earlier : EventFile::In(folder))
    stamp = std::max(stamp, StampOf(earlier).value_or(0) + 1);
  return folder / fmt::format("{}{:0{}}{}", kPrefix, stamp, kDigits, kSuffix);
}

}  // namespace

EventFile::EventFile(const Path& folder, int64_t first_step) : file_(NextPathIn(folder)) {
  file_.Append(FramedEvent(0, Field(kFileVersion, std::string("brain.Event:2"))) +
               FramedEvent(first_step, Field(kSessionLog, Field(kStatus, int64_t{kStarted}))));
}

void EventFile::Append(int64_t step, std::span<const Scalar> scalars) {
  std::string summary;
  for (const auto& [tag, value] : scalars)
    summary += Field(kValue, Field(kTag, tag) + Field(kSimpleValue, static_cast<float>(value)));
  file_.Append(FramedEvent(step, Field(kSummary, summary)));
}

std::vector<Path> EventFile::In(const Path& folder) {
  std::vector<Path> files = EntriesOf(folder);
  std::erase_if(files, [](const Path& file) { return !StampOf(file); });
  return files;
}

}  // namespace singa::io
