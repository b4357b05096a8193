#include "run/evaluate_saved.h"

#include "net/layer_state.h"
#include "net/param_store.h"
#include "predict/scores/scorer.h"
#include "run/training.h"
#include "singa/job/model.h"
#include "train/checkpoint_base.h"
#include "train/evaluator.h"
#include "train/weights.h"
#include "weights/model_file.h"

namespace singa {

Report EvaluateSavedModel(const io::Path& model, const JobProto& job, const NeuralNet& train_net,
                          NetPhase phase, SavedModelUse use, Scorer* scorer) {
  const bool sharded = train_net.setup().params->window() != nullptr;
  const bool whole = PlanOf(train_net) == nullptr && !sharded;
  NetSetup options = NetSetupOf(job, phase);
  options.device = whole ? train_net.options().device : Device::Open({.name = "cpu"});
  options.data = train_net.setup().data;
  options.write_outputs = use == SavedModelUse::kResult;
  if (whole && use == SavedModelUse::kResult) options.params = train_net.setup().params;
  io::TensorFile file = ReadWeights(model);
  if (sharded) {  // The model may not fit this process, so it stays in its file.
    options.params = std::make_shared<ParamStore>();
    options.params->ExpectLoading(false);
    options.data->ProvideWeights(file);
  }
  const Evaluator evaluator = EvaluatorOf(job, phase, BuildNet(job, options));
  if (options.params) {
    LoadTensors(file, model.string(), WeightsOf(*options.params));
  } else {
    LoadWeights(file, model.string(), evaluator.net());
  }
  const int64_t step = ReadModelInfo(file, model.string()).step;
  if (scorer == nullptr) return evaluator.Run(step);
  Report report = scorer->Measure(evaluator, step);
  scorer->ApplyThreshold(report);
  return report;
}

Report TestModelOfRun(const io::Path& model, DeviceOptions device) {
  device.name = device.name.substr(0, device.name.find(','));
  if (device.name == "cuda:all" || device.name == "cluster") device.name.clear();
  return Model::Load(model, {.device = device, .threads_per_batch = INT32_MAX}).Test();
}

}  // namespace singa
