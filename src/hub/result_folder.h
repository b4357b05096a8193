#pragma once

#include <map>
#include <string>

#include "hub/source_model.h"
#include "singa/tools/export.h"

namespace singa::hub {

struct FolderContent {
  std::string weights_file;
  Tensors tensors;
  /// The file that says what the tensors are, and its text.
  std::string config_file, config;
  /// What else the header of the weights file says.
  std::map<std::string, std::string> metadata = {};
};

/// Writes those two files and the model's ChatFilesOf, whole or not at all. The folder may replace
/// an empty one, or one that was written so, with the same weights_file, and has no other files.
/// Throws InputError for any other, and for one that the model needs.
LanguageExportSummary WriteFolder(const SourceModel& model, const FolderContent& content,
                                  const io::Path& folder);

}  // namespace singa::hub
