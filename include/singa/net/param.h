#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "singa/core/export.h"
#include "singa/core/tensor.h"

namespace singa {

/// What a layer says about a parameter that it needs.
struct ParamSpec {
  /// Its name within the layer, such as "weight".
  std::string role = {};
  Shape shape = {};
  /// The inputs and outputs that one weight is among. With a fan-in, the first values are uniform
  /// within 1 / sqrt(fan_in) of 0, and without, they are `constant`. The job may say otherwise.
  int64_t fan_in = 0;
  int64_t fan_out = 0;
  float constant = 0;
  /// State that the layer itself keeps up, such as a running mean. It is saved with the model, and
  /// has no gradient.
  bool statistic = false;
  Layout layout = Layout::kRowMajor;
  /// A statistic that only leads from one training batch to the next. It is in checkpoints, and is
  /// no part of a finished model.
  bool carried = false;
  /// Where workers share the layer's features, each holds only its part of this axis. Without one,
  /// each holds all of the parameter, and their gradients are summed.
  std::optional<size_t> feature_axis = {};
  /// How many times the features come, one after the other, along that axis.
  int64_t feature_runs = 1;
};

/// A named, versioned value with its gradient.
///
/// The value belongs to an owner, which all the nets of a job have in common. Each layer that uses
/// it holds a Param of its own that refers to the owner and has the layer's shape. The tensors
/// exist from the layer's Prepare on, and then never move. The layer owns its Param. No call throws
/// or locks, and nets on other threads may read the value, so a layer writes only to a statistic,
/// and only in training.
class SINGA_API Param {
 public:
  explicit Param(ParamSpec spec) : spec_(std::move(spec)) {}
  Param(const Param&) = delete;
  Param& operator=(const Param&) = delete;

  const ParamSpec& spec() const { return spec_; }
  const Shape& shape() const { return spec_.shape; }
  /// It is float32, except that a frozen matrix which is loaded from bfloat16 stays so, unless a
  /// layer with a ComputeFeature uses it.
  const Tensor& data() const { return data_; }
  /// Undefined for a statistic, and where no net trains. A frozen parameter has one only for a
  /// layer with a ComputeFeature to add to.
  const Tensor& grad() const { return grad_; }

  const Param& owner() const { return *owner_; }
  Param& owner() { return *owner_; }
  const std::string& name() const { return owner_->name_; }
  /// False for a statistic and for a frozen parameter.
  bool trainable() const { return !owner_->spec_.statistic && !owner_->frozen_; }
  float lr_scale() const { return owner_->lr_scale_; }
  float wd_scale() const { return owner_->wd_scale_; }

  /// The step that the value is for: one more than that of its last update.
  int64_t version() const { return owner_->version_; }
  void set_version(int64_t version) { owner_->version_ = version; }

 private:
  friend class ParamStore;

  ParamSpec spec_;
  Tensor data_, grad_;
  Param* owner_ = this;

  // Only the owner's count.
  std::string name_;
  bool frozen_ = false;
  float lr_scale_ = 1;
  float wd_scale_ = 1;
  int64_t version_ = 0;
};

}  // namespace singa
