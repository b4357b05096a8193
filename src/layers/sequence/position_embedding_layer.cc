#include "data/format.h"
#include "layers/sequence/sequences.h"
#include "ops/index/positions.h"

namespace singa {
namespace {

/// y = x + W[position], for W [positions, features].
class PositionEmbeddingLayer final : public SequenceLayer {
 public:
  void Define(Graph& graph) override {
    RequireSequences();
    const EmbeddingProto& conf = ToProto().embedding_conf();
    DecodeState* const text = decode_state();
    const int64_t needed = text != nullptr ? text->trained_length : length();
    // Rows of text are padded only to the longest that their data has.
    const LayerProto& input = OriginOf(*this).ToProto();
    const int64_t usual = data::UsesTokenizer(input) ? input.text_conf().length() : needed;
    const int64_t skipped = conf.first_position();
    const int64_t positions = conf.has_max_length() ? conf.max_length() : skipped + usual;
    RequireField(positions >= skipped + needed, "embedding_conf.max_length",
                 "max_length is {}, but its input has {} positions", positions, skipped + needed);
    InputField* const padded = srclayers()[0]->state().padded_field;
    if (padded != nullptr && !conf.has_max_length() && !data::UsesTokenizer(input))
      padded->demands().fixes_length = name();
    if (text != nullptr) text->capacity = needed;
    const Tensor table = graph.AddParam({.role = "weight",
                                         .shape = {positions, features()},
                                         .fan_in = features(),
                                         .feature_axis = 1});
    graph.AddOutput(ops::AddPositions(graph.input(), table, skipped,
                                      text != nullptr && text->cached ? &text->position : nullptr));
  }
  int partition_dimension() const override { return 2; }
};

}  // namespace

void RegisterPositionEmbeddingLayer() {
  RegisterBuiltin<PositionEmbeddingLayer>(kPositionEmbedding, {.per_position = true});
}

}  // namespace singa
