#include "simulator/libraries/nccl_group.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "simulator/api.h"
#include "simulator/knobs.h"
#include "simulator/queue.h"

namespace singa::simulator {
namespace {

using Bytes = std::vector<std::byte>;

template <typename T, typename Add = std::plus<T>>
void Accumulate(Bytes& sums, const Bytes& terms, const Add& add = {}) {
  for (size_t at = 0; at < sums.size(); at += sizeof(T)) {
    T sum{};
    T term{};
    std::memcpy(&sum, &sums[at], sizeof(T));
    std::memcpy(&term, &terms[at], sizeof(T));
    sum = add(sum, term);
    std::memcpy(&sums[at], &sum, sizeof(T));
  }
}

/// As in a ring, each addition rounds to the elements' type.
void Accumulate(ncclDataType_t type, Bytes& sums, const Bytes& terms) {
  if (type == ncclFloat32) {
    Accumulate<float>(sums, terms);
  } else if (type == ncclFloat64) {
    Accumulate<double>(sums, terms);
  } else {
    Accumulate<__nv_bfloat16>(sums, terms, [](__nv_bfloat16 a, __nv_bfloat16 b) {
      return __float2bfloat16(__bfloat162float(a) + __bfloat162float(b));
    });
  }
}

std::string Describe(const Signature& signature) {
  return fmt::format("{} elements of {} bytes, in {} call {}", signature.count,
                     signature.element_bytes(), signature.captured ? "captured" : "live",
                     signature.index);
}

/// Sums, if every rank has got that far.
void Meet(Group& group) {
  std::vector<Rank::Running*> parts;
  for (Rank& rank : group.ranks) {
    if (!rank.running || rank.running->summed || rank.aborted) return;
    parts.push_back(&*rank.running);
  }
  if (group.error != ncclSuccess) return;
  if (group.sums++ >= SumsBeforeNetworkFails()) {
    group.error = ncclRemoteError;
    return;
  }
  const Signature& first = parts.front()->signature;
  Bytes sums = parts.front()->values;
  for (size_t rank = 1; rank < parts.size(); ++rank) {
    if (parts[rank]->signature != first) {
      group.Refuse("an all-reduce",
                   fmt::format("rank 0 has {}, but rank {} has {}", Describe(first), rank,
                               Describe(parts[rank]->signature)));
      return;
    }
    const Bytes& values = parts[rank]->values;
    if (first.kind == CollectiveKind::kAllGather) {
      sums.insert(sums.end(), values.begin(), values.end());
    } else {
      Accumulate(first.type, sums, values);
    }
  }
  for (Rank::Running* part : parts) *part = {first, sums, true};
}

}  // namespace

size_t Signature::element_bytes() const {
  if (type == ncclFloat32) return sizeof(float);
  if (type == ncclFloat64) return sizeof(double);
  return type == ncclBfloat16 ? sizeof(uint16_t) : 0;
}

void Group::Refuse(const char* call, const std::string& reason) {
  if (error == ncclInvalidUsage) return;
  Report(call, reason);
  error = ncclInvalidUsage;
  Wake();
}

AllReduce::AllReduce(std::shared_ptr<Group> group, int rank, const Signature& signature,
                     const void* input, void* output)
    : group_(std::move(group)),
      rank_(group_->ranks[rank]),
      first_(signature.kind == CollectiveKind::kReduceScatter ? rank * signature.bytes() : 0),
      signature_(signature),
      input_(static_cast<const std::byte*>(input)),
      output_(output) {
  ++rank_.calls;
}

AllReduce::~AllReduce() {
  --rank_.calls;
  Wake();
}

bool AllReduce::Resume() {
  const auto abandoned = [&] { return rank_.aborted || group_->error == ncclInvalidUsage; };
  if (!started_ && !abandoned()) Start();
  if (abandoned()) {
    std::memset(output_, kPoison, signature_.output_bytes());
  } else if (rank_.running && rank_.running->summed) {
    std::memcpy(output_, rank_.running->values.data() + first_, signature_.output_bytes());
    ++Count().all_reduces;
  } else {
    return false;
  }
  rank_.running.reset();
  started_ = false;
  Wake();
  return true;
}

void AllReduce::Start() {
  int64_t& next = signature_.captured ? rank_.next_captured : rank_.next_live;
  const bool in_order = signature_.index == next || (signature_.captured && signature_.index == 0);
  if (rank_.running || !in_order) {
    group_->Refuse("an all-reduce", "nothing makes it wait for its rank's previous one");
    return;
  }
  next = signature_.index + 1;
  started_ = true;
  rank_.running = Rank::Running{signature_, {input_, input_ + signature_.input_bytes()}};
  Meet(*group_);
  Wake();
}

}  // namespace singa::simulator
