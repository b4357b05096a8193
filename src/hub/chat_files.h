#pragma once

// The files from which transformers takes a model's tokenizer, chat template and end tokens.

#include "hub/result_folder.h"
#include "hub/source_model.h"

namespace singa::hub {

/// Returns those files, without the template's if the model has none.
TextFiles ChatFilesOf(const SourceModel& model);

/// Returns bos_token_id, eos_token_id and pad_token_id, as config.json has them.
nlohmann::json TokenIdsOf(const SourceModel& model);

}  // namespace singa::hub
