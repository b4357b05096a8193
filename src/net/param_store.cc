#include "net/param_store.h"

#include <algorithm>
#include <cmath>

#include "core/dry_run_pool.h"
#include "core/random.h"
#include "singa/job.pb.h"
#include "singa/ops/ops.h"

namespace singa {

std::shared_ptr<ParamStore> ParamStore::MakeHollow() {
  auto store = std::make_shared<ParamStore>();
  store->hollow_ = true;
  return store;
}

Param& ParamStore::Declare(const std::string& name, const ParamSpec& spec, const ParamProto& proto,
                           bool frozen) {
  Entry entry{std::make_unique<Param>(spec)};
  if (draws_) entry.first_values.emplace(proto, spec);
  Param& param = *entry.param;
  param.name_ = name;
  param.frozen_ = frozen;
  param.lr_scale_ = proto.lr_scale();
  param.wd_scale_ = proto.wd_scale();
  entries_.emplace(name, std::move(entry));
  order_.push_back(&param);
  return param;
}

void ParamStore::DeclareShare(std::shared_ptr<const ParamStore> whole,
                              std::map<std::string, ParamSharding> param_shardings, int worker) {
  whole_ = std::move(whole);
  param_shardings_ = std::move(param_shardings);
  worker_ = worker;
  for (const bool common : {true, false}) {
    for (const Param* owner : whole_->params()) {
      const ParamSharding& param_sharding = param_shardings_.at(owner->name());
      if (param_sharding.common() != common || !param_sharding.sharding.Has(worker)) continue;
      Entry& entry = entries_[owner->name()];
      entry.first_values = whole_->entries_.at(owner->name()).first_values;
      entry.param = std::make_unique<Param>(owner->spec());
      Param& part = *order_.emplace_back(entry.param.get());
      part.spec_.shape = param_sharding.sharding.ShapeOf(owner->shape(), worker);
      part.name_ = owner->name_;
      part.frozen_ = owner->frozen_;
      part.lr_scale_ = owner->lr_scale_;
      part.wd_scale_ = owner->wd_scale_;
    }
  }
}

int64_t ParamStore::CommonSizeOf(bool (*belongs)(const Param&)) const {
  int64_t size = 0;
  for (const Param* param : order_) {
    if (belongs(*param) && ShardingOf(param->name()).common())
      size += Padded(param->shape().elements());
  }
  return size;
}

void ParamStore::Allocate(const std::shared_ptr<Device>& device, bool with_grads) {
  allocated_ = true;
  trains_ = with_grads;
  if (hollow_) return;
  common_size_ = CommonSizeOf([](const Param& p) { return p.trainable(); });
  common_statistics_ = CommonSizeOf([](const Param& p) { return p.spec_.statistic; });
  int64_t size = 0;
  const auto place = [&](auto belongs) {
    for (const Param* param : order_) {
      if (!belongs(*param)) continue;
      entries_.at(param->name()).offset = size;
      size += Padded(param->shape().elements());
    }
    return size;
  };
  const int64_t trainable_size = place([](const Param& p) { return p.trainable(); });
  // A user's layer adds to the gradient of a frozen parameter all the same.
  const int64_t grads_size = place([](const Param& p) { return p.frozen_ && !p.spec_.statistic; });
  place([](const Param& p) { return p.spec_.statistic; });

  if (with_grads) grads_ = Full({grads_size}, 0, device);
  if (!values_.defined()) values_ = Full({trainable_size}, 0, device);
  fixed_ = Full({size - trainable_size}, 0, device);
  frozen_size_ = grads_size - trainable_size;
  for (auto& [name, entry] : entries_) {
    Param& param = *entry.param;
    param.data_ = param.trainable()
                      ? ViewIn(values_, param)
                      : fixed_.Carve((entry.offset - trainable_size) * sizeof(float), param.shape(),
                                     DType::kFloat32, param.spec_.layout);
    if (with_grads && !param.spec_.statistic) param.grad_ = ViewIn(grads_, param);
  }
}

void ParamStore::Initialize(const Param& owner, uint64_t seed) const {
  const std::optional<FirstValues>& first = entries_.at(owner.name()).first_values;
  if (!first || hollow_ || DryRunPool::Spares(owner.data())) return;
  owner.data().Assign(first->Draw(RandomKey(seed, "init", owner.name()),
                                  ShardingOf(owner.name()).sharding, worker_));
}

void ParamStore::Bind(Param& use, Param& owner) {
  const auto view = [&](const Tensor& tensor) {
    return !tensor.defined() || use.shape() == owner.shape() ? tensor : tensor.Reshape(use.shape());
  };
  use.owner_ = &owner;
  use.data_ = view(owner.data_);
  use.grad_ = view(owner.grad_);
}

Param* ParamStore::Find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.param.get();
}

Tensor ParamStore::ViewIn(const Tensor& flat, const Param& param) const {
  return flat.Carve(OffsetOf(param) * sizeof(float), param.shape(), DType::kFloat32,
                    param.spec_.layout);
}

bool IsFinite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.ToVector(), [](float value) { return std::isfinite(value); });
}

}  // namespace singa
