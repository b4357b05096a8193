#include <set>

#include "core/check.h"
#include "hub/chat_files.h"
#include "hub/encoding.h"
#include "hub/formats.h"
#include "hub/result_folder.h"
#include "io/hub/name.h"
#include "net/adapters.h"
#include "weights/peft_adapter.h"
#include "weights/stored_adapters.h"

namespace singa::hub {
namespace {

nlohmann::json PeftConfigOf(const SourceModel& model, std::span<const Adapter> adapters) {
  const LoraProto& lora = model.job().lora_conf();
  nlohmann::json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"inference_mode", true},
      {"bias", "none"},
      {"r", lora.rank()},
      {"lora_alpha",
       lora.has_alpha() ? lora.alpha() : ScaleOf(lora) * static_cast<float>(lora.rank())},
      {"lora_dropout", lora.dropout()},
      {"fan_in_fan_out", adapters.front().transposed}};
  std::set<std::string> modules;
  for (const Adapter& adapter : adapters)
    modules.insert(adapter.weight.substr(0, adapter.weight.rfind('.')));
  for (const std::string& target : ShortNamesOf(modules, model.file()))
    config["target_modules"].push_back(model.PublishedName(target));

  const std::string& base = model.block().pretrained_conf().base();
  config["base_model_name_or_path"] = base;
  if (io::IsHubName(base)) {
    const io::HubName name = io::ParseHubName(base);
    config["base_model_name_or_path"] = name.repository;
    config["revision"] = name.revision;
  }
  return config;
}

}  // namespace

LanguageExportSummary WritePeft(const SourceModel& model, ExportDType dtype,
                                const io::Path& folder) {
  const std::vector<Adapter> adapters = AdaptersIn(model.file(), model.source());
  const std::string& base = model.block().pretrained_conf().base();
  Require(!adapters.empty(), "{}: it has no LoRA adapters; export the whole model with --format hf",
          model.source());
  Require(!base.empty(),
          "{}: besides its adapters, its weights are no longer those of a published model; export "
          "the whole model with --format hf",
          model.source());
  FolderContent content{"adapter_model.safetensors",
                        {},
                        ChatFilesOf(model),
                        {{kBaseFingerprintKey, FingerprintOfBase(model.file())}},
                        model.context_length()};
  content.texts["adapter_config.json"] = Printed(PeftConfigOf(model, adapters));
  for (const Adapter& adapter : adapters) {
    const std::string module =
        model.PublishedName(adapter.weight.substr(0, adapter.weight.rfind('.')));
    for (const auto& [factor, param] : {std::pair("A", adapter.down), {"B", adapter.up}}) {
      content.tensors[fmt::format("base_model.model.{}.lora_{}.weight", module, factor)] = Encoded(
          model.file().tensors.at(param), dtype, fmt::format("{}: \"{}\"", model.source(), param));
    }
  }
  LanguageExportSummary summary = WriteFolder(model.source(), model.job(), content, folder);
  summary.base = base;
  return summary;
}

}  // namespace singa::hub
