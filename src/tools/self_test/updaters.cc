// Every updater against the CPU, on the same gradients.

#include "io/prototxt/prototxt.h"
#include "singa/job.pb.h"
#include "singa/train/updater.h"
#include "tools/self_test/net.h"
#include "train/update/update_parts.h"

namespace singa::self_test {
namespace {

/// The large `delta` keeps the adaptive rules from magnifying the rounding of a gradient near 0.
constexpr const char* kSettings =
    " weight_decay: 0.1 delta: 0.01 rmsprop_conf { rho: 0.8 } "
    "learning_rate { type: kExponential base_lr: 0.5 exponential_conf { change_freq: 2 } }";

/// Four updates, of which the third is halted. `size` is that of the first parameter.
void Update(Trial& trial, const std::string& settings, int64_t size) {
  const LayerCase layers{.name = "the updater's net",
                         .inputs = {{1, size}, {3, 7}},
                         .layers =
                             "layer { name: 'y' type: kInnerProduct srclayers: 'b' "
                             "innerproduct_conf { num_output: 5 } "
                             "param { lr_scale: 0.5 } param { lr_scale: 2 wd_scale: 0 } }",
                         .outputs = {"a", "y"}};
  const auto net = BuildCase(trial, layers, Write::kOverwrite);
  UpdaterProto proto;
  io::ParsePrototxt(settings + kSettings, "the updater", proto);
  Updater updater(proto, *net, {.end = 4});
  for (int64_t step = 0; step < 4; ++step) {
    trial.Begin("update {}", step);
    for (const Param* param : net->params()) {
      param->grad().Assign(
          trial.Values(param->name() + std::to_string(step), param->grad().size()));
    }
    updater.parts().BeginStep(step);
    updater.parts().Apply(trial.Upload("halt", {1}, {step == 2 ? NAN : 0}));
    updater.parts().FinishStep(step);
  }
  for (const Param* param : net->params()) trial.Keep(param->name(), param->data());
  for (const auto& [name, tensor] : updater.state()) trial.Keep(name, tensor);
}

}  // namespace

void AddUpdaterChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, const std::string& settings, int64_t size = 2501) {
    catalog.AgainstCpu("Updater " + name, Precisions::kFloat32, Rounding,
                       [=](Trial& trial) { Update(trial, settings, size); });
  };
  for (int type = UpdaterType_MIN; type <= UpdaterType_MAX; ++type) {
    if (!UpdaterType_IsValid(type) || type == kUserUpdater) continue;
    add(UpdaterType_Name(type), "momentum: 0.8 type: " + UpdaterType_Name(type));
  }
  add("kSGD, no momentum", "");
  add("kSGD, clip_norm", "clip_norm: 9");
  add("kSGD, clip_norm out of reach", "clip_norm: 1000");
  add("kSGD, clamped", "clip_low: -0.2 clip_high: 0.4");
  if (catalog.large()) add("kAdamW, clip_norm, large", "type: kAdamW clip_norm: 300", 3'000'001);
}

}  // namespace singa::self_test
