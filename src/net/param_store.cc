#include "net/param_store.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/dry_run_pool.h"
#include "core/random.h"
#include "core/system/resource_limits.h"
#include "core/tensor_access.h"
#include "net/shard/gather_window.h"
#include "ops/op.h"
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
  entry.frozen_alone = proto.frozen();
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
  floats_ = whole_->floats_;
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

bool ParamStore::IsConstant(const Param& param) const {
  return (!draws_ || !param.trainable()) && !param.spec_.statistic &&
         !floats_.contains(param.name());
}

bool ParamStore::IsLargeConstant(const Param& param) const {
  constexpr int64_t kFewestElements = 4096;
  const Shape& shape = whole().Find(param.name())->shape();
  return IsConstant(param) && shape.rank() >= 2 && shape.elements() >= kFewestElements;
}

const io::StoredTensor* ParamStore::FindStored(const Param& param,
                                               const io::TensorFile& stored) const {
  const auto found = stored.tensors.find(param.name());
  if (found == stored.tensors.end() || !IsLargeConstant(param) ||
      !ShardingOf(param.name()).common())
    return nullptr;
  const io::StoredTensor& tensor = found->second;
  const bool fits = std::ranges::equal(tensor.shape, param.shape());
  return fits && (tensor.dtype == "F32" || tensor.dtype == "BF16") ? &tensor : nullptr;
}

void ParamStore::AllocateAlone(Entry& entry, const io::StoredTensor* stored,
                               const std::shared_ptr<Device>& device) {
  Param& param = *entry.param;
  const Layout layout = param.spec_.layout;
  const DType dtype =
      stored != nullptr && stored->dtype == "BF16" ? DType::kBFloat16 : DType::kFloat32;
  const bool mappable = stored != nullptr && device->maps_files() &&
                        (layout == Layout::kRowMajor || !ops::LayoutMatters(param.shape()));
  std::shared_ptr<std::byte> mapped = mappable ? stored->bytes.Map() : nullptr;
  if (mapped && reinterpret_cast<uintptr_t>(mapped.get()) % SizeOf(dtype) == 0) {
    param.data_ = TensorAccess::Borrow(param.shape(), dtype, device, std::move(mapped));
  } else {
    param.data_ = Tensor::Empty(param.shape(), device, dtype, layout);
    if (stored != nullptr && draws_) entry.stored = *stored;
  }
  if (stored != nullptr) entry.first_values.reset();
  if (trains_ && floats_.contains(param.name())) {
    param.grad_ = Full({param.shape().elements()}, 0, device)
                      .Carve(0, param.shape(), DType::kFloat32, layout);
  }
  bytes_ += AlignUp(param.data_.bytes()) + AlignUp(param.grad_.bytes());
}

void ParamStore::AllocateShards(const std::shared_ptr<Device>& device,
                                const io::TensorFile& stored) {
  int64_t trainable = 0;
  for (const Param* param : order_) trainable += param->trainable() ? param->shape().elements() : 0;
  const ShardLevel level = shard_request_.LevelFor(trainable);
  if (level == ShardLevel::kNone) return;
  std::vector<ParamShards::Member> members;
  for (const Param* param : order_) {
    if (!param->trainable() && (level != ShardLevel::kAll || !IsConstant(*param))) continue;
    Entry& entry = entries_.at(param->name());
    if (const io::StoredTensor* const kept = FindStored(*param, stored)) entry.stored = *kept;
    const bool narrow = entry.stored && entry.stored->dtype == "BF16";
    members.push_back({param, narrow ? DType::kBFloat16 : DType::kFloat32, *entry.users.begin(),
                       entry.users.size() > 1});
  }
  shards_ = std::make_unique<ParamShards>(shard_request_, members, device);
  if (shards_->shards_values()) window_ = std::make_shared<GatherWindow>(*shards_);
  bytes_ += shards_->bytes();
  for (Param* param : order_) {
    if (!shards_->Has(*param)) continue;
    const ParamShards::Unit& unit = shards_->units()[shards_->UnitOf(*param)];
    param->data_ = shards_->ViewIn(unit.values, *param);
    if (unit.trainable) param->grad_ = shards_->ViewIn(unit.grads, *param);
  }
}

std::optional<Piece> ParamStore::PieceOf(const Param& owner) const {
  if (!window_ || !shards_->Has(owner)) return std::nullopt;
  return shards_->PieceOf(shards_->units()[shards_->UnitOf(owner)].own_values, owner);
}

void ParamStore::Allocate(const std::shared_ptr<Device>& device, bool with_grads,
                          const io::TensorFile& stored) {
  allocated_ = true;
  trains_ = with_grads;
  for (auto& [name, entry] : entries_)
    entry.starts_stored = FindStored(*entry.param, stored) != nullptr;
  if (hollow_) return;
  if (with_grads) AllocateShards(device, stored);
  if (!shards_) common_size_ = CommonSizeOf([](const Param& p) { return p.trainable(); });
  common_statistics_ = CommonSizeOf([](const Param& p) { return p.spec_.statistic; });
  int64_t trainable_size = 0;
  int64_t statistics_size = 0;
  for (const Param* param : order_) {
    if (param->data_.defined()) continue;
    Entry& entry = entries_.at(param->name());
    const io::StoredTensor* const kept = FindStored(*param, stored);
    if (kept != nullptr || (param->frozen_ && !param->spec_.statistic)) {
      AllocateAlone(entry, kept, device);
      continue;
    }
    int64_t& size = param->trainable() ? trainable_size : statistics_size;
    entry.offset = std::exchange(size, size + Padded(param->shape().elements()));
  }
  if (with_grads) grads_ = Full({trainable_size}, 0, device);
  if (!values_.defined()) values_ = Full({trainable_size}, 0, device);
  statistics_ = Full({statistics_size}, 0, device);
  bytes_ += values_.bytes() + statistics_.bytes() + grads_.bytes();
  for (Param* param : order_) {
    if (param->data_.defined()) continue;
    param->data_ = ViewIn(param->trainable() ? values_ : statistics_, *param);
    if (with_grads && param->trainable()) param->grad_ = ViewIn(grads_, *param);
  }
  AddCopiesOfConstants(*device);
}

void ParamStore::AddCopiesOfConstants(const Device& device) {
  for (auto& [name, entry] : entries_) {
    const Param& param = *entry.param;
    if (PieceOf(param)) continue;
    if (device.precision() == Precision::kInt8 && IsLargeConstant(param) &&
        param.shape().rank() == 2 && (param.frozen_ || rounds_trained_))
      entry.int8 = std::make_unique<ops::Int8Weight>(param.data_);
    if (device.keeps_bfloat16() && IsConstant(param) && param.data_.dtype() == DType::kFloat32)
      entry.rounded = std::make_unique<ops::RoundedWeight>(param.data_);
  }
}

void ParamStore::RefreshRoundedWeights() const {
  for (const auto& [name, entry] : entries_) {
    if (entry.rounded) entry.rounded->Refresh();
  }
}

size_t ParamStore::bytes() const {
  size_t bytes = bytes_;
  for (const auto& [name, entry] : entries_)
    bytes += (entry.int8 ? entry.int8->bytes() : 0) + (entry.rounded ? entry.rounded->bytes() : 0);
  return bytes;
}

void ParamStore::Initialize(const Param& owner, uint64_t seed) {
  Entry& entry = entries_.at(owner.name());
  const std::optional<io::StoredTensor> stored = std::exchange(entry.stored, {});
  if (hollow_ || DryRunPool::Spares(owner.data())) return;
  const Device& device = *owner.data().device();
  const auto draw = [&](std::span<const Interval> places) {
    return entry.first_values->Draw(RandomKey(seed, "init", owner.name()), places,
                                    device.asynchronous() ? AvailableCores() : device.threads());
  };
  if (const std::optional<Piece> piece = PieceOf(owner)) {
    piece->Fill(owner.shape(), [&](Interval rows) {
      return stored ? stored->ToFloats(rows.begin, rows.size()) : draw({&rows, 1});
    });
  } else if (stored && owner.data().IsDense()) {
    CopyBytes(stored->bytes, owner.data());
  } else if (stored) {
    owner.data().Assign(stored->ToFloats());
  } else if (entry.first_values) {
    const Shape& shape = whole().Find(owner.name())->shape();
    owner.data().Assign(draw(ShardingOf(owner.name()).sharding.PlacesOf(shape, worker_)));
  }
}

void ParamStore::Bind(Param& use, Param& owner) {
  const auto view = [&](const Tensor& tensor) {
    return !tensor.defined() || use.shape() == owner.shape() ? tensor : tensor.Reshape(use.shape());
  };
  use.owner_ = &owner;
  use.data_ = view(owner.data_);
  use.grad_ = view(owner.grad_);
}

ops::UsedRows& ParamStore::TrackRows(const Param& table) {
  std::unique_ptr<ops::UsedRows>& used = entries_.at(table.name()).used_rows;
  if (!used) used = std::make_unique<ops::UsedRows>(table.shape()[0], table.shape()[1]);
  return *used;
}

Param* ParamStore::Find(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.param.get();
}

Tensor ParamStore::ViewIn(const Tensor& flat, const Param& param) const {
  return flat.Carve(OffsetOf(param) * sizeof(float), param.shape(), DType::kFloat32,
                    param.spec_.layout);
}

void CopyBytes(const io::LazyBytes& bytes, const Tensor& tensor) {
  const bool mapped = TensorAccess::IsBorrowed(tensor);
  size_t offset = 0;
  bytes.ForEachChunk([&](std::string_view chunk) {
    const Tensor part = tensor.Carve(offset, {std::ssize(chunk)}, DType::kUInt8);
    offset += chunk.size();
    // Writing even the same bytes would give the pages of a mapped file memory of their own.
    if (!mapped || std::memcmp(part.address(), chunk.data(), chunk.size()) != 0)
      part.Upload(std::as_bytes(std::span(chunk)));
  });
}

bool IsFinite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.ToVector(), [](float value) { return std::isfinite(value); });
}

}  // namespace singa
