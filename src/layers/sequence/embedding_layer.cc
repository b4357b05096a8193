#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "ops/index/one_hot.h"

namespace singa {
namespace {

/// Adds an axis of features to a tensor of ids.
class TokenLayer : public Layer {
 protected:
  template <typename Conf>
  int64_t ChooseVocabulary(const Conf& conf, std::string_view field) const {
    const int64_t known = VocabularySizeOf(*this);
    RequireField(conf.has_vocab_size() || known > 0, field,
                 "it needs {} {{ vocab_size: N }}, as its input has no vocabulary", field);
    const int64_t entries = conf.has_vocab_size() ? conf.vocab_size() : known;
    RequireField(entries >= known, JoinPath(field, "vocab_size"),
                 "vocab_size is {}, but its input has {} tokens", entries, known);
    if (state().place.time.value_or(0) == 0) RequireWholeNumbersFrom(*this, 0, entries - 1, "id");
    return entries;
  }

  /// Copy t of an unrolled layer takes the ids of position t from a source that has them all.
  Tensor IdsIn(const Graph& graph) const {
    const Shape& ids = input_shape();
    const std::optional<int64_t> time = state().place.time;
    if (!time || ids.rank() != 2 || srclayers()[0]->state().place.time) return graph.input();
    Require(*time < ids[1], "its source {} has fewer positions than it has copies in time", ids);
    return Reshape(Slice(graph.input(), 1, *time, *time + 1), {ids[0]});
  }
};

/// y = W[id], for W [vocabulary, features].
class EmbeddingLayer final : public TokenLayer {
 public:
  void Define(Graph& graph) override {
    const EmbeddingProto& conf = ToProto().embedding_conf();
    const int64_t entries = ChooseVocabulary(conf, "embedding_conf");
    const int64_t features = own_features(conf.feature_dim()).size();
    const Tensor table = graph.AddParam(
        {.role = "weight", .shape = {entries, features}, .fan_in = features, .feature_axis = 1});
    graph.AddOutput(Embedding(IdsIn(graph), table));
  }
  int partition_dimension() const override { return static_cast<int>(shape().rank()) - 1; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
};

class OneHotLayer final : public TokenLayer {
 public:
  void Define(Graph& graph) override {
    const int64_t entries = ChooseVocabulary(ToProto().onehot_conf(), "onehot_conf");
    graph.AddOutput(ops::OneHotOfIds(IdsIn(graph), entries));
  }
};

}  // namespace

void RegisterEmbeddingLayer() {
  RegisterBuiltin<EmbeddingLayer>(kEmbedding, {.per_position = true}).reads_ids = true;
  RegisterBuiltin<OneHotLayer>(kOneHot, {.per_position = true}).reads_ids = true;
}

}  // namespace singa
