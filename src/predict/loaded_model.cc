#include "predict/loaded_model.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "config/open_device.h"
#include "config/queries.h"
#include "data/format.h"
#include "data/table/typed_table.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "run/training.h"
#include "train/checkpoint_base.h"
#include "train/weights.h"
#include "weights/first_weights.h"
#include "weights/fold_weights.h"
#include "weights/stored_adapters.h"
#include "weights/stored_paths.h"

namespace singa {
namespace {

Job JobIn(const ModelInfo& info, const std::string& source,
          const std::vector<std::string>& overrides = {}) {
  return Job({.text = info.job, .overrides = overrides, .source = source, .in_model = true});
}

void NameColumns(const ModelOptions& options, const std::string& source, NetProto& net) {
  Require(std::ranges::any_of(net.layer(), data::TokenizesTable),
          "{}: --text and --target are for an encoder of text, and this model is none", source);
  for (LayerProto& input : *net.mutable_layer()) {
    if (!data::TokenizesTable(input)) continue;
    TableProto& conf = *input.mutable_table_conf();
    const auto rename = [&](std::span<const std::string> names, auto& known, const char* option) {
      if (names.empty()) return;
      Require(known.empty() || known.size() == std::ssize(names),
              "{}: {} names {} columns, and the model was trained on {}", source, option,
              names.size(), known.size());
      known.Assign(names.begin(), names.end());
    };
    rename(options.texts, *conf.mutable_text(), "--text");
    rename(options.targets, *conf.mutable_target(), "--target");
    for (int i = 0; i < std::min(conf.target_size(), conf.target_scale_size()); ++i)
      conf.mutable_target_scale(i)->set_name(conf.target(i));
  }
}

/// Returns the layer or block whose output the net's head reads.
std::string FeatureLayerOf(const NetProto& net, const std::string& source) {
  Require(std::ranges::none_of(net.layer(), data::IsText),
          "{}: a language model has features for each token, and no embedding of a text; --output "
          "names a layer",
          source);
  if (const LayerProto* const block = FindPretrained(net)) return block->name();
  const LayerSpecs specs = ExpandBlocks(net, NetPhase::kPredict);
  auto layer = specs.begin() + static_cast<ptrdiff_t>(FindMainLayer(specs));
  for (size_t steps = 0; !layer->sources.empty() && steps < specs.size(); ++steps) {
    const std::string& before = layer->sources.front().layer;
    if (BuiltinKindOf(layer->proto).multiplies) return before;
    layer =
        std::ranges::find(specs, before, [](const LayerSpec& spec) { return spec.proto.name(); });
  }
  Fail("{}: it has no inner product or convolution that could be its head; --output names a layer",
       source);
}

/// Returns whether the model had adapters.
bool MergeIfAdapted(io::TensorFile& file, const std::string& source) {
  Require(BaseNameIn(file).empty(),
          "{}: it is a checkpoint whose frozen parameters are in {}; open it with Model::Load",
          source, BaseNameIn(file));
  const bool adapted = !AdaptersIn(file, source).empty();
  MergeAdapters(file, source);
  return adapted;
}

/// With the paths that its run folder knows, if `path` is not empty.
ModelInfo InfoOf(const io::TensorFile& file, const std::string& source, const io::Path& path,
                 const ModelOptions& options) {
  ModelInfo info = ReadModelInfo(file, source);
  const bool names_columns = !options.texts.empty() || !options.targets.empty();
  const bool describes_table = options.table != TableOptions();
  if (path.empty() && !names_columns && !describes_table) return info;
  JobProto job = JobOf(file, source);
  if (!path.empty()) RestorePaths(job, path);
  if (names_columns) NameColumns(options, source, *job.mutable_neuralnet());
  if (describes_table) {
    auto& layers = *job.mutable_neuralnet()->mutable_layer();
    Require(std::ranges::any_of(layers, &LayerProto::has_table_conf) ||
                std::ranges::any_of(layers, data::IsTable),
            "{}: --decimal, --dates, --header and --sheet are for a model of a table", source);
    for (LayerProto& layer : layers) {
      if (layer.has_table_conf() || data::IsTable(layer))
        data::ApplyTableOptions(options.table, *layer.mutable_table_conf());
    }
  }
  info.job = io::PrintPrototxt(job);
  return info;
}

/// Passes each notice on once, and one at a time, however many nets give it.
NoticeCallback Once(const NoticeCallback& on_notice) {
  if (!on_notice) return {};
  struct Said {
    std::mutex mutex;
    std::set<std::string> notices;
  };
  return [on_notice, said = std::make_shared<Said>()](const std::string& notice) {
    const std::scoped_lock lock(said->mutex);
    // Those about the data may all differ, and a server runs for long.
    constexpr size_t kMostRemembered = 1024;
    if (said->notices.size() == kMostRemembered) said->notices.clear();
    if (said->notices.insert(notice).second) on_notice(notice);
  };
}

}  // namespace

std::shared_ptr<ParamStore> LoadedModel::StoreToLoad(bool folded) const {
  auto store = std::make_shared<ParamStore>();
  store->ExpectLoading(folded);
  // With its own precision, a model computes what its run has validated. Merging has lost the marks
  // of what LoRA froze, which is nearly all.
  if (had_adapters || device.precision || job.Locate("precision").starts_with("--set "))
    store->RoundTrainedWeights();
  return store;
}

LoadedModel::LoadedModel(io::TensorFile file, const io::Path& path, std::string name,
                         const ModelOptions& options)
    : source(std::move(name)),
      had_adapters(MergeIfAdapted(file, source)),
      info(InfoOf(file, source, path, options)),
      job(JobIn(info, source, options.overrides)),
      encoding(options.encoding),
      device(options.device) {
  RequireUserLayers(file, source);
  header.metadata = file.metadata;
  for (int i = 0; i < job.proto().neuralnet().layer_size() && encoding.empty(); ++i) {
    if (IsOverridden(i, "encoding"))
      encoding = job.proto().neuralnet().layer(i).store_conf().encoding();
  }
  device.on_notice = Once(device.on_notice);
  device.threads = Device::Open({.name = "cpu", .threads = device.threads})->threads();
  lane_threads = std::min(options.threads_per_batch, device.threads);
  DeviceOptions lane = device;
  lane.threads = lane_threads;

  NetSetup net = NetSetupOf(job.proto(), NetPhase::kPredict);
  net.device = OpenDevice(job.proto(), lane);
  net.on_notice = device.on_notice;
  net.shapes_only = true;
  net.outputs = options.outputs;
  if (options.embed)
    net.outputs = {Naming([&] { return FeatureLayerOf(job.proto().neuralnet(), source); })};
  net.params = StoreToLoad(net.fuse);
  net.data = std::make_shared<DataCatalog>();
  ProvideStatistics(file, JobIn(info, source).proto(), *net.data);
  net.data->ProvideWeights(file);
  shapes = Naming([&] { return BuildNet(job.proto(), net); });
  net.data->ProvideWeights({});
  FoldWeights(shapes->layers().front()->state().context->folds, source, file);
  LoadWeights(file, source, *shapes);
  // Only a layer that is there for a second loss can have parameters that prediction lacks.
  std::erase_if(file.tensors,
                [&](const auto& entry) { return net.params->Find(entry.first) != nullptr; });
  other_weights.tensors = std::move(file.tensors);
  for (auto& entry : other_weights.tensors)  // The model must not depend on its file.
    entry.second.bytes = entry.second.bytes.ToString();
}

std::shared_ptr<NeuralNet> LoadedModel::Build(const Predictors::NetSize& size,
                                              std::shared_ptr<DecodeState> decode_state) const {
  NetSetup options = shapes->setup();
  options.shapes_only = false;
  std::tie(options.batch_size, options.lengths) = size;
  options.decode_state = std::move(decode_state);
  return Naming([&] { return BuildNet(job.proto(), options); });
}

bool LoadedModel::IsOverridden(int layer, std::string_view field) const {
  return job.Locate(fmt::format("neuralnet.layer[{}].store_conf.{}", layer, field))
      .starts_with("--set ");
}

}  // namespace singa
