#include "train/run_length.h"

#include <cmath>

#include "core/check.h"
#include "net/net_setup.h"
#include "singa/job.pb.h"
#include "train/worker_observer.h"

namespace singa {

int64_t SamplesPerStepOf(const NeuralNet& train_net) {
  const NetSetup& options = train_net.setup();
  return train_net.batch_size() * options.micro_batches * options.share.groups;
}

int64_t EndOf(const JobProto& job, const NeuralNet& train_net, const RunPosition& from) {
  if (!job.has_train_epochs()) return job.train_steps();
  // Rounded first, so that 0.07 epochs of 100 samples are 7 and not a little more.
  const double wanted =
      std::round(job.train_epochs() * static_cast<double>(train_net.num_samples()));
  RequireField(wanted < 1e18, "train_epochs", "{} epochs are too many", job.train_epochs());
  const int64_t left = static_cast<int64_t>(wanted) - from.samples;
  const int64_t each = SamplesPerStepOf(train_net);
  return from.step + (left > 0 ? left + each - 1 : left) / each;
}

}  // namespace singa
