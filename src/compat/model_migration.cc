#include "compat/model_migration.h"

#include "net/passes/passes.h"

namespace singa {
namespace {

void MigrateInput(LayerProto& input, uint64_t seed) {
  StoreProto& store = *input.mutable_store_conf();
  if (store.validation_fraction() > 0 && input.type() != kTextInput &&
      input.type() != kRandomInput) {
    store.mutable_validation_split()->set_by_position(true);
    store.mutable_validation_split()->set_seed(seed);
  }
  const bool colour = store.shape_size() == 3 && store.shape(0) == 3;
  if (colour && input.type() == kRecordInput && store.backend() == "lmdb")
    store.set_channel_order(StoreProto::kBGR);
  if (input.type() != kImageInput) return;
  store.add_pixel_range(0);
  store.add_pixel_range(UINT8_MAX);
  if (colour) store.set_channel_order(StoreProto::kRGB);
}

/// Writes out the defaults of that time, so that a run that resumes says what has changed.
void MigrateUpdater(UpdaterProto& updater) {
  if (updater.type() == kRMSProp && !updater.rmsprop_conf().has_rho())
    updater.mutable_rmsprop_conf()->set_rho(0);
  if (updater.type() == kAdaDelta && !updater.has_delta()) updater.set_delta(1e-8F);
  const LRGenProto& rate = updater.learning_rate();
  if (rate.type() == kStep && !rate.step_conf().has_gamma())
    updater.mutable_learning_rate()->mutable_step_conf()->set_gamma(1);
  if (updater.type() == kAdaDelta && !rate.has_base_lr() && rate.type() != kFixedStep)
    updater.mutable_learning_rate()->set_base_lr(0.01F);
}

}  // namespace

void MigrateFromFormat1(JobProto& job) {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (IsInput(layer)) MigrateInput(layer, job.seed());
  }
  if (job.has_updater()) MigrateUpdater(*job.mutable_updater());
}

}  // namespace singa
