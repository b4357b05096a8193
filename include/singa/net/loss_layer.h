#pragma once

// Bases for losses of your own, whose ownership, threads and errors are those of Layer.

#include "singa/core/export.h"
#include "singa/net/layer.h"

namespace singa {

/// Compares a prediction, its first input, with a target, its second. A job that names no second
/// source means the labels. Each source that has parameters behind it is trained, so a
/// ComputeGradient of your own must write each gradient that needs_input_grad asks for. To hold a
/// source constant, as a teacher is, Detach it in Define, or else override PassesGradient.
class SINGA_API LossLayer : public Layer {
 public:
  static constexpr LayerTraits kTraits = {.role = LayerRole::kLoss,
                                          .min_sources = 2,
                                          .max_sources = 2,
                                          .labels = LayerTraits::Labels::kByDefault};

  LossLayer();

  /// Declares no output.
  void Setup(const LayerProto& proto, Sources srclayers) override;

 protected:
  /// For Define or ComputeFeature. `losses` has a row for each sample, whose sum is that sample's
  /// loss. Training minimises their mean over the step, however workers and micro-batches share it.
  virtual void SetLoss(const Tensor& losses);
};

/// A loss of scores [samples, classes] against class labels [samples]. It checks the labels before
/// training, and reports the accuracy. A model then predicts the softmax of the scores.
class SINGA_API ClassifierLoss : public LossLayer {
 public:
  static constexpr LayerTraits kTraits = {.role = LayerRole::kLoss,
                                          .min_sources = 2,
                                          .max_sources = 2,
                                          .labels = LayerTraits::Labels::kSecondSource,
                                          .reads_scores = true};

  ClassifierLoss();

  /// An override must call this one.
  void Setup(const LayerProto& proto, Sources srclayers) override;
  bool PassesGradient(size_t input) const override { return input != 1; }

 protected:
  void SetLoss(const Tensor& losses) override;
};

}  // namespace singa
