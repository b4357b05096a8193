#pragma once

#include <optional>
#include <string>

#include "io/formats/safetensors.h"
#include "io/hub/repository.h"

namespace singa::io {

/// The files of a model in Hugging Face's layout, in a folder or on the hub.
class ModelFolder {
 public:
  /// Whether `model` names the hub, or a folder with a config.json or an adapter_config.json and
  /// without a model of singa's.
  static bool IsAt(const Path& model);

  /// Resolves a hub's revision. With `cached`, it only looks in the hub's cache. Throws as
  /// HubRepository does.
  explicit ModelFolder(const Path& model, bool cached = false);

  /// The folder's absolute path, or the hub's name with its commit.
  const std::string& source() const { return source_; }
  /// That without the path of this machine.
  std::string public_name() const;
  bool on_hub() const { return repository_.has_value(); }

  /// Downloads the file if need be. Returns nothing if the model has none of that name.
  std::optional<Path> Find(const std::string& file) const;
  /// The same for the content of a text file.
  std::optional<std::string> FindText(const std::string& file) const;
  /// Reads model.safetensors, or the shards that its index names. Throws InputError.
  TensorFile ReadTensors() const;

 private:
  std::optional<HubRepository> repository_;
  std::string source_;
};

}  // namespace singa::io
