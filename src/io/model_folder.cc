#include "io/model_folder.h"

#include <nlohmann/json.hpp>

#include "core/check.h"
#include "io/folder.h"
#include "io/limits.h"
#include "io/text_file.h"

namespace singa::io {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";

}  // namespace

bool ModelFolder::IsAt(const Path& model) {
  if (IsHubName(model.native())) return true;
  if (Exists(model / "resolved.conf")) return false;
  if (Exists(model / kSingleFile)) {
    if (!Exists(model / "config.json")) return false;
    return !ReadMetadata(model / kSingleFile).metadata.contains("singa.job");
  }
  return Exists(model / "config.json") || Exists(model / "adapter_config.json") ||
         Exists(model / kShardIndex);
}

ModelFolder::ModelFolder(const Path& model, bool cached) {
  if (IsHubName(model.native())) {
    HubSettings settings = HubSettings::FromEnvironment();
    settings.offline = settings.offline || cached;
    source_ = repository_.emplace(ParseHubName(model.native()), settings).pinned_name();
  } else {
    source_ = (std::filesystem::absolute(model).lexically_normal() / "").parent_path();
  }
}

std::string ModelFolder::public_name() const {
  return on_hub() ? source_ : Path(source_).filename().string();
}

std::optional<Path> ModelFolder::Find(const std::string& file) const {
  if (repository_) return repository_->Fetch(file);
  Require(IsInnerPath(file), "{}: \"{}\" is not the name of a file in it", source_, file);
  const Path path = Path(source_) / file;
  return Exists(path) ? std::optional(path) : std::nullopt;
}

std::optional<std::string> ModelFolder::FindText(const std::string& file) const {
  constexpr uint64_t kLargest = uint64_t{1} << 28;
  const std::optional<Path> path = Find(file);
  return path ? std::optional(ReadText(*path, kLargest)) : std::nullopt;
}

TensorFile ModelFolder::ReadTensors() const {
  if (const std::optional<Path> single = Find(kSingleFile))
    return {.metadata = {}, .tensors = io::ReadTensors(*single).tensors};
  const std::optional<std::string> text = FindText(kShardIndex);
  if (!text)
    Fail("{}: it has neither {} nor {}, and singa reads no other weights", source_, kSingleFile,
         kShardIndex);
  const auto index = nlohmann::json::parse(IsShallowJson(*text) ? *text : "", nullptr, false);
  Require(index.is_object() && index.contains("weight_map") && index["weight_map"].is_object(),
          "{}: its {} is damaged: it has no weight_map", source_, kShardIndex);
  std::map<std::string, TensorFile> shards;
  TensorFile all;
  for (const auto& [name, file] : index["weight_map"].items()) {
    Require(file.is_string(), "{}: its {} names no file for \"{}\"", source_, kShardIndex, name);
    const auto [shard, unread] = shards.try_emplace(file.get<std::string>());
    if (unread) {
      const std::optional<Path> path = Find(shard->first);
      if (!path) Fail("{}: it lacks the shard {}", source_, shard->first);
      shard->second = io::ReadTensors(*path);
    }
    Require(shard->second.tensors.contains(name), "{}: its shard {} lacks \"{}\"", source_,
            shard->first, name);
    all.tensors[name] = shard->second.tensors.at(name);
  }
  return all;
}

}  // namespace singa::io
