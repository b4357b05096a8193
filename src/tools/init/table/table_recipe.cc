// The nets for tables. docs/tables.md says what they reach.

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/table/row_layout.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

/// Beyond so many columns, the numbers are not embedded.
constexpr int64_t kMostEmbeddedColumns = 256;
/// Beyond so many features, the members share their first layer too, as it would be most of the
/// work.
constexpr int64_t kMostFeaturesOfMembers = 1024;

/// Returns the features that each number gets, so that all of them together stay affordable.
int NumberDimFor(const data::RowLayout& layout) {
  return layout.numbers <= 32 ? 8 : (layout.numbers <= 128 ? 4 : 2);
}

void KeepEncoding(const Survey& survey, Recipe& recipe) {
  TableProto& conf = *recipe.input.mutable_table_conf();
  conf.set_embedded(true);
  conf.set_bins(survey.training_data.table_conf().bins());
}

}  // namespace

void EmbedColumns(const Survey& survey, int64_t rows, LayerProto& input) {
  if (survey.columns == 0 && !survey.forecasts()) return;
  TableProto& conf = *input.mutable_table_conf();
  conf.set_embedded(true);
  const int64_t bins = std::clamp<int64_t>(rows / 40, 4, rows < 10000 ? 48 : 96);
  conf.set_bins(survey.columns > kMostEmbeddedColumns ? 0 : static_cast<int32_t>(bins));
}

/// A noisy table is best after a few epochs, and a clean one after many. The rate therefore falls
/// several times, each twice as slowly, and validation chooses among the models.
Recipe OnColumns(const Survey& survey) {
  // With very many outputs, the members' heads would be nearly all of the model.
  const int64_t members = std::clamp<int64_t>(2048 / survey.outputs, 1, 8);
  constexpr int64_t kManyRows = 100000;
  // From so many rows on, the numbers' embeddings gain from learning faster, under more decay.
  const bool large = survey.samples >= 10000;
  const data::RowLayout layout(survey.training_data.table_conf());
  const int width = survey.samples < kManyRows && survey.outputs <= 64 ? 128 : 256;
  Recipe recipe{.summary = members > 1 ? fmt::format("an ensemble of {} nets", members)
                                       : "a net with three hidden layers",
                .rate = width == 128 ? 1e-2 : 5e-3,
                .decay = large ? 0.1 : 0.05,
                .epochs = EpochsFor(survey, 1500000, 4, 100),
                .most_validations = 62,
                .warmup = 0.005,
                .cycles = survey.samples < kManyRows ? 5 : 2,
                .beta2 = 0.95,
                .calibrates = true};
  // By Laplace's rule, n rows that all agree still leave a doubt of about 1 / n.
  if (!large) recipe.label_smoothing = std::min(2 / static_cast<double>(survey.samples), 0.05);
  KeepEncoding(survey, recipe);
  int64_t batch = std::clamp<int64_t>(survey.samples / 12, 8, large ? 256 : 128);
  if (survey.samples >= kManyRows) batch = 512;
  recipe.input.mutable_store_conf()->add_batchsize(
      static_cast<int32_t>(std::min(batch, survey.samples)));
  const int dim = NumberDimFor(layout);
  std::string layers =
      fmt::format(R"(layer {{ name: "columns" type: kColumnEmbedding {} {} }})",
                  large && layout.numbers > 0 ? "lr_scale: 3" : "",
                  dim != ColumnEmbeddingProto().number_dim()
                      ? fmt::format("column_embedding_conf {{ number_dim: {} }}", dim)
                      : "");
  if (layout.plain + dim * layout.numbers + 8 * layout.ids > kMostFeaturesOfMembers) {
    layers += fmt::format(
        R"(layer {{ name: "shared" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }})",
        width);
    recipe.rate = 3e-3;
  }
  recipe.layers = ParseLayers(
      layers +
      fmt::format(
          R"(layer {{ name: "members" type: kEnsemble param {{ init {{ type: kGaussian }} }} ensemble_conf {{ members: {} }} }}
      layer {{ name: "hidden" repeat: 3
        layer {{ type: kDense innerproduct_conf {{ num_output: {} }} }} layer {{ type: kReLU }}
        layer {{ type: kDropout dropout_conf {{ dropout_ratio: 0.1 }} }} }}
      layer {{ name: "head" type: kEnsembleHead innerproduct_conf {{ num_output: {} }} }})",
          members, width, survey.outputs));
  return recipe;
}

void JoinColumns(const Survey& survey, Recipe& recipe) {
  const TableProto& fit = survey.training_data.table_conf();
  KeepEncoding(survey, recipe);
  if (survey.keeps_head()) {
    *recipe.input.mutable_table_conf()->mutable_feature() =
        survey.earlier_input()->table_conf().feature();
    return;
  }
  const LayerProto head = recipe.layers.back();
  recipe.layers.pop_back();
  for (LayerProto& layer : ParseLayers(fmt::format(
           R"(layer {{ name: "features" type: kFlatten }}
           layer {{ name: "columns" type: kColumnEmbedding srclayers: "{}:{}" }}
           layer {{ name: "both" type: kConcate srclayers: ["features", "columns"] concate_conf {{ concate_dim: 1 }} }}
           layer {{ name: "joint" type: kInnerProduct innerproduct_conf {{ num_output: 256 }} }}
           layer {{ type: kReLU }})",
           recipe.input.has_name() ? recipe.input.name() : survey.inputs.front().name(),
           data::kColumnsField))) {
    const data::RowLayout layout(fit);
    const bool learns = layer.type() == kInnerProduct ||
                        (layer.type() == kColumnEmbedding && layout.width() > layout.plain);
    if (learns && head.has_lr_scale()) layer.set_lr_scale(head.lr_scale());
    if (learns && !recipe.weights.fresh().empty()) recipe.weights.add_fresh(layer.name() + ".*");
    recipe.layers.push_back(std::move(layer));
  }
  recipe.layers.push_back(head);
  recipe.summary += fmt::format(", joined with {} more column{},", survey.columns,
                                survey.columns == 1 ? "" : "s");
}

}  // namespace singa::init
