#pragma once

#include "hub/gguf_file.h"
#include "hub/source_model.h"

namespace singa::hub {

/// Sets the keys of the tokenizer, the chat template and the end tokens. Throws InputError for a
/// tokenizer whose ids llama.cpp would not give.
void SetGgufVocabulary(const SourceModel& model, GgufFile& file);

}  // namespace singa::hub
