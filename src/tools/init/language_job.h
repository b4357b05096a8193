#pragma once

#include <optional>

#include "singa/tools/init.h"

namespace singa::init {

inline bool IsLanguageTask(const std::string& task) { return task == "text" || task == "chat"; }

/// Returns the job for chats or texts, or nothing if neither the data nor the model is of language.
/// Throws InputError.
std::optional<NewJob> TryLanguageJob(const InitOptions& options);

}  // namespace singa::init
