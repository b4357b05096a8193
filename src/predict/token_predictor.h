#pragma once

// A language model's results, position by position.

#include <functional>
#include <memory>
#include <string>

#include "data/text/vocabulary.h"
#include "predict/loaded_model.h"

namespace singa {

using OnToken = std::function<void(const TokenPrediction&)>;

/// Model::TokenText. It is empty for an id beyond the vocabulary, as a net may have spare ones.
std::string TextOfToken(const data::Vocabulary& vocabulary, int32_t id);

/// Model::PredictTokens. It reads the whole file before the first result, and holds the results of
/// at most one window. Throws InputError.
void PredictTokens(const LoadedModel& model, const Ports& ports,
                   const std::shared_ptr<const data::Vocabulary>& vocabulary,
                   Predictors& predictors, const io::Path& file, const OnToken& on_token);

}  // namespace singa
