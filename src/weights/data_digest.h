#pragma once

// A model records a hash of the data of each phase, to tell later whether a file still holds it.

#include <cstdint>
#include <optional>

#include "io/formats/safetensors.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Returns a hash of the samples and labels of all the net's inputs, whatever their order.
uint64_t DigestOfData(const NeuralNet& net);

/// Records that hash in a model, under the net's phase.
void StoreDataDigest(const NeuralNet& net, io::TensorFile& model);

/// Returns the hash that a model has for a phase. Models of format 1 have none.
std::optional<uint64_t> DataDigestIn(const io::TensorFile& model, NetPhase phase);

}  // namespace singa
