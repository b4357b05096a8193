#include "config/shard_request_of.h"

#include "config/partitioning.h"
#include "core/check.h"
#include "singa/job.pb.h"
#include "train/update/update_recipe.h"

namespace singa {
namespace {

/// Below this, the second round of messages would cost more than a smaller update saves.
constexpr int64_t kFewestByDefault = (int64_t{4} << 20) / sizeof(float);

/// Returns what rules that level out, or null.
const char* ObstacleTo(ShardLevel level, const JobProto& job, const Topology& topology,
                       const UpdateRecipe& recipe) {
  if (topology.has_servers())
    return "the job has servers, which divide the updater's state themselves";
  if (AsksForPartitioning(job))
    return "the net is partitioned, so each worker holds only its part already";
  if (job.cluster().compression() != ClusterProto::kNone)
    return "compressed gradients cannot be summed in parts";
  if (job.debug()) return "`debug` needs whole gradients";
  if (!recipe.elementwise()) return "the updater does not say that it is elementwise()";
  if (level != ShardLevel::kAll) return nullptr;
  if (job.train_one_batch().alg() == kUserAlg)
    return "a Worker of your own needs whole parameters; use kState";
  if (job.precision() == JobProto::kInt8)
    return "kInt8 keeps a whole copy of each frozen matrix; use kState";
  return nullptr;
}

}  // namespace

ShardRequest ShardRequestOf(const JobProto& job, const Topology& topology, int worker) {
  const ClusterProto& cluster = job.cluster();
  if (topology.lone() || (cluster.has_shard() && cluster.shard() == ClusterProto::Shard::kNone))
    return {};
  const UpdateRecipe recipe =
      WithinField("updater", "", [&] { return UpdateRecipe(job.updater(), {.end = 1}); });
  ShardRequest request{
      .level = cluster.shard() == ClusterProto::Shard::kAll ? ShardLevel::kAll : ShardLevel::kState,
      .worker = worker,
      .workers = topology.workers};
  if (cluster.has_bucket_kib())
    request.unit_elements = cluster.bucket_kib() * (1024 / int64_t{sizeof(float)});
  const char* const obstacle = ObstacleTo(request.level, job, topology, recipe);
  if (cluster.has_shard()) {
    RequireField(obstacle == nullptr, "cluster.shard", "the workers cannot shard as {}: {}",
                 ClusterProto::Shard::Level_Name(cluster.shard()),
                 obstacle != nullptr ? obstacle : "");
    return request;
  }
  // Code of a user's may count on whole tensors.
  const bool own_code =
      job.updater().type() == kUserUpdater || job.train_one_batch().alg() == kUserAlg;
  request.fewest_elements = kFewestByDefault;
  return obstacle != nullptr || own_code || recipe.slot_names().empty() ? ShardRequest() : request;
}

}  // namespace singa
