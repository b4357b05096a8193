#pragma once

#include <functional>

#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Runs passes of the job's nets, and gives an error of a user's layer its line.
void BlamingLayers(const Job& job, const std::function<void()>& work);

/// Runs both passes on the first batch, as only that shows the mistakes of a user's layer. Throws
/// InputError.
void TryPasses(const Job& job, NeuralNet& net);

/// The same on a whole net of its own, which needs no other worker and changes nothing of `net`'s.
/// False if there is no room for that.
bool TryPassesAlone(const Job& job, const NeuralNet& net);

}  // namespace singa
