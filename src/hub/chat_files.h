#pragma once

// The files from which transformers takes a model's tokenizer, chat template and end tokens.

#include <array>
#include <map>
#include <string>

#include "hub/source_model.h"

namespace singa::hub {

/// The text of each file, by its name.
using TextFiles = std::map<std::string, std::string>;

inline constexpr std::array kChatFileNames = {"tokenizer.json", "tokenizer_config.json",
                                              "chat_template.jinja", "generation_config.json"};

/// Returns those files, without the template's if the model has none.
TextFiles ChatFilesOf(const SourceModel& model);

/// Returns bos_token_id, eos_token_id and pad_token_id, as config.json has them.
nlohmann::json TokenIdsOf(const SourceModel& model);

/// Returns the text of a JSON file.
std::string Printed(const nlohmann::json& json);

}  // namespace singa::hub
