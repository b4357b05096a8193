#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "net/first_values.h"
#include "net/partition/sharding.h"
#include "net/shard/param_shards.h"
#include "ops/runtime/int8_weight.h"
#include "ops/runtime/rounded_weight.h"
#include "ops/runtime/used_rows.h"
#include "singa/net/param.h"

namespace singa {

class GatherWindow;

/// Where a parameter lies in a group.
struct ParamSharding {
  Sharding sharding = {};
  /// Every worker has a copy, as layers in different places share it. Some may never use theirs.
  bool scattered = false;

  bool common() const { return sharding.kind == Sharding::Kind::kCopies; }
};

/// Owns the parameters of a job, which its nets borrow. The first net declares them and has them
/// allocated. From then on the set is fixed, and any thread may look them up.
///
/// Trainable values lie in one flat buffer and their gradients in another, at equal offsets, so
/// that one pass can update them and a few messages can carry them. The statistics have a third.
/// A frozen parameter has a tensor of its own, in the type of its file and if possible mapped from
/// it. A worker of a partitioned net has only its share, with what all have in common coming first.
/// Sharded parameters lie in a ParamShards instead of all that.
class ParamStore {
 public:
  explicit ParamStore(const ShardRequest& request = {}) : shard_request_(request) {}
  /// Takes the trainable values of another store of the same job, instead of having its own.
  explicit ParamStore(Tensor trainable_values) : values_(std::move(trainable_values)) {}

  /// One that only describes parameters, and gives them no memory.
  static std::shared_ptr<ParamStore> MakeHollow();

  /// Adds an owner, described by a job's `param` block. Throws FieldError within that block.
  Param& Declare(const std::string& name, const ParamSpec& spec, const ParamProto& proto,
                 bool frozen);
  /// Instead, adds what that worker holds of the owners in a hollow store.
  void DeclareShare(std::shared_ptr<const ParamStore> whole,
                    std::map<std::string, ParamSharding> param_shardings, int worker);
  /// For a model's store, whose values are all loaded. With `folded`, its nets leave out the batch
  /// norms of FoldBatchNorms.
  void ExpectLoading(bool folded) {
    draws_ = false;
    folded_ = folded;
  }
  /// For a model's store: has a device whose precision is kInt8 round the trained matrices too.
  void RoundTrainedWeights() { rounds_trained_ = true; }
  bool folded() const { return folded_; }
  /// Gives an owner that has its memory its first values. Throws InputError.
  void Initialize(const Param& owner, uint64_t seed);
  /// Returns whether that parameter of whole() starts from its stored values, and so draws none.
  bool IsStored(const std::string& name) const { return whole().entries_.at(name).starts_stored; }
  /// Notes that only a layer which shares that parameter has declared it, perhaps in another shape.
  void MarkAdopted(const std::string& name) { adopted_.insert(name); }
  bool IsAdopted(const std::string& name) const { return adopted_.contains(name); }
  /// Before Allocate: notes that the layer at that place of the net uses it.
  void NoteUse(const Param& owner, size_t layer) { entries_.at(owner.name()).users.insert(layer); }
  /// Lets a later user of `owner` see its elements in another shape or layout.
  static void MakeRowMajor(Param& owner) { owner.spec_.layout = Layout::kRowMajor; }

  /// Before Allocate: has that parameter be float32 in the pool's memory, with a gradient to add to
  /// even if it is frozen.
  void KeepAsFloats(const std::string& name) {
    if (!allocated_) floats_.insert(name);
  }
  /// Whether the owner's own `param` block has frozen it.
  bool IsFrozenAlone(const Param& owner) const { return entries_.at(owner.name()).frozen_alone; }
  /// Gives every parameter its memory. `stored` has the values that will be loaded, of which those
  /// that never change are kept as they are stored.
  void Allocate(const std::shared_ptr<Device>& device, bool with_grads,
                const io::TensorFile& stored);
  bool allocated() const { return allocated_; }
  bool trains() const { return trains_; }

  /// Makes `use` a view of `owner`, which has its memory and as many elements.
  static void Bind(Param& use, Param& owner);

  /// Has a training net keep a list of the table's rows that have a gradient, and returns that.
  ops::UsedRows& TrackRows(const Param& table);
  /// Returns null unless that has been called.
  const ops::UsedRows* UsedRowsOf(const Param& param) const {
    return entries_.at(param.name()).used_rows.get();
  }

  /// Returns null unless that owner is a large frozen matrix, on a device whose
  /// precision is kInt8.
  ops::Int8Weight* Int8Of(const Param& param) const { return entries_.at(param.name()).int8.get(); }
  /// Returns null unless that owner is float32 and never changes, on a device that keeps bfloat16.
  ops::RoundedWeight* RoundedOf(const Param& param) const {
    return entries_.at(param.name()).rounded.get();
  }
  /// Brings those copies up to date, which a replayed step does not.
  void RefreshRoundedWeights() const;

  /// Null if there is none.
  Param* Find(const std::string& name) const;
  /// The owners, in the order of their declaration.
  std::span<Param* const> params() const { return order_; }

  /// The store of which this is a share, or else itself.
  const ParamStore& whole() const { return whole_ ? *whole_ : *this; }
  bool is_share() const { return whole_ != nullptr; }
  int worker() const { return worker_; }
  /// For any parameter of whole().
  ParamSharding ShardingOf(const std::string& name) const {
    return whole_ ? param_shardings_.at(name) : ParamSharding();
  }

  /// Null unless the workers shard something. The flat buffers of values and gradients are then
  /// empty.
  const ParamShards* shards() const { return shards_.get(); }
  /// Null unless they shard the values, which are then whole only while a node runs.
  GatherWindow* window() const { return window_.get(); }
  /// Returns what this worker keeps of an owner's values, if those are sharded.
  std::optional<Piece> PieceOf(const Param& owner) const;

  /// How many elements of the flat buffers a parameter of that size takes.
  static int64_t Padded(int64_t elements) {
    return static_cast<int64_t>(AlignUp(elements * sizeof(float)) / sizeof(float));
  }
  /// The trainable part of the flat buffers. The gaps between parameters hold zeros.
  Tensor trainable_values() const { return values_; }
  Tensor trainable_grads() const { return grads_; }
  /// How many of their elements every worker has.
  int64_t common_size() const { return common_size_; }
  /// What the layers of every worker keep up themselves, such as running means.
  Tensor common_statistics() const { return statistics_.Slice(0, 0, common_statistics_); }
  /// Where a parameter starts in the flat buffers, in elements.
  int64_t OffsetOf(const Param& param) const { return entries_.at(param.name()).offset; }
  /// The part that belongs to `param` of a buffer laid out like the flat ones.
  Tensor ViewIn(const Tensor& flat, const Param& param) const;
  /// Of all the values and gradients, with mapped ones and the copies in 8 or 16 bits.
  size_t bytes() const;

 private:
  struct Entry {
    std::unique_ptr<Param> param;
    std::optional<FirstValues> first_values;
    int64_t offset = 0;
    bool frozen_alone = false;
    bool starts_stored = false;
    std::unique_ptr<ops::UsedRows> used_rows = {};
    std::unique_ptr<ops::Int8Weight> int8 = {};
    std::unique_ptr<ops::RoundedWeight> rounded = {};
    std::set<size_t> users = {};
    std::optional<io::StoredTensor> stored = {};  ///< What Initialize is to copy into it.
  };

  bool IsConstant(const Param& param) const;
  /// Whether it never changes, and is large enough to be worth keeping in fewer bits.
  bool IsLargeConstant(const Param& param) const;
  /// Returns what the parameter can be kept as, or null.
  const io::StoredTensor* FindStored(const Param& param, const io::TensorFile& stored) const;
  void AllocateAlone(Entry& entry, const io::StoredTensor* stored,
                     const std::shared_ptr<Device>& device);

  void AllocateShards(const std::shared_ptr<Device>& device, const io::TensorFile& stored);
  void AddCopiesOfConstants(const Device& device);

  /// The room that those take which `belongs`, and that all workers have.
  int64_t CommonSizeOf(bool (*belongs)(const Param&)) const;

  std::shared_ptr<const ParamStore> whole_;
  std::map<std::string, ParamSharding> param_shardings_;
  int worker_ = 0;

  ShardRequest shard_request_;
  std::unique_ptr<ParamShards> shards_;
  std::shared_ptr<GatherWindow> window_;

  std::map<std::string, Entry> entries_;
  std::vector<Param*> order_;
  Tensor values_, grads_;
  Tensor statistics_;
  size_t bytes_ = 0;
  int64_t common_size_ = 0;
  int64_t common_statistics_ = 0;
  bool hollow_ = false;
  bool allocated_ = false;
  bool trains_ = false;
  bool draws_ = true;
  bool folded_ = false;
  bool rounds_trained_ = false;
  std::set<std::string> adopted_, floats_;
};

/// Fills a row-major tensor with as many bytes as it has.
void CopyBytes(const io::LazyBytes& bytes, const Tensor& tensor);

/// Whether every element is finite. It reads them on the host, so it is not for a training step.
bool IsFinite(const Tensor& tensor);

}  // namespace singa
