#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/tools/type_list.h"

namespace singa::cli {
namespace {

Json ToJson(const TypeInfo& type) {
  Json json = {{"name", type.name}, {"kind", type.kind}, {"options", Json::array()}};
  if (!type.plugin.empty()) json["plugin"] = type.plugin.string();
  for (const OptionInfo& option : type.options) {
    json["options"].push_back({{"name", option.name},
                               {"type", option.type},
                               {"default", option.default_value},
                               {"required", option.required},
                               {"help", option.help}});
  }
  return json;
}

void PrintType(const TypeInfo& type) {
  fmt::print("{} ({}{})\n", type.name, type.kind,
             type.plugin.empty() ? "" : ", from " + type.plugin.filename().string());
  for (const OptionInfo& option : type.options) {
    const std::string fallback = option.default_value.empty() ? "" : " = " + option.default_value;
    fmt::print("  {:<34}{}{}{}\n", option.name + "  ", option.type,
               option.required ? ", required" : fallback,
               option.help.empty() ? "" : "  # " + option.help);
  }
}

}  // namespace

int Layers(const Arguments& arguments) {
  std::vector<TypeInfo> types = ListTypes();
  for (const std::string& name : arguments.inputs) {
    if (std::ranges::count(types, name, &TypeInfo::name) > 0) continue;
    throw InputError(fmt::format(
        "there is no type \"{}\"; 'singa layers' lists all but SINGA 0.3's other names for them",
        name));
  }
  std::erase_if(types, [&](const TypeInfo& type) {
    return !arguments.inputs.empty() && std::ranges::count(arguments.inputs, type.name) == 0;
  });
  if (!arguments.json) {
    std::ranges::for_each(types, PrintType);
    return 0;
  }
  Json json;
  for (const TypeInfo& type : types) json["types"].push_back(ToJson(type));
  fmt::print("{}\n", ToLine(json));
  return 0;
}

}  // namespace singa::cli
