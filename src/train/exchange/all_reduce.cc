#include "train/exchange/all_reduce.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "net/buckets.h"
#include "ops/kernels/elementwise.h"
#include "train/exchange/serial_executor.h"

namespace singa {
namespace {

class AllReduce final : public GroupExchange {
 public:
  explicit AllReduce(const Context& given)
      : GroupExchange(given),
        grads_(given.params.trainable_grads().Slice(0, 0, given.params.common_size())),
        reducer_(codec().kind() == ClusterProto::kTopK ? nullptr : given.group.device_reducer()) {
    const int64_t kib = given.cluster.has_bucket_kib()
                            ? given.cluster.bucket_kib()
                            : (reducer_ != nullptr ? kDeviceBucketKib : kHostBucketKib);
    MakeBuckets(kib * 1024 / static_cast<int64_t>(sizeof(float)));
    if (reducer_ == nullptr) {
      executor_.emplace([this](size_t number) { SumOnHost(buckets_[number % buckets_.size()]); });
    } else if (codec().kind() == ClusterProto::kBF16) {
      halves_ = Tensor::Empty(grads_.shape(), grads_.device(), DType::kBFloat16);
    }
  }

  void BeginStep(int64_t step) override {
    for (size_t i = 0; i < buckets_.size(); ++i) unfinished_[i] = std::ssize(buckets_[i].params);
    // They hold the last step's sums, and a worker that does not use one writes nothing over that.
    for (const Tensor& gradient : scattered_) ops::Fill(gradient, 0);
    started_ = 0;
    context().updater.BeginStep(step);
  }

  void Update(Param& param, int64_t /*step*/) override {
    const auto bucket = bucket_of_.find(&param);
    if (bucket == bucket_of_.end()) return;
    --unfinished_[bucket->second];
    // All the workers must start the buckets in one order.
    while (started_ < buckets_.size() && unfinished_[started_] <= 0) StartNext();
  }

  void ApplyUpdates(const Tensor& halt) override {
    while (started_ < buckets_.size()) StartNext();
    if (executor_) {
      executor_->Finish();
    } else {
      reducer_->FinishSums();
      if (halves_.defined() && !buckets_.empty()) ops::Copy(halves_, {grads_});
    }
    context().updater.Apply(halt);
  }

  Wishes Agree(int64_t /*step*/, Wishes own) override { return AgreeByVote(context().group, own); }

  bool recordable() const override { return reducer_ != nullptr && !context().params.is_share(); }

 private:
  void MakeBuckets(int64_t elements) {
    const ParamStore& params = context().params;
    std::vector<const Param*> common;
    for (const Param* param : params.params()) {
      if (param->trainable() && params.ShardingOf(param->name()).common()) common.push_back(param);
    }
    buckets_ = CutBuckets(common, elements);
    unfinished_.resize(buckets_.size());
    for (size_t i = 0; i < buckets_.size(); ++i) {
      for (const Param* param : buckets_[i].params) {
        // Workers finish a scattered one at different points, so its bucket waits for the step's
        // end.
        if (params.ShardingOf(param->name()).scattered) {
          scattered_.push_back(param->grad());
        } else {
          bucket_of_[param] = i;
        }
      }
    }
    if (reducer_ == nullptr) return;
    // The gaps are summed too, so that the whole buffer can be copied at once.
    for (size_t i = 0; i < buckets_.size(); ++i) {
      buckets_[i].end = i == 0 ? grads_.size() : buckets_[i - 1].begin;
    }
  }

  void StartNext() {
    const Bucket& bucket = buckets_[started_++];
    if (executor_) {
      executor_->Add();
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

  const Tensor grads_;                 // Those that every worker has.
  ops::DeviceReducer* const reducer_;  // Null if sums go through the host.
  Tensor halves_;                      // The gradients as bfloat16, for the reducer.
  std::vector<Tensor> scattered_;
  std::vector<Bucket> buckets_;
  std::vector<int64_t> unfinished_;  // How many parameters of each, in this step.
  std::unordered_map<const Param*, size_t> bucket_of_;
  size_t started_ = 0;

  std::vector<std::byte> staging_, code_;  // The executor's.
  std::optional<SerialExecutor> executor_;
};

}  // namespace

Wishes AgreeByVote(comm::WorkerGroup& group, Wishes own) {
  std::array<float, 3> votes = {own.stop ? 1.0F : 0.0F, own.checkpoint ? 1.0F : 0.0F,
                                own.finish ? 1.0F : 0.0F};
  group.layers().Sum(votes);
  return {votes[0] > 0, votes[1] > 0, votes[2] > 0};
}

std::unique_ptr<ParamExchange> MakeAllReduce(const GroupExchange::Context& context) {
  return std::make_unique<AllReduce>(context);
}

}  // namespace singa
