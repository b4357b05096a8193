#include "weights/model_file.h"

#include <nlohmann/json.hpp>

#include <charconv>

#include "compat/model_migration.h"
#include "config/partitioning.h"
#include "config/queries.h"
#include "config/reading.h"
#include "data/format.h"
#include "data/text/tokenizer/tokenizer.h"
#include "io/folder.h"
#include "io/model_folder.h"
#include "io/prototxt/prototxt.h"
#include "net/adapters.h"
#include "net/input/complete_inputs.h"
#include "net/layer_registry.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "net/user/user_types.h"
#include "train/checkpoint.h"
#include "train/weights.h"
#include "weights/stored_adapters.h"
#include "weights/stored_paths.h"

namespace singa {
namespace {

constexpr const char* kFormatVersion = "2";
constexpr const char* kVersionKey = "singa.format_version";
constexpr const char* kJobKey = "singa.job";
constexpr const char* kStepKey = "singa.step";
constexpr const char* kFineTunedKey = "singa.fine_tuned";
constexpr const char* kRefitKey = "singa.refit_after";
constexpr const char* kPluginsKey = "singa.plugins";

/// Calls `visit(tensor name, file, field)` for each mean and std file that prediction reads.
template <typename Visit>
void ForEachStatistic(const JobProto& job, const Visit& visit) {
  const PhaseFilter predicts(job.neuralnet(), NetPhase::kPredict);
  for (int i = 0; i < job.neuralnet().layer_size(); ++i) {
    const LayerProto& layer = job.neuralnet().layer(i);
    if (!IsInput(layer) || !predicts(layer)) continue;
    const StoreProto& store = layer.store_conf();
    for (const auto& [kind, file] :
         {std::pair("mean", store.mean_file()), {"std", store.std_file()}}) {
      if (file.empty()) continue;
      visit(fmt::format("{}:{}", layer.name(), kind), file,
            fmt::format("neuralnet.layer[{}].store_conf.{}_file", i, kind));
    }
  }
}

/// Moves the mean and std files that prediction reads into the model, and gives them names that
/// cannot clash once their folders are gone.
void StoreStatistics(JobProto& job, DataCatalog& catalog, io::TensorFile& file) {
  std::map<std::string, std::string> names;
  ForEachStatistic(job,
                   [&](const std::string& name, const std::string& path, const std::string& field) {
                     const std::vector<float> values =
                         WithinField(field, "", [&] { return catalog.Statistic(path); });
                     const int64_t size = std::ssize(values);
                     file.tensors[name] = io::StoredTensor::FromFloats({&size, 1}, values);
                     names.emplace(path, fmt::format("statistic{}", names.size() + 1));
                   });
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    const StoreProto& store = layer.store_conf();
    if (const auto name = names.find(store.mean_file()); name != names.end())
      layer.mutable_store_conf()->set_mean_file(name->second);
    if (const auto name = names.find(store.std_file()); name != names.end())
      layer.mutable_store_conf()->set_std_file(name->second);
  }
}

}  // namespace

io::Path ModelPathIn(const io::Path& path) {
  Require(path.extension() != ".onnx", "{0}: make a model of it first, with `singa import {0}`",
          path.string());
  if (path.filename() == "model.safetensors.index.json" && io::Exists(path))
    return io::ModelFolder(std::filesystem::absolute(path).parent_path()).source();
  if (io::ModelFolder::IsAt(path)) return io::ModelFolder(path).source();
  const bool finished = io::Exists(path / kModelFileName);
  if (!io::IsFolder(path)) return path;
  const bool validates = io::Exists(path / kBestModelFileName);
  if (finished && validates && !RefitAfter(path / kModelFileName)) return path / kBestModelFileName;
  if (finished) return path / kModelFileName;
  const CheckpointFolder checkpoints(path / "checkpoint");
  std::string instead;
  if (const std::vector<int64_t> steps = checkpoints.Steps(); !steps.empty())
    instead += "; its last checkpoint is " + checkpoints.PathOf(steps.back()).string();
  if (validates) instead += "; its best so far is " + (path / kBestModelFileName).string();
  if (const std::vector<io::Path> replaced = ReplacedRunsIn(path); !replaced.empty())
    instead += "; the run that it is to replace is in " + replaced.back().string();
  Require(instead.empty(), "{}: this run has not finished, and has no model yet{}", path.string(),
          instead);
  return path / kModelFileName;
}

void MarkAsFineTuned(io::TensorFile& file) { file.metadata[kFineTunedKey] = "1"; }
bool IsFineTuned(const io::TensorFile& file) { return file.metadata.contains(kFineTunedKey); }

void MarkAsRefit(int64_t last_step, io::TensorFile& file) {
  file.metadata[kRefitKey] = std::to_string(last_step);
}

std::optional<int64_t> RefitAfter(const io::Path& model) {
  try {
    const std::string text = io::ReadMetadata(model).metadata[kRefitKey];
    int64_t step = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), step);
    return error == std::errc() ? std::optional(step) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<io::Path> BestBesideRefit(const io::Path& model) {
  io::Path best = model.parent_path() / kBestModelFileName;
  if (model.filename() != kModelFileName || !io::Exists(best) || !RefitAfter(model))
    return std::nullopt;
  return best;
}

io::TensorFile StartModelFile(const JobProto& job, const NeuralNet& train_net) {
  JobProto stored = job;
  // Where and from what it was trained is no part of a model.
  stored.clear_cluster();
  stored.clear_gpu();
  stored.clear_checkpoint_path();
  stored.clear_weights_conf();
  stored.clear_plugin();
  stored.clear_memory_pool();
  stored.clear_num_openblas_threads();
  stored.clear_resume_on_changed_data();
  ForgetPartitioning(stored);
  CompleteInputs(*stored.mutable_neuralnet(), train_net);

  io::TensorFile file;
  StoreStatistics(stored, *train_net.setup().data, file);
  StripPaths(stored);
  SetJob(stored, file);
  ListAdapters(AdaptersOf(train_net), file);
  if (const auto text = std::ranges::find_if(job.neuralnet().layer(), data::UsesTokenizer);
      text != job.neuralnet().layer().end()) {
    if (const auto vocabulary = train_net.setup().data->VocabularyOf(*text))
      StoreTokenizer(vocabulary->tokenizer()->json(), file);
  }
  nlohmann::json plugins;
  ForEachLayer(job.neuralnet(), "", [&](const LayerProto& layer, const std::string&) {
    const RegisteredType* const type =
        IsUserLayer(layer) ? FindUserType(layer.user_type()) : nullptr;
    if (type != nullptr) plugins[type->name] = type->plugin.filename().string();
  });
  if (!plugins.empty())
    file.metadata[kPluginsKey] =
        plugins.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  // Names that cannot be stored are found now, and not by the first checkpoint.
  io::TensorFile names;
  for (const auto& entry : ValuesOf(*train_net.setup().params)) names.tensors[entry.first] = {};
  for (const auto& entry : file.tensors) names.tensors[entry.first] = {};
  WithinField("neuralnet", "", [&] { io::SerializeTensors(names); });
  return file;
}

void RequireFiniteParams(const io::TensorFile& file, const ParamStore& params, int64_t step) {
  if (const Param* bad = FindNonFinite(file, params)) {
    Fail<Error>(
        "step {}: the parameter \"{}\" is not finite; lower the learning rate, or set "
        "updater.clip_norm",
        step, bad->name());
  }
}

io::TensorFile FinishModelFile(io::TensorFile file, const NeuralNet& train_net, int64_t step,
                               const io::TensorFile& gathered) {
  const ParamStore& params = *train_net.setup().params;
  StoreTensors(WeightsOf(params), file, gathered);
  RequireFiniteParams(file, params, step);
  file.metadata[kStepKey] = std::to_string(step);
  return file;
}

ModelInfo ReadModelInfo(const io::TensorFile& file, const std::string& source) {
  const auto entry = [&](const char* key) -> const std::string& {
    Require(file.metadata.contains(key),
            "{}: this file has weights but no net; start a job from it with --weights", source);
    return file.metadata.at(key);
  };
  const bool first_format = entry(kVersionKey) == "1";
  Require(first_format || entry(kVersionKey) == kFormatVersion,
          "{}: it has format version {}, and this singa reads 1 to {}; use a newer singa", source,
          entry(kVersionKey), kFormatVersion);
  ModelInfo info{entry(kJobKey)};
  const std::string& step = entry(kStepKey);
  const char* const end = step.data() + step.size();
  const std::from_chars_result read = std::from_chars(step.data(), end, info.step);
  Require(read.ec == std::errc() && read.ptr == end && info.step >= 0,
          "{}: it is damaged: its {} is not a number of steps", source, kStepKey);
  if (!first_format) return info;
  JobProto job;
  io::ParsePrototxt(info.job, source, job, io::StrayExtensions::kDrop);
  MigrateFromFormat1(job);
  info.job = io::PrintPrototxt(job);
  return info;
}

JobProto JobOf(const io::TensorFile& file, const std::string& source) {
  JobProto job;
  io::ParsePrototxt(ReadModelInfo(file, source).job, source, job, io::StrayExtensions::kDrop);
  return job;
}

bool HasJob(const io::TensorFile& file) { return file.metadata.contains(kJobKey); }

void SetJob(const JobProto& job, io::TensorFile& file) {
  file.metadata[kVersionKey] = kFormatVersion;
  file.metadata[kJobKey] = io::PrintPrototxt(job);
  file.metadata.try_emplace(kStepKey, "0");
}

void StoreTokenizer(std::string json, io::TensorFile& file) {
  const int64_t size = std::ssize(json);
  file.tensors[kTokenizerTensor] = {"U8", {size}, std::move(json)};
}

void ProvideTokenizer(const io::TensorFile& file, DataCatalog& catalog) {
  if (const auto stored = file.tensors.find(kTokenizerTensor); stored != file.tensors.end())
    catalog.ProvideTokenizer(stored->second.bytes);
}

void RequireUserLayers(const io::TensorFile& file, const std::string& source) {
  if (!file.metadata.contains(kPluginsKey)) return;
  const auto plugins = nlohmann::json::parse(file.metadata.at(kPluginsKey), nullptr, false);
  Require(plugins.is_object(), "{}: its {} is damaged", source, kPluginsKey);
  for (const auto& entry : plugins.items()) {
    if (FindUserType(entry.key()) != nullptr) continue;
    const std::string plugin = entry.value().is_string() ? entry.value() : "";
    Fail("{}: it needs the layer type \"{}\", from {}; {}", source, entry.key(),
         plugin.empty() ? "the program that trained it" : "the plug-in " + plugin,
         CanLoadPlugins() ? "load a plug-in that has it, with --plugin or singa::LoadPlugin"
                          : "compile its class into this program");
  }
}

bool IsStatisticName(const std::string& name) {
  return name.ends_with(":mean") || name.ends_with(":std") || name == kTokenizerTensor;
}

std::vector<float> StatisticIn(const io::TensorFile& file, const JobProto& job,
                               const std::string& path) {
  std::vector<float> values;
  ForEachStatistic(job, [&](const std::string& name, const std::string& own, const std::string&) {
    if (own == path && file.tensors.contains(name)) values = file.tensors.at(name).ToFloats();
  });
  return values;
}

void ProvideStatistics(const io::TensorFile& file, const JobProto& job, DataCatalog& catalog) {
  ProvideTokenizer(file, catalog);
  ForEachStatistic(job, [&](const std::string& name, const std::string& path, const std::string&) {
    if (file.tensors.contains(name))
      catalog.ProvideStatistic(path, file.tensors.at(name).ToFloats());
  });
}

}  // namespace singa
