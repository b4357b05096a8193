#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>

#include "hub/published_net.h"
#include "singa/tools/export.h"

namespace singa::hub {

/// The text of each file, by its name.
using TextFiles = std::map<std::string, std::string>;

struct FolderContent {
  std::string weights_file;
  Tensors tensors;
  TextFiles texts;
  /// What else the header of the weights file says.
  std::map<std::string, std::string> metadata = {};
  int64_t context_length = 0;  ///< For the summary.
};

/// Writes those files of the model `source`, whole or not at all. The folder may replace an empty
/// one, or one that was written so, with the same weights_file, and has no other files. Throws
/// InputError for any other, and for one that the model needs.
LanguageExportSummary WriteFolder(const std::string& source, const JobProto& job,
                                  const FolderContent& content, const io::Path& folder);

/// Returns the text of a JSON file.
std::string Printed(const nlohmann::json& json);

/// Writes into a config.json the type that transformers is to compute in.
void SetDType(ExportDType dtype, nlohmann::json& config);

/// Returns a tokenizer.json without its padding and truncation, which singa ignores and others
/// would apply.
std::string WithoutPadding(const std::string& tokenizer);

}  // namespace singa::hub
