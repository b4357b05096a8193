#include "weights/data_digest.h"

#include <fmt/core.h>

#include <charconv>

#include "net/input/input_layer.h"
#include "net/layer_state.h"

namespace singa {
namespace {

const char* KeyOf(NetPhase phase) {
  if (phase == NetPhase::kTrain) return "singa.training_digest";
  return phase == NetPhase::kTest ? "singa.test_data_digest" : "singa.validation_data_digest";
}

}  // namespace

uint64_t DigestOfData(const NeuralNet& net) {
  uint64_t sum = 0;
  for (const Layer* layer : WholeLayersOf(net)) {
    const auto* const input = dynamic_cast<const InputLayer*>(layer);
    if (input != nullptr && input->dataset() != nullptr) sum += input->dataset()->Digest();
  }
  return sum;
}

void StoreDataDigest(const NeuralNet& net, io::TensorFile& model) {
  model.metadata[KeyOf(net.options().phase)] = fmt::format("{:016x}", DigestOfData(net));
}

std::optional<uint64_t> DataDigestIn(const io::TensorFile& model, NetPhase phase) {
  const auto stored = model.metadata.find(KeyOf(phase));
  if (stored == model.metadata.end()) return std::nullopt;
  uint64_t digest = 0;
  std::from_chars(stored->second.data(), stored->second.data() + stored->second.size(), digest, 16);
  return digest;
}

}  // namespace singa
