#include "comm/collective.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/bfloat16.h"
#include "core/check.h"

namespace singa::comm {
namespace {

// A uint16_t is a bfloat16.
float Widen(uint16_t value) { return FromBFloat16(value); }
auto Widen(std::floating_point auto value) { return value; }
void Store(float sum, uint16_t& value) { value = ToBFloat16(sum); }
template <std::floating_point Float>
void Store(Float sum, Float& value) {
  value = sum;
}

/// result = the sum of what came in with each parcel, in their order. One of them may be `result`.
template <typename Element>
void AddUp(std::span<const Mesh::Parcel> parcels, std::span<Element> result) {
  constexpr size_t kBlock = 1024;
  std::array<Element, kBlock> terms;
  std::array<decltype(Widen(Element{})), kBlock> sums;
  for (size_t first = 0; first < result.size(); first += kBlock) {
    const size_t count = std::min(kBlock, result.size() - first);
    std::fill_n(sums.begin(), count, 0);
    for (const Mesh::Parcel& parcel : parcels) {
      std::memcpy(terms.data(), &parcel.in[first * sizeof(Element)], count * sizeof(Element));
#pragma omp simd
      for (size_t i = 0; i < count; ++i) sums[i] += Widen(terms[i]);
    }
#pragma omp simd
    for (size_t i = 0; i < count; ++i) Store(sums[i], result[first + i]);
  }
}

/// At most `length` elements from `first` on, which may lie beyond the end.
template <typename Element>
std::span<Element> Clip(std::span<Element> all, size_t first, size_t length) {
  const std::span<Element> rest = all.subspan(std::min(first, all.size()));
  return rest.first(std::min(length, rest.size()));
}

/// Between two members, both ways send as much.
bool TakesOneRound(double bytes, int members) {
  constexpr double kLatencyBound = 64 << 10;
  return members == 2 || bytes * members <= kLatencyBound;
}

}  // namespace

double Collective::BytesToSum(double bytes, int members) {
  return bytes * (members - 1) * (TakesOneRound(bytes, members) ? 1 : 2.0 / members);
}

Collective::Collective(std::unique_ptr<Mesh> mesh)
    : mesh_(std::move(mesh)), parcels_(size()), deadline_(monitor().stall()) {}

void Collective::Sum(std::span<float> values) { SumAll(values); }
void Collective::Sum(std::span<double> values) { SumAll(values); }
void Collective::SumBFloat16(std::span<uint16_t> values) { SumAll(values); }

template <typename Element>
void Collective::SumAll(std::span<Element> values) {
  if (size() == 1) return;
  const bool one_round = TakesOneRound(static_cast<double>(values.size_bytes()), size());
  const size_t length = Mesh::kMaxBytes / sizeof(Element) * (one_round ? 1 : std::min(size(), 16));
  for (size_t first = 0; first < values.size(); first += length) {
    if (one_round) {
      SumInOneRound(Clip(values, first, length));
    } else {
      SumInTwoRounds(Clip(values, first, length));
    }
  }
}

/// Everyone gets everything, and adds it up.
template <typename Element>
void Collective::SumInOneRound(std::span<Element> values) {
  std::ranges::fill(parcels_, Mesh::Parcel{std::as_bytes(values), values.size_bytes()});
  Exchange();
  AddUp(parcels_, values);
}

/// Each member adds up one part, and sends that to the others.
template <typename Element>
void Collective::SumInTwoRounds(std::span<Element> values) {
  const size_t length = (values.size() + size() - 1) / size();
  const auto part = [&](int member) { return Clip(values, member * length, length); };
  const std::span<Element> own = part(rank());
  for (int i = 0; i < size(); ++i) parcels_[i] = {std::as_bytes(part(i)), own.size_bytes()};
  Exchange();
  AddUp(parcels_, own);
  for (int i = 0; i < size(); ++i) parcels_[i] = {std::as_bytes(own), part(i).size_bytes()};
  Exchange();
  for (int i = 0; i < size(); ++i) {
    if (i != rank()) std::ranges::copy(parcels_[i].in, std::as_writable_bytes(part(i)).begin());
  }
}

std::vector<std::string> Collective::Share(std::string_view own, std::optional<int> only_to) {
  const uint64_t own_size = own.size();
  std::ranges::fill(parcels_,
                    Mesh::Parcel{std::as_bytes(std::span(&own_size, 1)), sizeof(own_size)});
  Exchange();
  std::vector<std::string> all(size());
  uint64_t longest = 0;
  for (int i = 0; i < size(); ++i) {
    uint64_t length = 0;
    std::memcpy(&length, parcels_[i].in.data(), sizeof(length));
    longest = std::max(longest, length);
    if (only_to.value_or(rank()) == rank()) all[i].resize(length);
  }
  for (size_t first = 0; first < longest; first += Mesh::kMaxBytes) {
    const Bytes out = Clip(std::as_bytes(std::span(own)), first, Mesh::kMaxBytes);
    const auto room = [&](int i) {
      return Clip(std::as_writable_bytes(std::span(all[i])), first, Mesh::kMaxBytes);
    };
    for (int i = 0; i < size(); ++i) {
      parcels_[i] = {only_to.value_or(i) == i ? out : Bytes(), room(i).size()};
    }
    Exchange();
    for (int i = 0; i < size(); ++i) std::ranges::copy(parcels_[i].in, room(i).begin());
  }
  return all;
}

void Collective::Exchange() {
  monitor().Check();
  Deadline deadline(deadline_);
  if (size() > 1) mesh_->Exchange(parcels_, deadline);
  parcels_[rank()].in = parcels_[rank()].out;
  for (int i = 0; i < size(); ++i) {
    if (i == rank()) continue;
    bytes_sent_ += parcels_[i].out.size();
    if (parcels_[i].in.size() == parcels_[i].expected) continue;
    Fail<Error>("{} is out of step: it sent {} bytes where {} were due",
                mesh_->roster().members[i].ToString(), parcels_[i].in.size(), parcels_[i].expected);
  }
}

}  // namespace singa::comm
