#include "predict/testing.h"

#include <algorithm>
#include <unordered_set>

#include "config/open_device.h"
#include "config/queries.h"
#include "data/format.h"
#include "data/text/token_rows.h"
#include "io/file_tree.h"
#include "io/memory/memory_data.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "predict/generation.h"
#include "predict/scores/scorer.h"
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
      io::RequireStillInMemory(path);
      if (path.is_relative() && !io::IsMemoryPath(path)) namesake = path;
      RequireOwnData(model, path.is_absolute() || io::MayExist(path), path,
                     "is not in the working directory");
    }
    RequireKnownFraction(model, stored.neuralnet().layer(i).store_conf(), layer.store_conf(),
                         phase);
    if (!model.encoding.empty()) layer.mutable_store_conf()->set_encoding(model.encoding);
  }
  return namesake;
}

/// Whether a test net on the model's device can compute with the model's own parameters: it has
/// no others, and changes none.
bool CanShareWeights(const LoadedModel& model) {
  return data::UsesTokenizer(model.shapes->layers().front()->ToProto()) &&
         std::ranges::all_of(model.other_weights.tensors,
                             [](const auto& entry) { return IsStatisticName(entry.first); }) &&
         std::ranges::none_of(model.shapes->params(),
                              [](const Param* param) { return param->spec().carried; });
}

Report Evaluate(const LoadedModel& model, const std::shared_ptr<NeuralNet>& test_net) {
  const Evaluator evaluator(test_net, std::nullopt);
  std::vector<std::string> notices;
  NoteData(evaluator.net(), notices);
  if (model.device.on_notice) std::ranges::for_each(notices, model.device.on_notice);
  Scorer scorer;
  Report report = scorer.Measure(evaluator, model.info.step);
  scorer.AddTo(report);
  return report;
}

}  // namespace

ModelTest::ModelTest(const LoadedModel& model, const InputRedirect& redirect)
    : model_(model), job_(model.job.proto()), options_(model.shapes->setup()) {
  options_.data = options_.data->WithStatisticsOnly();
  options_.phase = NetPhase::kTest;
  Require(FindPretrained(job_.neuralnet()) != &*job_.neuralnet().layer().rbegin(),
          "{}: this encoder has no head, so it has no labels to test; train one, with `singa init "
          "--from`",
          model.source);
  if (!redirect) {
    if (!HasOwnData(job_.neuralnet(), NetPhase::kTest, true))
      options_.phase = NetPhase::kValidation;
    Require(HasOwnData(job_.neuralnet(), options_.phase, true),
            "{}: its job has no test data; name a data file after the model", model.source);
    namesake_ = FindOwnData(model, job_, options_.phase);
  } else {
    const PhaseFilter tests(job_.neuralnet(), NetPhase::kTest);
    auto& layers = *job_.mutable_neuralnet()->mutable_layer();
    const auto reads = [&](const LayerProto& layer) { return IsInput(layer) && tests(layer); };
    Require(std::ranges::count_if(layers, reads) == 1,
            "{}: its net has several inputs; name their files with --set "
            "layer.NAME.store_conf.path=FILE",
            model.source);
    redirect(*std::ranges::find_if(layers, reads), *options_.data);
  }
}

std::shared_ptr<NeuralNet> ModelTest::Build(const NetSetup& options) const {
  std::shared_ptr<NeuralNet> net = model_.Naming([&] { return BuildNet(job_, options); });
  if (namesake_.empty()) return net;
  const std::optional<uint64_t> digest = DataDigestIn(model_.header, options.phase);
  RequireOwnData(model_, digest == DigestOfData(*net), namesake_,
                 digest ? "is not in the working directory, where that name has other samples"
                        : "was never read, so a file of that name need not be it");
  return net;
}

Report ModelTest::Measure() const {
  NetSetup options = options_;
  options.shapes_only = false;
  const bool has_all_threads =
      options.device->asynchronous() || model_.lane_threads == model_.device.threads;
  const bool shares = has_all_threads && CanShareWeights(model_);
  io::TensorFile weights = model_.other_weights;
  if (!shares) {
    if (!options.device->asynchronous()) options.device = OpenDevice(job_, model_.device);
    options.params = model_.StoreToLoad(options.fuse);
    StoreTensors(ValuesOf(*model_.shapes->setup().params), weights);
    options.data->ProvideWeights(weights);  // Those that are bfloat16 stay so.
  }
  const std::shared_ptr<NeuralNet> net = Build(options);
  if (!shares) LoadWeights(weights, model_.source, *net, model_.shapes.get());
  return model_.Naming([&] { return Evaluate(model_, net); });
}

std::shared_ptr<const data::Dataset> ModelTest::Data() const {
  NetSetup options = options_;
  options.params = ParamStore::MakeHollow();
  const std::shared_ptr<NeuralNet> net = Build(options);
  const data::Dataset* const dataset =
      dynamic_cast<const InputLayer&>(*net->layers().front()).dataset();
  return {net, dataset};
}

std::vector<data::TextRow> ModelTest::Chats(size_t most) const {
  NetSetup options = options_;
  options.params = ParamStore::MakeHollow();
  const std::shared_ptr<NeuralNet> net = Build(options);
  const auto& input = dynamic_cast<const InputLayer&>(*net->layers().front());
  const LayerProto& proto = input.ToProto();
  std::vector<data::TextRow> chats;
  if (!data::HasRowsOfText(proto)) return chats;
  const std::vector<uint64_t>& hashes = input.dataset()->ContentHashes();
  const std::unordered_set<uint64_t> measured(hashes.begin(), hashes.end());
  const data::TextEncoder encoder(options.data->VocabularyOf(proto), proto.text_conf());
  data::ForEachTextRow(
      proto.store_conf().path(), proto.store_conf().encoding(), [&](data::TextRow&& row) {
        if (chats.size() == most || row.chat.messages.empty() ||
            !measured.contains(data::HashOfQuestions(row.chat)) ||
            data::PositionsOf(encoder.EncodeChat(row)) > proto.text_conf().length())
          return;
        row.chat.messages.resize(data::AnswersOf(row.chat).back() + 1);
        chats.push_back(std::move(row));
      });
  return chats;
}

Report ModelTest::MeasureWithAnswers() const {
  std::vector<data::TextRow> chats = Chats();
  Require(!chats.empty(),
          "{}: exact_match needs a model with a tokenizer.json and chats to test it on, and there "
          "are only texts here",
          model_.source);
  const auto count = static_cast<double>(chats.size());
  const GenerateOptions greedy{.temperature = 0};
  const int64_t exact = Generator(model_, greedy, data::TextEncoder::Date::kOfTheJob)
                            .CountExactAnswers(std::move(chats));
  Report report = Measure();
  report.metrics.push_back({"exact_match", static_cast<double>(exact) / count});
  return report;
}

}  // namespace singa
