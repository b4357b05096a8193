#include "run/run_events.h"

#include <cmath>

#include "core/system/peak_memory.h"
#include "train/worker_state.h"

namespace singa {

RunEvents::RunEvents(const io::Path& folder, const Worker& worker, int64_t first_step)
    : worker_(worker), file_(folder, first_step), step_(worker.state().position.step + 1) {}

void RunEvents::Append(const Report& report, std::chrono::duration<double> trained) {
  Scalars scalars;
  for (const auto& [name, value] : report.metrics)
    scalars.push_back({name + "/" + report.phase, value});
  // A resumed run's first report may come before it has taken a step.
  const int64_t step = worker_.state().position.step;
  if (report.phase == "train" && step >= step_) {
    if (trained > trained_) {
      const auto samples = static_cast<double>((step - step_) * worker_.samples_per_step());
      scalars.push_back({"speed/samples_per_second", samples / (trained - trained_).count()});
    }
    step_ = step;
    trained_ = trained;

    constexpr double kMebibyte = 1 << 20;
    scalars.push_back({"memory/process_mib", static_cast<double>(PeakRssBytes()) / kMebibyte});
    scalars.push_back(
        {"memory/tensors_mib",
         static_cast<double>(PeakBytesOf(*worker_.train_net().options().device)) / kMebibyte});
    AddNorms(scalars);
  }
  file_.Append(report.step, scalars);
}

void RunEvents::AddNorms(Scalars& scalars) const {
  auto square = worker_.state().norms->squares().begin();
  for (const Param* param : worker_.train_net().params()) {
    if (!param->trainable()) continue;
    for (const char* kind : {"weight_norm/", "gradient_norm/"})
      scalars.push_back({kind + param->name(), std::sqrt(*square++)});
  }
}

}  // namespace singa
