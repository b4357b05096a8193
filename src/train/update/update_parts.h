#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ops/runtime/update_rules.h"
#include "singa/train/updater.h"

namespace singa {

/// A run of trainable elements, in the flat buffers of whoever holds it.
struct HeldSegment : ops::UpdateSegment {
  static constexpr int kAll = -1;

  int holder = kAll;  ///< A worker of the group.

  bool IsHeldBy(int worker) const { return holder == kAll || holder == worker; }
};

/// Updater::Update in its three parts, of which a device can record the second.
class UpdateParts {
 public:
  virtual ~UpdateParts() = default;

  virtual void BeginStep(int64_t step) = 0;
  /// The same work in every step. It changes nothing unless `halt`, a float [1], is 0.
  virtual void Apply(const Tensor& halt) = 0;
  virtual void FinishStep(int64_t step) = 0;

  /// Lays the learning rate over other steps.
  virtual void Reschedule(const StepRange& steps) = 0;

  /// For those who update in its place: the trainable parameters of the whole group, worker by
  /// worker after those that all hold, and the rule's flat buffers.
  virtual std::vector<HeldSegment> segments() const = 0;
  virtual std::span<const Tensor> slots() const = 0;
  virtual std::span<const std::string> slot_names() const = 0;
  /// Whether they may cut the parameters into slices.
  virtual bool elementwise() const = 0;
};

}  // namespace singa
