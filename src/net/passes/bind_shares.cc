#include "data/catalog.h"
#include "net/param_store.h"
#include "net/partition/plan.h"
#include "net/passes/passes.h"

namespace singa {

void BindShares(const OwnedLayers& layers, const PartitionPlan& plan, const NetSetup& options) {
  ParamStore& store = *options.params;
  if (!store.allocated()) {
    store.DeclareShare(plan.shapes().net().setup().params, plan.param_shardings(),
                       options.share.worker);
    store.Allocate(options.device, true, options.data->Weights());
    for (const Param* owner : store.params()) store.Initialize(*owner, options.seed);
  }
  for (const auto& layer : layers) {
    const std::span<Param* const> own = layer->GetParams();
    const std::span<Param* const> whole = WholeOf(*layer).GetParams();
    WithinLayer(layer->state().place.origin, layer->name(), [&] {
      Require(own.size() == whole.size(),
              "it declares {} parameters after partitioning, and {} before", own.size(),
              whole.size());
      for (size_t i = 0; i < own.size(); ++i) {
        const Sharding& sharding = store.ShardingOf(whole[i]->name()).sharding;
        const Shape due = sharding.ShapeOf(whole[i]->shape(), options.share.worker);
        Require(own[i]->shape() == due,
                "its {} is {} after partitioning, but this worker's part of {} is {}; size it by "
                "own_features(), and give it that feature_axis",
                own[i]->spec().role, own[i]->shape(), whole[i]->shape(), due);
        ParamStore::Bind(*own[i], *store.Find(whole[i]->name()));
      }
    });
  }
}

}  // namespace singa
