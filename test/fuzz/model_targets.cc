// The files of published models and their adapters, and what singa's own models say of themselves.

#include <nlohmann/json.hpp>

#include <array>

#include "fuzz/parts.h"
#include "io/formats/safetensors.h"
#include "models/published_model.h"
#include "singa/job.pb.h"
#include "singa/job/model.h"
#include "train/checkpoint_shards.h"
#include "weights/read_model.h"
#include "weights/stored_adapters.h"

namespace singa::test {
namespace {

constexpr std::array kSettingsFiles = {"config.json",
                                       "adapter_config.json",
                                       "generation_config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "preprocessor_config.json",
                                       "model.safetensors.index.json",
                                       "modules.json",
                                       "sentence_bert_config.json",
                                       "1_Pooling/config.json",
                                       "2_Dense/config.json"};

ModelOptions OnOneThread() { return {.device = {.name = "cpu", .threads = 1}}; }

/// Copies a fixture to published/NAME. Returns that name and then kSettingsFiles, after form feeds.
std::string SeedOfFolder(const std::string& kind, const std::string& name) {
  const fs::path folder = fs::path("published") / name;
  fs::create_directories(folder);
  fs::copy(FuzzFixture(kind + "/" + name), folder, fs::copy_options::recursive);
  std::string seed = name;
  for (const char* file : kSettingsFiles) {
    seed += '\f';
    if (fs::exists(folder / file)) seed += nlohmann::json::parse(ReadFile(folder / file)).dump();
  }
  return seed;
}

/// Writes the settings of such an input beside the weights that it names, and returns that folder.
fs::path FolderOfSeed(const std::string& input) {
  const Strings parts = PartsOf(input, 1 + kSettingsFiles.size());
  if (std::ranges::count(NamesIn("published"), parts[0]) == 0) throw InputError("no such model");
  fs::path folder = fs::path("published") / parts[0];
  for (size_t i = 0; i < kSettingsFiles.size(); ++i) {
    fs::remove(folder / kSettingsFiles[i]);
    if (!parts[1 + i].empty()) WriteFile(folder / kSettingsFiles[i], parts[1 + i]);
  }
  return folder;
}

Strings LanguageModelSeeds() {
  Strings seeds;
  for (const char* name : {"gpt2", "linear", "llama", "llama3", "mistral", "qwen2", "qwen3"})
    seeds.push_back(SeedOfFolder("language_models", name));
  return seeds;
}

Strings EncoderSeeds() {
  Strings seeds;
  for (const std::string& name : NamesIn(FuzzFixture("encoders"))) {
    if (!fs::is_directory(FuzzFixture("encoders") / name)) continue;
    seeds.push_back(SeedOfFolder("encoders", name));
    const fs::path folder = fs::path("published") / name;
    if (!nlohmann::json::parse(ReadFile(folder / "config.json")).contains("model_type")) continue;
    // timm's models have one size, which is too large to load each time.
    const auto expected = nlohmann::json::parse(ReadFile(folder / "expected.json"));
    io::TensorFile weights;
    for (const auto& [tensor, facts] : expected["tensors"].items()) {
      const io::StoredTensor shaped{.shape = facts[0]};
      weights.tensors[tensor] =
          io::StoredTensor::FromFloats(shaped.shape, std::vector<float>(shaped.size(), 1));
    }
    WriteFile(folder / "model.safetensors", io::SerializeTensors(weights));
  }
  return seeds;
}

void ParsePublishedModel(const std::string& input) {
  const fs::path folder = FolderOfSeed(input);
  const JobProto job = models::DescribePublished(io::ModelFolder(folder));
  Expect(job.neuralnet().layer(1).pretrained_conf().base() == folder.filename(),
         "a model names its base, and not the path to it");
  if (fs::exists(folder / "model.safetensors") ||
      fs::exists(folder / "model.safetensors.index.json"))
    Model::Load(folder, OnOneThread());
}

Strings AdapterSeeds() {
  Strings seeds;
  for (const std::string base : {"gpt2", "qwen3"}) {
    fs::copy(FuzzFixture("language_models/" + base), base);
    const std::string seed = SeedOfFolder("language_models", base + "-lora");
    Strings parts = PartsOf(seed, 3);
    auto config = nlohmann::json::parse(parts[2]);
    config["base_model_name_or_path"] = base;
    seeds.push_back(Replaced(seed, parts[2], config.dump()));
  }
  return seeds;
}

/// Merges a model's adapters, and reads what comes of that.
void ReadMerged(io::TensorFile model) {
  const std::vector<Adapter> adapters = AdaptersIn(model, "input");
  MergeAdapters(model, "input");
  Expect(AdaptersIn(model, "input").empty(), "a merged model has no adapters");
  for (const Adapter& adapter : adapters) {
    if (const auto merged = model.tensors.find(adapter.weight); merged != model.tensors.end())
      Expect(std::ssize(merged->second.ToFloats()) == merged->second.size(), "a weight is whole");
  }
}

void ParseAdapter(const std::string& input) {
  ReadMerged(ReadModel(FolderOfSeed(input), /*cached=*/true));
}

io::TensorFile StoredFile(const std::string& name) { return io::ReadTensors("format2/" + name); }

void CopyStoredFiles() {
  fs::copy(SINGA_SOURCE_DIR "/test/compatibility/format2", "format2", fs::copy_options::recursive);
}

Strings AdapterListSeeds() {
  CopyStoredFiles();
  return {StoredFile("chat.safetensors").metadata.at("singa.adapters")};
}

void ParseAdapterList(const std::string& list) {
  io::TensorFile model = StoredFile("chat.safetensors");
  model.metadata["singa.adapters"] = list;
  ReadMerged(std::move(model));
}

constexpr const char* kShardedCheckpoint = "format2/stopped_shard_all/checkpoint/step4/";

Strings ShardIndexSeeds() {
  CopyStoredFiles();
  Strings seeds;
  for (const std::string file : {"model.safetensors", "updater.safetensors"})
    seeds.push_back(io::ReadMetadata(kShardedCheckpoint + file).metadata.at("singa.shards"));
  return seeds;
}

void ParseShardIndex(const std::string& index) {
  io::TensorFile file{{{"singa.shards", index}}, {}};
  JoinShards(file, fs::path(kShardedCheckpoint) / "model.safetensors");
  for (const auto& [name, tensor] : file.tensors)
    Expect(std::ssize(tensor.ToFloats()) == tensor.size(), "the pieces fill a tensor");
}

constexpr std::array kStoredModelData = {"churn.csv",    "sales.csv",  "sentences.csv",
                                         "imported.npy", "chat.jsonl", "shapes/images/0.png"};

std::string ModelFor(const std::string& data) {
  return data.substr(0, data.find_first_of("./")) + ".safetensors";
}

Strings StoredJobSeeds() {
  CopyStoredFiles();
  Strings seeds;
  for (const std::string data : kStoredModelData)
    seeds.push_back(data + '\f' + StoredFile(ModelFor(data)).metadata.at("singa.job"));
  return seeds;
}

/// The input is the name of some data, and the job of its model, with what has been fitted to it.
void ParseStoredJob(const std::string& input) {
  const Strings parts = PartsOf(input, 2);
  if (std::ranges::count(kStoredModelData, parts[0]) == 0) throw InputError("no such data");
  io::TensorFile file = StoredFile(ModelFor(parts[0]));
  file.metadata["singa.job"] = parts[1];
  const Model model =
      Model::Load(Saved(io::SerializeTensors(file), "input.safetensors"), OnOneThread());
  const fs::path data = fs::path("format2") / parts[0];
  if (model.forecasts()) {
    model.ForecastFile(data);
  } else if (model.segments()) {
    model.PredictMaskFiles({&data, 1}, [](const MaskPrediction& result) {
      Expect(std::ssize(result.mask.classes) == 16 * int64_t{16}, "a mask fits its picture");
    });
  } else if (model.reads_text()) {
    model.Generate({.length = 2, .chat = {{"user", "The sea?"}}});
  } else {
    model.PredictFiles({&data, 1}, [&](const Prediction& result) {
      Expect(!result.error.empty() || std::ssize(result.values) == model.output_size(),
             "a prediction has the size that its model states");
    });
  }
}

}  // namespace

std::vector<FuzzTarget> ModelTargets() {
  return {{"language_model", LanguageModelSeeds, ParsePublishedModel},
          {"encoder", EncoderSeeds, ParsePublishedModel},
          {"adapter", AdapterSeeds, ParseAdapter},
          {"adapter_list", AdapterListSeeds, ParseAdapterList},
          {"shard_index", ShardIndexSeeds, ParseShardIndex},
          {"stored_job", StoredJobSeeds, ParseStoredJob}};
}

}  // namespace singa::test
