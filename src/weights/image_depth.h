#pragma once

// A model records whether it has been trained on image files of more than 8 bits, which other
// programs do not read as singa does.

#include "io/formats/safetensors.h"
#include "singa/net/neural_net.h"

namespace singa {

void StoreImageDepth(const NeuralNet& train_net, io::TensorFile& model);

bool HasDeepImages(const io::TensorFile& model);

}  // namespace singa
