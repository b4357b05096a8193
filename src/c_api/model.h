#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "singa/c_api.h"
#include "singa/job/model.h"

namespace singa::c_api {

/// Returns the columns that those of an array stand for, in a model of a table. There are none
/// unless training's columns had no names, or were only one.
std::vector<std::string> ColumnsByPosition(const Model& model);

}  // namespace singa::c_api

struct SingaModel {
 public:
  /// `path` is what ModelPathIn returns.
  SingaModel(const std::filesystem::path& path, singa::ModelOptions options);
  SingaModel(std::span<const std::byte> bytes, singa::ModelOptions options);

  const singa::Model& model() const { return model_; }
  /// Returns the same model with ModelOptions::embed, which it loads when it is first asked for.
  const singa::Model& embedder() const;

 private:
  const singa::ModelOptions options_;
  const std::filesystem::path path_ = {};  // Empty for a model from bytes.
  const std::filesystem::file_time_type written_ = {};
  const singa::Model model_;
  mutable std::mutex mutex_;  // Guards the next.
  mutable std::optional<singa::Model> embedder_;
};
