#include "layers/sequence/sequences.h"
#include "ops/sequence/pooling.h"

namespace singa {
namespace {

ops::SequencePooling MethodOf(const SequencePoolingProto& conf) {
  switch (conf.method()) {
    case SequencePoolingProto::kFirst:
      return ops::SequencePooling::kFirst;
    case SequencePoolingProto::kMax:
      return ops::SequencePooling::kMax;
    case SequencePoolingProto::kSumOverRoot:
      return ops::SequencePooling::kSumOverRoot;
    default:
      return ops::SequencePooling::kMean;
  }
}

/// From [batch, positions, features] to [batch, features].
class SequencePoolingLayer final : public SequenceLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    Require(decode_state() == nullptr, "it reads a whole sequence, so it cannot generate");
    const SequencePoolingProto& conf = ToProto().sequence_pooling_conf();
    graph.AddOutput(
        ops::PoolSequences(graph.input(), PaddingIn(graph), MethodOf(conf), conf.skip()));
  }
};

}  // namespace

void RegisterSequencePoolingLayer() {
  RegisterBuiltin<SequencePoolingLayer>(kSequencePooling, {.max_sources = 2, .per_position = true})
      .takes_padding = true;
}

}  // namespace singa
