#include "data/dataset.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

#include "core/check.h"
#include "data/fields.h"

namespace singa::data {
namespace {

/// Returns 0 if the samples change from one reading to the next, as augmented ones do.
uint64_t HashOfSomeSamples(const Dataset& dataset) {
  constexpr int64_t kLookedAt = 32;
  const int64_t size = dataset.info().size;
  std::vector<std::byte> room;
  const auto hash_some = [&] {
    uint64_t hash = 0;
    for (int64_t index = 0; index < size; index += 1 + size / kLookedAt)
      hash = HashOfSample(dataset, index, hash, room);
    return hash;
  };
  const uint64_t first = hash_some();
  return hash_some() == first ? first : 0;
}

}  // namespace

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
  return {{shape[0], shape[1], shape[2], ReadFloats(*this, index)},
          {0, 0, static_cast<double>(shape[1]), static_cast<double>(shape[2])}};
}

const std::vector<uint64_t>& Dataset::ContentHashes() const {
  const std::scoped_lock lock(hashes_mutex_);
  if (hashes_.empty()) hashes_ = HashContents();
  return hashes_;
}

std::vector<uint64_t> Dataset::HashContents() const {
  std::vector<uint64_t> hashes(info_.size);
  std::vector<std::byte> room;
  for (int64_t index = 0; index < info_.size; ++index)
    hashes[index] = HashOfSample(*this, index, 0, room);
  return hashes;
}

uint64_t Dataset::Digest() const {
  const std::span<const float> labels = info_.labels.values;
  const size_t width = labels.size() / info_.size;
  const std::span<const uint64_t> hashes =
      info_.generated ? std::span<const uint64_t>() : ContentHashes();
  uint64_t sum = info_.generated ? HashOfSomeSamples(*this) : 0;
  for (int64_t index = 0; index < info_.size; ++index)
    sum += HashOf(std::as_bytes(labels.subspan(index * width, width)),
                  hashes.empty() ? 0 : hashes[index]);
  return sum;
}

uint64_t HashOf(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH64(bytes.data(), bytes.size(), seed);
}

uint64_t HashOfSample(const Dataset& dataset, int64_t index, uint64_t seed,
                      std::vector<std::byte>& room) {
  room.resize(dataset.sample_bytes());
  dataset.Read(index, room);
  uint64_t hash = HashOf(room, seed);
  const std::vector<FieldSpec>& fields = dataset.info().fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    room.resize(BytesOf(fields[i]));
    const int64_t length = dataset.ReadField(index, i, room);
    hash += HashOf(std::span(room).first(BytesOf(fields[i], length)),
                   HashOf(std::as_bytes(std::span(fields[i].name)), seed));
  }
  return hash;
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
