#include "run/try_passes.h"

#include "config/job_origin.h"
#include "core/check.h"
#include "run/training.h"

namespace singa {

void BlamingLayers(const Job& job, const std::function<void()>& work) {
  try {
    work();
  } catch (const FieldError& error) {
    Fail("{}: {}", job.Locate(JoinPath("neuralnet", error.field())), error.what());
  }
}

void TryPasses(const Job& job, NeuralNet& net) {
  BlamingLayers(job, [&] {
    net.LoadBatch({});
    net.Forward(true);
    net.Backward();
  });
}

bool TryPassesAlone(const Job& job, const NeuralNet& net) {
  NetSetup alone = net.setup();
  if (alone.partitioning) alone.share = {};
  alone.partitioning = nullptr;
  alone.params = nullptr;
  alone.reducer = nullptr;
  alone.share.synchronized = false;
  alone.write_outputs = false;
  alone.on_notice = nullptr;
  try {
    TryPasses(job, *Locating(job, [&] { return BuildNet(job.proto(), alone); }));
    return true;
  } catch (const OutOfMemoryError&) {
    return false;
  }
}

}  // namespace singa
