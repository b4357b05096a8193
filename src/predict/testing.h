#pragma once

#include <functional>

#include "predict/loaded_model.h"

namespace singa {

/// Changes the one input that a test net reads.
using InputRedirect = std::function<void(LayerProto&, DataCatalog&)>;

/// Measures a model while none of its `predictors` computes. With an empty `redirect`, it reads
/// the data that its job names.
Report TestModel(const LoadedModel& model, Predictors& predictors, const InputRedirect& redirect);

}  // namespace singa
