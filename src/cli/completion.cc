#include "cli/completion.h"

#include <fmt/core.h>

#include <map>
#include <string>
#include <string_view>

#include "singa/tools/type_list.h"

namespace singa::cli {
namespace {

/// Words, and what they mean.
using Choices = std::map<std::string, std::string>;

Choices CommandsOf(const CLI::App& program) {
  Choices choices;
  for (const CLI::App* command : program.get_subcommands({}))
    choices[command->get_name()] = command->get_description();
  return choices;
}

Choices OptionsOf(const CLI::App& command) {
  Choices choices;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // It is hidden.
    for (const std::string& name : option->get_lnames())
      choices["--" + name] = option->get_description();
  }
  return choices;
}

/// Asking the machine for its GPUs would take too long for a key press.
Choices DeviceChoices(const CLI::App& command, const std::string& prefix = "") {
  Choices choices = {{prefix + "auto", "A GPU if there is one"},
                     {prefix + "cpu", "The CPU"},
                     {prefix + "cuda:0", "The first GPU"}};
  if (command.get_option_no_throw("--workers") == nullptr) return choices;
  choices[prefix + "cuda:all"] = "Every GPU of this machine";
  choices[prefix + "cluster"] = "Every device of every machine";
  return choices;
}

Choices ValuesOf(const CLI::App& command, const std::string& option) {
  if (option == "--device") return DeviceChoices(command);
  if (option != "--only") return {};
  return {{"ops", "Each operation and layer"},
          {"fusion", "Fused layers"},
          {"replay", "Recorded steps"},
          {"training", "Short runs"}};
}

Choices Types() {
  Choices choices;
  for (const TypeInfo& type : ListTypes()) choices[type.name] = type.kind;
  return choices;
}

Choices ChoicesFor(const CLI::App& program, std::span<char* const> words) {
  const bool dashed = std::string_view(words.back()).starts_with('-');
  if (words.size() == 1) return dashed ? OptionsOf(program) : CommandsOf(program);
  const std::vector<const CLI::App*> named = program.get_subcommands(
      [&](const CLI::App* command) { return command->get_name() == words.front(); });
  if (named.empty()) return {};
  const CLI::App& command = *named.front();
  if (std::string_view(words.back()).starts_with("--device="))
    return DeviceChoices(command, "--device=");
  const std::string before = words[words.size() - 2];
  const CLI::Option* option =
      before.starts_with('-') ? command.get_option_no_throw(before) : nullptr;
  if (option != nullptr && option->get_items_expected_min() > 0) return ValuesOf(command, before);
  if (dashed) return OptionsOf(command);
  return command.get_name() == "layers" ? Types() : Choices{};
}

}  // namespace

void PrintCompletions(const CLI::App& program, std::span<char* const> words) {
  if (words.empty()) return;
  for (const auto& [word, meaning] : ChoicesFor(program, words)) {
    if (word.starts_with(words.back())) fmt::print("{}\t{}\n", word, meaning);
  }
}

}  // namespace singa::cli
