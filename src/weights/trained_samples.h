#pragma once

// A model of a table or of pictures keeps the lowest hashes of its training samples. Those are a
// random sample of them, which shows whether other data repeats them, however that is split.

#include "data/dataset.h"
#include "io/formats/safetensors.h"
#include "singa/net/neural_net.h"

namespace singa {

void StoreTrainedSamples(const NeuralNet& train_net, io::TensorFile& model);

/// Returns whether over a tenth of the samples seem to be ones that the model's run trained on.
/// It is false for a model without such hashes.
bool RepeatsTrainedSamples(const data::Dataset& dataset, const io::TensorFile& model);

}  // namespace singa
