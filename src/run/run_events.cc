#include "run/run_events.h"

#include <algorithm>
#include <cmath>

#include "core/system/peak_memory.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "ops/runtime/update.h"
#include "train/worker_state.h"

namespace singa {

RunEvents::RunEvents(const io::Path& folder, const Worker& worker, int64_t first_step)
    : worker_(worker),
      file_(folder, first_step),
      squares_(
          Tensor::Empty({2 * std::ranges::count_if(worker.train_net().params(), &Param::trainable)},
                        worker.train_net().options().device)),
      step_(worker.state().position.step + 1) {}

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
        {"memory/tensors_mib", static_cast<double>(PeakBytesOf(*squares_.device())) / kMebibyte});
    AddNorms(scalars);
  }
  file_.Append(report.step, scalars);
}

void RunEvents::AddNorms(Scalars& scalars) const {
  const ParamStore& params = *worker_.train_net().setup().params;
  const size_t first = scalars.size();
  for (const Param* param : params.params()) {
    if (!param->trainable()) continue;
    const int64_t begin = params.OffsetOf(*param);
    for (const auto& [kind, flat] : {std::pair("weight_norm/", params.trainable_values()),
                                     {"gradient_norm/", params.trainable_grads()}}) {
      const auto index = static_cast<int64_t>(scalars.size() - first);
      ops::SquaredNorm(flat.Slice(0, begin, begin + param->shape().elements()),
                       squares_.Slice(0, index, index + 1));
      scalars.push_back({kind + param->name(), 0});
    }
  }
  const std::vector<float> squares = squares_.ToVector();
  for (size_t i = 0; i < squares.size(); ++i) scalars[first + i].value = std::sqrt(squares[i]);
}

}  // namespace singa
