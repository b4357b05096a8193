#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "singa/core/export.h"

namespace singa {

struct OptionInfo {
  std::string name;  ///< As --set takes it, such as "pooling_conf.kernel".
  std::string type;
  std::string default_value;  ///< Empty if it has none, or that depends on other things.
  std::string help;           ///< Of a registered class.
  bool required = false;
};

struct TypeInfo {
  std::string name;
  std::string kind;  ///< Such as "layer" or "updater".
  bool built_in = true;
  std::filesystem::path plugin;  ///< The one that registered it, if any did.
  std::vector<OptionInfo> options;
};

/// A copy of what is known of every type that a job can name here, kind by kind and the built-in
/// ones first. Any thread may call. Throws InputError if the program has registered a name twice.
SINGA_API std::vector<TypeInfo> ListTypes();

}  // namespace singa
