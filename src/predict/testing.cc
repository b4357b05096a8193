#include "predict/testing.h"

#include <algorithm>

#include "config/open_device.h"
#include "config/queries.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "predict/scorer.h"
#include "run/net_notices.h"
#include "run/training.h"
#include "train/evaluator.h"
#include "train/weights.h"
#include "weights/data_digest.h"

namespace singa {
namespace {

void RequireOwnData(const LoadedModel& model, bool found, const std::string& name,
                    const char* problem) {
  Require(found,
          "{}: its data \"{}\" {}, and only its run folder knows where that is; name a data file "
          "after the model",
          model.source, name, problem);
}

/// A model of format 1 has no witnesses that would show a larger fraction to leak.
void RequireKnownFraction(const LoadedModel& model, const StoreProto& stored,
                          const StoreProto& store, NetPhase phase) {
  const bool witnessed = !stored.validation_split().witness_key().empty();
  Require(witnessed || model.info.step == 0 || phase != NetPhase::kValidation ||
              store.validation_fraction() <= stored.validation_fraction(),
          "{}: a validation_fraction over its {} would hold out samples that it has been trained "
          "on; to test on other data, name that after the model",
          model.source, stored.validation_fraction());
}

/// Returns the name of a file that is taken from the working directory, if there is one.
std::string FindOwnData(const LoadedModel& model, JobProto& job, NetPhase phase) {
  JobProto stored;
  io::ParsePrototxt(model.info.job, model.source, stored, io::StrayExtensions::kDrop);
  std::string namesake;
  const PhaseFilter reads(job.neuralnet(), phase);
  for (int i = 0; i < std::min(stored.neuralnet().layer_size(), job.neuralnet().layer_size());
       ++i) {
    LayerProto& layer = *job.mutable_neuralnet()->mutable_layer(i);
    if (!IsInput(layer) || !reads(layer) || !layer.store_conf().has_path()) continue;
    const io::Path path = stored.neuralnet().layer(i).store_conf().path();
    if (!model.IsOverridden(i, "path")) {
      if (path.is_relative()) namesake = path;
      RequireOwnData(model, path.is_absolute() || io::Exists(path), path,
                     "is not in the working directory");
    }
    RequireKnownFraction(model, stored.neuralnet().layer(i).store_conf(), layer.store_conf(),
                         phase);
    if (!model.encoding.empty()) layer.mutable_store_conf()->set_encoding(model.encoding);
  }
  return namesake;
}

/// `namesake` is what FindOwnData returns.
Report Evaluate(const LoadedModel& model, const JobProto& job, const NetSetup& options,
                const std::string& namesake) {
  const Evaluator evaluator(BuildNet(job, options), std::nullopt);
  if (!namesake.empty()) {
    const std::optional<uint64_t> digest = DataDigestIn(model.header, options.phase);
    RequireOwnData(model, digest == DigestOfData(evaluator.net()), namesake,
                   digest ? "is not in the working directory, where that name has other samples"
                          : "was never read, so a file of that name need not be it");
  }
  io::TensorFile weights = model.other_weights;
  StoreTensors(ValuesOf(*model.shapes->setup().params), weights);
  LoadWeights(weights, model.source, evaluator.net(), model.shapes.get());
  std::vector<std::string> notices;
  NoteData(evaluator.net(), notices);
  if (model.device.on_notice) std::ranges::for_each(notices, model.device.on_notice);
  Performance performance(evaluator.net());
  Scorer scorer;
  evaluator.Measure(model.info.step, performance, [&](NeuralNet& net, Performance& measured) {
    scorer.Forward(net);
    measured.Update(net);
  });
  Report report = evaluator.ReportOf(model.info.step, performance);
  scorer.AddTo(report);
  return report;
}

}  // namespace

Report TestModel(const LoadedModel& model, Predictors& predictors, const InputRedirect& redirect) {
  JobProto job = model.job.proto();
  NetSetup options = model.shapes->setup();
  options.data = options.data->WithStatisticsOnly();
  options.phase = NetPhase::kTest;
  std::string namesake;
  if (!redirect) {
    if (!HasOwnData(job.neuralnet(), NetPhase::kTest, true)) options.phase = NetPhase::kValidation;
    Require(HasOwnData(job.neuralnet(), options.phase, true),
            "{}: its job has no test data; name a data file after the model", model.source);
    namesake = FindOwnData(model, job, options.phase);
  } else {
    const PhaseFilter tests(job.neuralnet(), NetPhase::kTest);
    auto& layers = *job.mutable_neuralnet()->mutable_layer();
    const auto reads = [&](const LayerProto& layer) { return IsInput(layer) && tests(layer); };
    Require(std::ranges::count_if(layers, reads) == 1,
            "{}: its net has several inputs; name their files with --set "
            "layer.NAME.store_conf.path=FILE",
            model.source);
    redirect(*std::ranges::find_if(layers, reads), *options.data);
  }
  options.shapes_only = false;
  options.params = StoreToLoad(options.fuse);
  if (!options.device->asynchronous()) options.device = OpenDevice(job, model.device);
  Report report;
  predictors.Alone(
      [&] { report = model.Naming([&] { return Evaluate(model, job, options, namesake); }); });
  return report;
}

}  // namespace singa
