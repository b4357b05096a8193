// Layers that give tokens, and their positions, features.

#include "layers/sequences.h"
#include "net/input_layer.h"
#include "net/mixed_inputs.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/lookup.h"

namespace singa {
namespace {

/// Adds an axis of features to a tensor of ids. Copy t of an unrolled one takes the ids of position
/// t from a source that has them all.
class TokenLayer : public Layer {
 public:
  bool PassesGradient(size_t /*input*/) const override { return false; }

 protected:
  template <typename Conf>
  int64_t ChooseVocabulary(const Conf& conf, std::string_view field) {
    const int64_t known = VocabularySizeOf(*this);
    RequireField(conf.has_vocab_size() || known > 0, field,
                 "it needs {} {{ vocab_size: N }}, as its input has no vocabulary", field);
    entries_ = conf.has_vocab_size() ? conf.vocab_size() : known;
    RequireField(entries_ >= known, JoinPath(field, "vocab_size"),
                 "vocab_size is {}, but its input has {} tokens", entries_, known);
    if (node().time.value_or(0) == 0) RequireWholeNumbersFrom(*this, 0, entries_ - 1, "id");
    return entries_;
  }

  void DeclareFeatures(int64_t features) {
    Shape shape = input_shape();
    if (shape.rank() == 2 && !srclayers()[0]->node().time) column_ = node().time;
    if (column_) {
      Require(*column_ < shape[1], "its source {} has fewer positions than it has copies in time",
              shape);
      shape = {shape[0]};
    }
    shape.push_back(features);
    DeclareOutput(shape);
  }

  Tensor ids() const {
    return column_ ? input().Select(1, *column_) : input().Reshape({input().size()});
  }

  void RequireIds() const {
    try {
      ops::RequireIds(ids(), entries_);
    } catch (const InputError& error) {
      FailField(node().origin, "layer \"{}\": {}", name(), error.what());
    }
  }

 private:
  int64_t entries_ = 0;
  std::optional<int64_t> column_;
};

/// y = W[id], for W [vocabulary, features].
class EmbeddingLayer final : public TokenLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const int64_t entries = ChooseVocabulary(proto.embedding_conf(), "embedding_conf");
    const int64_t features = own_features(proto.embedding_conf().feature_dim()).size();
    table_ = DeclareParam(
        {.role = "weight", .shape = {entries, features}, .fan_in = features, .feature_axis = 1});
    DeclareFeatures(features);
  }
  int partition_dimension() const override { return static_cast<int>(shape().rank()) - 1; }
  ConnectionType connection_type(size_t /*input*/) const override {
    return ConnectionType::kOneToAll;
  }
  MemoryUse Prepare() override { return {.backward_outputs = false, .obeys_sinks = true}; }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    RequireIds();
    ops::LookUp(table_->data(), ids(), ops::AsRows(output()));
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    ops::LookUpBackward(ids(), ops::AsRows(output_grad()), param_grad(table_));
  }

 private:
  Param* table_ = nullptr;
};

class OneHotLayer final : public TokenLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    DeclareFeatures(ChooseVocabulary(proto.onehot_conf(), "onehot_conf"));
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    RequireIds();
    ops::LookUp({}, ids(), ops::AsRows(output()));
  }
};

/// y = x + W[position], for W [positions, features]. In bf16 a transformer's residual stream starts
/// here, so x and W are rounded only once they are added.
class PositionEmbeddingLayer final : public SequenceLayer, public MixedInputs {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    RequireSequences();
    const EmbeddingProto& conf = proto.embedding_conf();
    const int64_t needed = decode_state() != nullptr ? decode_state()->trained_length : length();
    const int64_t positions = conf.has_max_length() ? conf.max_length() : needed;
    RequireField(positions >= needed, "embedding_conf.max_length",
                 "max_length is {}, but its input has {} positions", positions, needed);
    if (decode_state() != nullptr) decode_state()->capacity = needed;
    table_ = DeclareParam({.role = "weight",
                           .shape = {positions, features()},
                           .fan_in = features(),
                           .feature_axis = 1});
    DeclareOutput(input_shape());
  }
  int partition_dimension() const override { return 2; }
  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  DType InputType(size_t /*input*/, DType offered) const override { return offered; }
  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    const int64_t first = cached() ? decode_state()->position : 0;
    ops::Binary(ops::Plus{}, input(), table_->data().Slice(0, first, first + length()), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    if (const Sink table = param_grad(table_)) {
      if (!table.adds()) ops::Fill(table.tensor, 0);
      ops::Copy(output_grad(), {table.tensor.Slice(0, 0, length()), Write::kAdd});
    }
    ops::Copy(output_grad(), input_grad());
  }

 private:
  Param* table_ = nullptr;
};

}  // namespace

void RegisterEmbeddingLayers() {
  RegisterBuiltin<EmbeddingLayer>(kEmbedding, {.per_position = true});
  RegisterBuiltin<OneHotLayer>(kOneHot, {.per_position = true});
  RegisterBuiltin<PositionEmbeddingLayer>(kPositionEmbedding, {.per_position = true});
}

}  // namespace singa
