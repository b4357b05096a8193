#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/net_setup.h"
#include "singa/job/model.h"

namespace singa {

/// Builds the net that predicts, for one sequence.
using BuildDecoder = std::function<std::shared_ptr<NeuralNet>(const std::shared_ptr<DecodeState>&)>;

/// Model::Generate. `shapes` is that net as the job has it, and `source` names the model.
std::string GenerateText(const NeuralNet& shapes, const BuildDecoder& build,
                         const std::string& source, const GenerateOptions& options);

}  // namespace singa
