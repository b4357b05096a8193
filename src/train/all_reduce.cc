#include "train/all_reduce.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/check.h"
#include "ops/elementwise.h"
#include "train/errands.h"

namespace singa {
namespace {

/// Consecutive parameters, whose gradients are summed in one go.
struct Bucket {
  int64_t begin = 0;
  int64_t end = 0;
  int params = 0;
  int unfinished = 0;  ///< In this step.
};

class AllReduce final : public GroupExchange {
 public:
  explicit AllReduce(const Context& given)
      : GroupExchange(given),
        grads_(given.params.trainable_grads()),
        reducer_(codec().kind() == ClusterProto::kTopK ? nullptr : given.group.device_reducer()) {
    const int64_t kib = given.cluster.has_bucket_kib() ? given.cluster.bucket_kib()
                                                       : (reducer_ != nullptr ? 16384 : 1024);
    CutBuckets(kib * 1024 / static_cast<int64_t>(sizeof(float)));
    if (reducer_ == nullptr) {
      errands_.emplace([this](size_t number) { SumOnHost(buckets_[number % buckets_.size()]); });
    } else if (codec().kind() == ClusterProto::kBF16) {
      halves_ = Tensor::Empty(grads_.shape(), grads_.device(), DType::kBFloat16);
    }
  }

  void BeginStep(int64_t step) override {
    for (Bucket& bucket : buckets_) bucket.unfinished = bucket.params;
    started_ = 0;
    context().updater.BeginStep(step);
  }

  void Update(Param& param, int64_t /*step*/) override {
    if (!param.trainable()) return;
    --buckets_[bucket_of_.at(&param)].unfinished;
    // All the workers must start the buckets in one order.
    while (started_ < buckets_.size() && buckets_[started_].unfinished <= 0) StartNext();
  }

  void ApplyUpdates(const Tensor& halt) override {
    while (started_ < buckets_.size()) StartNext();
    if (errands_) {
      errands_->Finish();
    } else {
      reducer_->FinishSums();
      if (halves_.defined()) ops::Copy(halves_, {grads_});
    }
    context().updater.Apply(halt);
  }

  void FinishStep(int64_t step) override { context().updater.FinishStep(step); }

  Wishes Agree(int64_t /*step*/, Wishes own) override {
    std::array<float, 2> votes = {own.stop ? 1.0F : 0.0F, own.checkpoint ? 1.0F : 0.0F};
    context().group.layers().Sum(votes);
    return {votes[0] > 0, votes[1] > 0};
  }

  bool recordable() const override { return reducer_ != nullptr; }

 private:
  /// From the end, where backward starts.
  void CutBuckets(int64_t elements) {
    const ParamStore& params = context().params;
    for (const Param* param : std::views::reverse(params.params())) {
      if (!param->trainable()) continue;
      if (buckets_.empty() || buckets_.back().end - buckets_.back().begin >= elements) {
        buckets_.push_back({.end = params.OffsetOf(*param) + param->shape().elements()});
      }
      buckets_.back().begin = params.OffsetOf(*param);
      ++buckets_.back().params;
      bucket_of_[param] = buckets_.size() - 1;
    }
    if (reducer_ == nullptr) return;
    // The gaps are summed too, so that the whole buffer can be copied at once.
    for (size_t i = 0; i < buckets_.size(); ++i) {
      buckets_[i].end = i == 0 ? grads_.size() : buckets_[i - 1].begin;
    }
  }

  void StartNext() {
    const Bucket& bucket = buckets_[started_++];
    if (errands_) {
      errands_->Add();
      return;
    }
    const Tensor part = (halves_.defined() ? halves_ : grads_).Slice(0, bucket.begin, bucket.end);
    if (halves_.defined()) ops::Copy(grads_.Slice(0, bucket.begin, bucket.end), {part});
    reducer_->StartSum(part);
  }

  void SumOnHost(const Bucket& bucket) {
    comm::Collective& collective = context().group.gradients();
    const Tensor part = grads_.Slice(0, bucket.begin, bucket.end);
    const std::span<std::byte> bytes = comm::OnHost(part, staging_);
    const std::span<float> values = comm::As<float>(bytes);
    if (codec().kind() == ClusterProto::kNone) {
      collective.Sum(values);
    } else {
      code_.resize(codec().EncodedBytes(values.size()));
      Encode(values, bucket.begin, code_);
      std::ranges::fill(values, 0.0F);
      AddUpCodes(collective, values);
    }
    if (bytes.data() != part.address()) part.Upload(bytes);
  }

  void AddUpCodes(comm::Collective& collective, std::span<float> sum) {
    if (codec().kind() == ClusterProto::kBF16) {
      collective.SumBFloat16(comm::As<uint16_t>(code_));
      codec().AddTo(sum, code_);
      return;
    }
    for (const std::string& text :
         collective.Share({reinterpret_cast<char*>(code_.data()), code_.size()})) {
      const comm::Bytes code = std::as_bytes(std::span(text));
      Require<Error>(codec().Fits(code, sum.size()), "a worker has sent a malformed gradient");
      codec().AddTo(sum, code);
    }
  }

  const Tensor grads_;
  ops::DeviceReducer* const reducer_;  // Null if sums go through the host.
  Tensor halves_;                      // The gradients as bfloat16, for the reducer.
  std::vector<Bucket> buckets_;
  std::unordered_map<const Param*, size_t> bucket_of_;
  size_t started_ = 0;

  std::vector<std::byte> staging_, code_;  // The errands'.
  std::optional<Errands> errands_;
};

}  // namespace

std::unique_ptr<ParamExchange> MakeAllReduce(const GroupExchange::Context& context) {
  return std::make_unique<AllReduce>(context);
}

}  // namespace singa
