#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa {

/// The layer's place in the job and its name, to begin a message with.
std::string About(const Job& job, const Layer& layer);

/// Adds what the data of the net's inputs has to say, unless that is there already.
void NoteData(const NeuralNet& net, std::vector<std::string>& notices);

/// Adds that, and what the nets show to be a likely mistake. Those of `evaluations` may be null.
/// Throws InputError for a mistake that is certain.
void NoteNets(const Job& job, const NeuralNet& train_net,
              std::initializer_list<const NeuralNet*> evaluations,
              std::vector<std::string>& notices);

}  // namespace singa
