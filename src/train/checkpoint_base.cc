#include "train/checkpoint_base.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/check.h"
#include "io/checksum.h"
#include "io/durable.h"
#include "io/folder.h"
#include "io/limits.h"
#include "models/published_model.h"
#include "train/checkpoint_shards.h"

namespace singa {
namespace {

constexpr const char* kBaseKey = "singa.base";
constexpr const char* kHubBaseKey = "singa.hub_base";

std::string BaseNameFor(const std::string& digest) {
  return fmt::format("base-{}.safetensors", digest);
}

bool IsBaseName(const std::string& name) {
  constexpr std::string_view kStart = "base-";
  constexpr std::string_view kEnd = ".safetensors";
  return name.size() == BaseNameFor(io::Checksum().ToString()).size() && name.starts_with(kStart) &&
         name.ends_with(kEnd) &&
         name.find_first_not_of("0123456789abcdef", kStart.size()) == name.size() - kEnd.size();
}

io::TensorFile ReadBase(const io::Path& path) {
  io::TensorFile base = io::ReadTensors(path);
  Require(BaseNameFor(io::StatedDigestOf(base)) == path.filename(),
          "{}: it has other values than were saved under that name", path.string());
  return base;
}

/// A failure is no InputError, which would have the checkpoint taken for damaged.
io::TensorFile ReadHubPart(const std::string& note, const io::Path& path) {
  std::string model;
  std::vector<std::string> names;
  try {
    const auto parsed = nlohmann::json::parse(io::IsShallowJson(note) ? note : "");
    parsed.at("model").get_to(model);
    parsed.at("tensors").get_to(names);
  } catch (const nlohmann::json::exception&) {
    Fail("{}: its {} is damaged", path.string(), kHubBaseKey);
  }
  Require(io::IsHubName(model), "{}: its {} is damaged", path.string(), kHubBaseKey);
  try {
    io::TensorFile published = models::ReadParams(io::ModelFolder(model));
    io::TensorFile part;
    for (const std::string& name : names) {
      Require(published.tensors.contains(name), "it lacks \"{}\"", name);
      part.tensors.insert(published.tensors.extract(name));
    }
    return part;
  } catch (const Error& error) {
    Fail<Error>("{}: its frozen parameters are those of {}: {}", path.string(), model,
                error.what());
  }
}

}  // namespace

void LeaveToHub(const std::string& hub_model, std::span<const std::string> names,
                io::TensorFile& model) {
  for (const std::string& name : names) model.tensors.erase(name);
  model.metadata[kHubBaseKey] =
      nlohmann::json{{"model", hub_model}, {"tensors", std::vector(names.begin(), names.end())}}
          .dump();
}

void SaveBase(const io::TensorFile& base, const io::Path& folder, io::TensorFile& model) {
  const std::string& name = model.metadata[kBaseKey] = BaseNameFor(io::DigestOf(base));
  try {
    ReadBase(folder / name);
  } catch (const InputError&) {
    io::MakeFolder(folder);
    io::WriteDurably(folder / name, io::StreamTensors(base));
  }
}

std::string BaseNameIn(const io::TensorFile& model) {
  const auto name = model.metadata.find(kBaseKey);
  return name != model.metadata.end() ? name->second : "";
}

io::TensorFile JoinBase(io::TensorFile& model, const io::Path& path) {
  JoinShards(model, path);
  const std::string name = BaseNameIn(model);
  if (name.empty()) return {};
  Require(IsBaseName(name), "{}: its {} is damaged", path.string(), kBaseKey);
  std::error_code ignored;
  const io::Path folder = std::filesystem::canonical(path, ignored).parent_path();
  const io::Path file = (io::Exists(folder / name) ? folder : folder.parent_path()) / name;
  Require(
      io::Exists(file),
      "{}: its frozen parameters are in {}, which is neither beside it nor in the folder above; "
      "copy that file from the run's checkpoint folder too",
      path.string(), name);
  io::TensorFile base;
  try {
    base = ReadBase(file);
  } catch (const InputError& error) {
    Fail("{}: the file of its frozen parameters has changed: {}", path.string(), error.what());
  }
  if (const auto note = model.metadata.extract(kHubBaseKey))
    base.tensors.merge(ReadHubPart(note.mapped(), path).tensors);
  model.tensors.insert(base.tensors.begin(), base.tensors.end());
  model.metadata.erase(kBaseKey);
  return base;
}

io::TensorFile ReadWeights(const io::Path& path) {
  io::TensorFile file = io::ReadTensors(path);
  JoinBase(file, path);
  return file;
}

std::vector<io::Path> BasesIn(const io::Path& folder) {
  std::error_code absent;
  std::vector<io::Path> files = io::EntriesOf(folder, absent);
  std::erase_if(files, [](const io::Path& file) { return !IsBaseName(file.filename()); });
  return files;
}

}  // namespace singa
