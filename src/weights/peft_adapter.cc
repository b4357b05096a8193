#include "weights/peft_adapter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/check.h"
#include "io/checksum.h"
#include "io/folder.h"
#include "models/family.h"
#include "weights/stored_adapters.h"

namespace singa {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";

models::Settings AdapterConfigOf(const io::ModelFolder& folder) {
  return {folder.FindText(kAdapterConfig).value_or(""), folder.source() + "/" + kAdapterConfig};
}

void RequirePlainLora(const models::Settings& config) {
  config.RequireUsual("peft_type", "LORA");
  config.RequireUsual("bias", "none");
  config.RequireUsual("lora_bias", false);
  // PEFT's variants each have a flag or a group of settings, and it gains new ones often.
  const std::set<std::string> harmless = {"use_rslora", "eva_config", "megatron_config"};
  const std::set<std::string> others = {
      "rank_pattern",      "alpha_pattern",           "layer_replication",      "modules_to_save",
      "target_parameters", "trainable_token_indices", "alora_invocation_tokens"};
  for (const auto& [key, value] : config.json().items()) {
    const bool variant =
        key.starts_with("use_") || key.ends_with("_config") || others.contains(key);
    if (variant && !harmless.contains(key) && !value.empty() && value != false) config.Refuse(key);
  }
  // These take their first values out of the base, which is then another than the published one.
  const nlohmann::json start = config.json().value("init_lora_weights", nlohmann::json());
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config.Refuse("init_lora_weights");
}

/// Returns the shortest targets for these modules: none if they are the matrices of all the
/// numbered blocks, else the last parts of their names, unless those would fit other matrices too.
std::set<std::string> TargetsFor(const std::set<std::string>& modules, const io::TensorFile& base) {
  std::set<std::string> in_blocks;
  for (const auto& [name, tensor] : base.tensors) {
    const bool numbered = name.find_first_of("0123456789") != std::string::npos;
    if (numbered && tensor.shape.size() == 2 && name.find(".lora_") == std::string::npos)
      in_blocks.insert(name.substr(0, name.rfind('.')));
  }
  return modules == in_blocks ? std::set<std::string>() : ShortNamesOf(modules, base);
}

}  // namespace

std::set<std::string> ShortNamesOf(const std::set<std::string>& modules,
                                   const io::TensorFile& base) {
  std::set<std::string> endings;
  for (const std::string& module : modules) endings.insert(module.substr(module.rfind('.') + 1));
  size_t fitting = 0;
  for (const std::string& ending : endings) {
    for (const auto& entry : base.tensors)
      fitting += entry.first.ends_with("." + ending + ".weight") ? 1 : 0;
  }
  return fitting == modules.size() ? endings : modules;
}

std::string FingerprintOfBase(const io::TensorFile& model) {
  constexpr uint64_t kBytesLookedAt = 1024;
  io::Checksum checksum;
  for (const auto& [name, tensor] : model.tensors) {
    if (!name.ends_with(".weight") || name.find(".lora_") != std::string::npos) continue;
    const int64_t count =
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
    const std::vector<float> first =
        tensor.ToFloats(0, std::min<int64_t>(count, kBytesLookedAt / sizeof(float)));
    checksum.Add({reinterpret_cast<const char*>(first.data()), first.size() * sizeof(float)});
  }
  return checksum.ToString();
}

bool IsPeftAdapter(const io::ModelFolder& folder) {
  if (!folder.Find(kAdapterConfig)) return false;
  Require(!folder.Find("model.safetensors") && !folder.Find("model.safetensors.index.json"),
          "{}: it has both a whole model and an adapter, which may be merged into that already; "
          "keep the two in folders of their own",
          folder.source());
  return true;
}

io::ModelFolder BaseOfPeftAdapter(const io::ModelFolder& folder, bool cached) {
  const models::Settings config = AdapterConfigOf(folder);
  const std::string name = config.Text("base_model_name_or_path");
  for (const io::Path& near : {io::Path(name), io::Path(folder.source()).parent_path() / name}) {
    if (!folder.on_hub() && io::Exists(near / "config.json")) return io::ModelFolder(near);
  }
  Require(
      folder.on_hub() || std::ranges::count(name, '/') == 1,
      "{}: its base is the folder \"{}\"; put that beside it or into the working folder, or give "
      "its path as base_model_name_or_path in {}",
      folder.source(), name, kAdapterConfig);
  const std::string on_hub = fmt::format("hf:{}@{}", name, config.Text("revision", "main"));
  try {
    return io::ModelFolder(on_hub, cached || !folder.on_hub());
  } catch (const InputError&) {
    if (folder.on_hub()) throw;
    Fail(
        "{}: its base \"{}\" is neither a folder nor in the hub's cache; if it is on the hub, "
        "download it first, as by `singa generate {} --length 0`",
        folder.source(), name, on_hub);
  }
}

void AddPeftAdapter(const io::ModelFolder& folder, JobProto& job, io::TensorFile& file) {
  constexpr std::string_view kWrapper = "base_model.model.";
  constexpr std::string_view kDown = ".lora_A.weight";
  constexpr std::string_view kUp = ".lora_B.weight";
  const models::Settings config = AdapterConfigOf(folder);
  RequirePlainLora(config);
  const std::optional<io::Path> path = folder.Find("adapter_model.safetensors");
  if (!path) Fail("{}: it has no adapter_model.safetensors", folder.source());

  io::TensorFile factors = io::ReadTensors(*path);
  const auto stated = factors.metadata.find(kBaseFingerprintKey);
  Require(stated == factors.metadata.end() || stated->second == FingerprintOfBase(file),
          "{}: its base \"{}\" has other weights than the adapter was trained on", folder.source(),
          config.Text("base_model_name_or_path"));

  std::set<std::string> modules;
  for (auto& [stored, tensor] : factors.tensors) {
    Require(
        stored.starts_with(kWrapper) && (stored.ends_with(kDown) || stored.ends_with(kUp)),
        "{}: \"{}\" is no factor of an adapter on a linear layer, and singa takes no other tensor",
        path->string(), stored);
    const std::string name = models::ParamNameFor(stored.substr(kWrapper.size()));
    Require(!stored.ends_with(kDown) ||
                (!tensor.shape.empty() && tensor.shape[0] == config.Size("r", 8)),
            "{}: \"{}\" does not have the rank {} that {} states", path->string(), stored,
            config.Size("r", 8), kAdapterConfig);
    modules.insert(name.substr(0, name.size() - kDown.size()));
    file.tensors[name] = std::move(tensor);
  }
  Require(!modules.empty(), "{}: it has no tensors", path->string());
  const auto rank = static_cast<double>(config.Size("r", 8));
  const double alpha =
      config.Real("lora_alpha", 8) * (config.Flag("use_rslora", false) ? std::sqrt(rank) : 1);
  LoraProto& conf = *job.mutable_lora_conf();
  conf.set_rank(static_cast<int32_t>(rank));
  conf.set_alpha(static_cast<float>(alpha));
  for (const std::string& target : TargetsFor(modules, file)) conf.add_targets(target);

  std::vector<Adapter> adapters;
  for (const std::string& module : modules) {
    // PEFT goes by the class of each layer, whatever its fan_in_fan_out says.
    const bool transposed = module.substr(module.rfind('.') + 1).starts_with("c_");
    adapters.push_back({module + ".weight", module + std::string(kDown), module + std::string(kUp),
                        transposed, conf.alpha() / static_cast<float>(conf.rank())});
  }
  ListAdapters(adapters, file);
  AdaptersIn(file, folder.source());
}

}  // namespace singa
