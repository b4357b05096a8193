#include <numeric>

#include "data/catalog.h"
#include "data/table/row_layout.h"
#include "layers/layers.h"

namespace singa {
namespace {

/// Adam moves all of a number's steps together, so they would otherwise outrun the other weights.
constexpr double kStepScale = 0.25;

/// From the encoded rows of a table to [batch, features].
class ColumnEmbeddingLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const LayerProto input = state().context->options.data->Fitted(OriginOf(*this).ToProto());
    const data::RowLayout layout(input.table_conf());
    Require(input.table_conf().embedded() && input_shape().Sample() == Shape{layout.width()},
            "its source must be the rows of an input with table_conf {{ embedded: true }}, or "
            "beside texts or pictures its field \"{}\"",
            data::kColumnsField);
    const auto part = [&](int64_t first, int64_t count) {
      return count == layout.width() ? graph.input()
                                     : Slice(graph.input(), 1, first, first + count);
    };
    std::vector<Tensor> parts;
    if (layout.plain > 0) parts.push_back(part(0, layout.plain));
    if (layout.numbers > 0)
      parts.push_back(EmbedNumbers(graph, part(layout.numbers_at(), layout.numbers),
                                   part(layout.positions_at(), layout.numbers), layout.bins));
    if (layout.ids > 0) {
      const Tensor table =
          graph.AddParam({.role = "categories", .shape = {layout.entries, conf().category_dim()}});
      parts.push_back(Flatten(Embedding(part(layout.ids_at(), layout.ids), table)));
    }
    if (layout.words > 0) {
      const Tensor weight =
          graph.AddParam({.role = "words", .shape = {conf().text_dim(), layout.words}});
      parts.push_back(Linear(part(layout.words_at(), layout.words), weight));
    }
    graph.AddOutput(parts.size() > 1 ? Concat(parts, 1) : parts.front());
  }

  /// The batch is on the second axis only within the layer.
  int partition_dimension() const override { return 0; }

 private:
  const ColumnEmbeddingProto& conf() const { return ToProto().column_embedding_conf(); }

  /// The piecewise-linear embedding of Gorishniy, Rubachev and Babenko (2022). A number has a ramp
  /// from -1/2 to 1/2 over each of its intervals, whose weights start at 0, so that a column begins
  /// as a straight line. Both arguments are [batch, numbers].
  Tensor EmbedNumbers(Graph& graph, const Tensor& values, const Tensor& positions,
                      int64_t bins) const {
    const int64_t rows = values.shape()[0];
    const int64_t count = values.shape()[1];
    const int64_t size = conf().number_dim();
    const Tensor slopes =
        graph.AddParam({.role = "slopes", .shape = {count, size}, .fan_in = size});
    const Tensor offsets =
        graph.AddParam({.role = "offsets", .shape = {count, size}, .fan_in = size});
    const Tensor steps = graph.AddParam({.role = "steps", .shape = {count, bins, size}});
    std::vector<float> middles(bins);
    std::iota(middles.begin(), middles.end(), 0.5F);
    const Tensor ramps = Clamp(Transpose(Reshape(positions, {rows, count, 1}), 0, 1) -
                                   Tensor::FromValues({bins}, middles, device()),
                               -0.5, 0.5);
    const Tensor lines = Reshape(values, {rows, count, 1}) * slopes + offsets;
    return Flatten(lines + Transpose(MatMul(ramps, steps * kStepScale), 0, 1));
  }
};

}  // namespace

void RegisterColumnEmbeddingLayer() { RegisterBuiltin<ColumnEmbeddingLayer>(kColumnEmbedding); }

}  // namespace singa
