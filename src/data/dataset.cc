#include "data/dataset.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "data/fields.h"
#include "data/image/resample.h"

namespace singa::data {
namespace {

/// `room` is for reading it. Integers count as floats, so that a field's type does not matter.
uint64_t HashOfField(const Dataset& dataset, int64_t index, size_t field,
                     std::vector<std::byte>& room) {
  const FieldSpec& spec = dataset.info().fields[field];
  room.resize(BytesOf(spec));
  const size_t count = BytesOf(spec, dataset.ReadField(index, field, room)) / SizeOf(DTypeOf(spec));
  for (size_t i = 0; spec.integer && i < count; ++i) {
    const auto value = static_cast<float>(As<int64_t>(room)[i]);
    std::memcpy(&room[i * sizeof(value)], &value, sizeof(value));
  }
  return HashOf(std::span(room).first(count * sizeof(float)),
                HashOf(std::as_bytes(std::span(spec.name))));
}

/// Returns 0 if the samples change from one reading to the next, as augmented ones do.
uint64_t HashOfSomeSamples(const Dataset& dataset) {
  constexpr int64_t kLookedAt = 32;
  const int64_t size = dataset.info().size;
  std::vector<std::byte> sample(dataset.sample_bytes());
  std::vector<std::byte> room;
  const auto hash_some = [&] {
    uint64_t hash = 0;
    for (int64_t index = 0; index < size; index += 1 + size / kLookedAt) {
      dataset.Read(index, sample);
      hash = HashOf(sample, hash);
      for (size_t i = 0; i < dataset.info().fields.size(); ++i)
        hash += HashOfField(dataset, index, i, room);
    }
    return hash;
  };
  const uint64_t first = hash_some();
  return hash_some() == first ? first : 0;
}

/// The content hashes of chats leave out their answers, so this reads the rows.
uint64_t DigestOfTokens(const Dataset& dataset) {
  std::vector<std::byte> tokens(dataset.sample_bytes());
  std::vector<float> labels(dataset.info().shape.elements());
  uint64_t sum = 0;
  for (int64_t index = 0; index < dataset.info().size; ++index) {
    dataset.Read(index, tokens);
    dataset.ReadLabels(index, labels);
    sum += HashOf(tokens, HashOf(std::as_bytes(std::span(labels))));
  }
  return sum;
}

}  // namespace

int64_t RowLengths::MostTokensIn(int64_t rows, int64_t size, bool sharing) const {
  const int64_t epochs = (rows + size - 2) / size + 1;  // The most that they can touch.
  int64_t tokens = sharing ? -shared * (rows - 1) : 0;
  for (int64_t row = 0; row < rows; ++row)
    tokens += longest[std::min(row / epochs, std::ssize(longest) - 1)];
  return tokens;
}

void Dataset::ReadLabels(int64_t index, std::span<float> labels) const {
  std::ranges::copy(std::span(info_.labels.values).subspan(index * labels.size(), labels.size()),
                    labels.begin());
}

int64_t Dataset::ReadField(int64_t /*index*/, size_t field, std::span<std::byte> /*values*/) const {
  Fail<Error>("{} has no field {}", info_.source, field);
}

std::string Dataset::Locate(int64_t index) const {
  return fmt::format("{}: row {}", info_.labels.source, index + 1);
}

Canvas Dataset::ReadCanvas(int64_t index, const Shape& shape) const {
  return {shape[1],
          shape[2],
          {0, 0, static_cast<double>(shape[1]), static_cast<double>(shape[2])},
          [this, index, shape](const Window& window) {
            return Resample(Picture{shape[0], shape[1], shape[2], ReadFloats(*this, index)},
                            {window, shape[1], shape[2]});
          }};
}

const std::vector<uint64_t>& Dataset::ContentHashes() const {
  const std::scoped_lock lock(hashes_mutex_);
  if (hashes_.empty()) hashes_ = HashContents();
  return hashes_;
}

std::vector<uint64_t> Dataset::HashContents() const {
  std::vector<uint64_t> hashes(info_.size);
  std::vector<std::byte> sample(sample_bytes());
  for (int64_t index = 0; index < info_.size; ++index) {
    Read(index, sample);
    hashes[index] = HashOf(sample);
  }
  return hashes;
}

uint64_t Dataset::Digest() const {
  if (info_.rows) return DigestOfTokens(*this);
  const std::span<const float> labels = info_.labels.values;
  const size_t width = labels.size() / info_.size;
  std::vector<std::string> names = {kSamplesName};
  for (const FieldSpec& field : info_.fields) names.push_back(field.name);
  const std::vector<uint64_t> hashes =
      info_.generated ? std::vector<uint64_t>() : HashFields(*this, names);
  uint64_t sum = info_.generated ? HashOfSomeSamples(*this) : 0;
  for (int64_t index = 0; index < info_.size; ++index)
    sum += HashOf(std::as_bytes(labels.subspan(index * width, width)),
                  hashes.empty() ? 0 : hashes[index]);
  for (size_t index = 0; index < info_.labels.mask_hashes.size(); ++index)
    sum += HashOf(std::as_bytes(std::span(&info_.labels.mask_hashes[index], 1)), hashes[index]);
  return sum;
}

uint64_t HashOf(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

std::vector<uint64_t> HashFields(const Dataset& dataset, std::span<const std::string> names) {
  constexpr int64_t kReadTwice = 32;
  const Dataset::Info& info = dataset.info();
  const bool samples = std::ranges::count(names, kSamplesName) > 0;
  std::vector<uint64_t> hashes =
      samples ? dataset.ContentHashes() : std::vector<uint64_t>(info.size);
  std::vector<std::byte> room;
  for (size_t field = 0; field < info.fields.size(); ++field) {
    if (std::ranges::count(names, info.fields[field].name) == 0) continue;
    for (int64_t index = 0; index < info.size; ++index) {
      const uint64_t hash = HashOfField(dataset, index, field, room);
      hashes[index] += hash;
      if (!info.generated || index >= kReadTwice ||
          HashOfField(dataset, index, field, room) == hash)
        continue;
      Fail("{}: row {} {}", info.source, index + 1, kChangesBetweenReadings);
    }
  }
  return hashes;
}

std::vector<float> ReadFloats(const Dataset& dataset, int64_t index) {
  const auto read = [&]<typename T>(std::vector<T> sample) {
    dataset.Read(index, std::as_writable_bytes(std::span(sample)));
    return std::vector<float>(sample.begin(), sample.end());
  };
  const int64_t size = dataset.info().shape.elements();
  return dataset.info().dtype == DType::kUInt8 ? read(std::vector<uint8_t>(size))
                                               : read(std::vector<float>(size));
}

}  // namespace singa::data
