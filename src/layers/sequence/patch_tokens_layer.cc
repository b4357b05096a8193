#include <cmath>

#include "layers/layers.h"
#include "ops/index/patch_positions.h"
#include "ops/index/positions.h"

namespace singa {
namespace {

/// From images [batch, channels, height, width] to sequences [batch, 1 + height * width, channels],
/// with the parameters of transformers' ViT.
class PatchTokensLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const Shape& x = input_shape();
    Require(x.rank() == 4, "it takes images [batch, channels, height, width], not {}", x);
    const EmbeddingProto& conf = ToProto().embedding_conf();
    const int64_t width = x[1];
    const int64_t places = x[2] * x[3];
    const int64_t positions = conf.has_max_length() ? conf.max_length() : 1 + places;
    const Tensor first =
        graph.AddParam({.role = "cls_token", .shape = {1, 1, width}, .fan_in = width});
    Tensor table = Reshape(
        graph.AddParam(
            {.role = "position_embeddings", .shape = {1, positions, width}, .fan_in = width}),
        {positions, width});
    if (conf.has_max_length()) table = Resized(table);

    const Tensor patches = Reshape(Permute(graph.input(), {0, 2, 3, 1}), {x[0], places, width});
    // A product with 0 repeats the class token for any size of batch, also in ONNX.
    const Tensor tokens = Concat({Slice(patches, 1, 0, 1) * 0 + first, patches}, 1);
    graph.AddOutput(ops::AddPositions(tokens, table));
  }

 private:
  Tensor Resized(const Tensor& table) const {
    const Shape& x = input_shape();
    const int64_t positions = table.shape()[0];
    const int64_t side = std::llround(std::sqrt(positions - 1));
    RequireField(side > 0 && 1 + side * side == positions, "embedding_conf.max_length",
                 "max_length is {}, and must be one more than a square", positions);
    if (x[2] == side && x[3] == side) return table;
    return MatMul(Tensor::FromValues({1 + x[2] * x[3], positions},
                                     ops::PositionResizingMatrix(side, x[2], x[3]), device()),
                  table);
  }
};

}  // namespace

void RegisterPatchTokensLayer() { RegisterBuiltin<PatchTokensLayer>(kPatchTokens); }

}  // namespace singa
