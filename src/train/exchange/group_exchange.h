#pragma once

#include "comm/worker_group.h"
#include "net/param_store.h"
#include "train/exchange/gradient_codec.h"
#include "train/exchange/param_exchange.h"

namespace singa {

/// Whether a tensor of that name, in a checkpoint's updater file, is what top-k has not yet sent.
bool IsResidualName(const std::string& name);

/// What all-reduce and servers have in common: a group, and gradients that may be compressed.
class GroupExchange : public ParamExchange {
 public:
  /// All of it must outlive the exchange.
  struct Context {
    Address worker;
    const ClusterProto& cluster;
    const ParamStore& params;
    UpdateParts& updater;
    comm::WorkerGroup& group;
    io::Path folder = {};  ///< Where worker 0.0 may keep what it has gathered.
    bool collects =
        false;  ///< Whether the worker is known to call Collect before it reads a value.
  };

  void FinishStep(int64_t step) override;
  void GatherParts(bool with_state) override;
  const io::TensorFile& gathered() const override { return gathered_; }

  /// Only the first group's residuals are saved. They are dealt to its workers, however many.
  void Gather(int64_t step) override;
  void Save(io::TensorFile& file) const override;
  void Restore(const io::TensorFile& file) override;

  comm::WorkerGroup* group() const override {
    return context_.group.size() > 1 ? &context_.group : nullptr;
  }
  size_t bytes_sent() const override { return context_.group.bytes_sent(); }

 protected:
  explicit GroupExchange(const Context& context);

  const Context& context() const { return context_; }
  const GradientCodec& codec() const { return codec_; }
  /// Encodes the part of the flat gradient that starts at element `begin`.
  void Encode(std::span<const float> gradient, int64_t begin, std::span<std::byte> code);

 private:
  Context context_;
  GradientCodec codec_;
  Tensor residual_;           // On the host, laid out as the gradients. Only for top-k.
  io::TensorFile residuals_;  // Every worker's, for Save.
  io::TensorFile gathered_;
};

}  // namespace singa
