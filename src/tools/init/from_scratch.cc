#include <algorithm>

#include "core/check.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

std::string Head(const Survey& survey) {
  return fmt::format(
      R"(layer {{ name: "head" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }})",
      survey.outputs);
}

Recipe Convolutional(const Survey& survey) {
  constexpr int64_t kLargestSide = 64;
  Recipe recipe{.summary = "a small convolutional net",
                .rate = 3e-3,
                .decay = 0.05,
                .epochs = EpochsFor(survey, 150000, 3, 60)};
  Shape shape = survey.shape;
  if (survey.image_files()) {
    shape = InProportion(survey, shape[0], std::min(SideOf(survey), kLargestSide), 1);
    SetShape(recipe.input, shape);
    recipe.input.mutable_image_conf()->set_pad(true);
  }
  int64_t side = std::min(shape[1], shape[2]);
  Standardize(recipe.input, survey);
  recipe.input.mutable_store_conf()->add_batchsize(survey.samples < 10000 ? 32 : 64);
  ProposeAugmentation(survey, shape, recipe);

  std::string layers;
  int stage = 1;
  for (int filters = side > 32 ? 16 : 32; stage == 1 || side >= 6;
       side /= 2, filters = std::min(2 * filters, 256), ++stage) {
    layers += fmt::format(R"(layer {{ name: "stage{}" repeat: 2
        layer {{ type: kConvolution convolution_conf {{ num_filters: {} kernel: 3 pad: 1 bias_term: false }} }}
        layer {{ type: kBatchNorm }} layer {{ type: kReLU }} }})",
                          stage, filters);
    if (side >= 2) layers += "layer { type: kPooling pooling_conf { kernel: 2 stride: 2 } }";
  }
  recipe.layers = ParseLayers(
      layers + "layer { type: kDropout dropout_conf { dropout_ratio: 0.2 } }" + Head(survey));
  return recipe;
}

Recipe Dense(const Survey& survey) {
  const bool small = survey.samples < 5000;
  Recipe recipe{.summary = "a net with two hidden layers",
                .rate = 3e-3,
                .decay = 0.05,
                .epochs = EpochsFor(survey, 500000, 5, 60)};
  Standardize(recipe.input, survey);
  recipe.input.mutable_store_conf()->add_batchsize(
      static_cast<int32_t>(std::min<int64_t>(survey.samples, small ? 32 : 128)));
  recipe.layers = ParseLayers(fmt::format(R"(layer {{ name: "hidden" repeat: 2
      layer {{ type: kInnerProduct innerproduct_conf {{ num_output: {} }} }} layer {{ type: kReLU }}
      layer {{ type: kDropout dropout_conf {{ dropout_ratio: 0.1 }} }} }})",
                                          small ? 64 : 256) +
                              Head(survey));
  return recipe;
}

/// Counts of words need no depth, but much dropout.
Recipe OnWords(const Survey& survey) {
  Recipe recipe{.summary = "a net with one hidden layer",
                .rate = 3e-3,
                .decay = 0.05,
                .epochs = EpochsFor(survey, 100000, 3, 40)};
  recipe.input.mutable_store_conf()->add_batchsize(
      static_cast<int32_t>(std::min<int64_t>(survey.samples, survey.samples < 5000 ? 32 : 128)));
  recipe.layers = ParseLayers(
      R"(layer { name: "hidden" type: kInnerProduct innerproduct_conf { num_output: 256 } }
      layer { type: kReLU } layer { type: kDropout dropout_conf { dropout_ratio: 0.5 } })" +
      Head(survey));
  return recipe;
}

}  // namespace

Recipe FromScratch(const Survey& survey) {
  if (survey.inputs.front().type() != kTableInput)
    return survey.images() ? Convolutional(survey) : Dense(survey);
  Recipe recipe = survey.columns > 0 || survey.forecasts() ? OnColumns(survey) : OnWords(survey);
  if (!survey.inputs.front().table_conf().text().empty() && !survey.forecasts()) {
    recipe.advice =
        "a pretrained encoder would do better on the text: add --from "
        "hf:sentence-transformers/all-MiniLM-L6-v2, or for other languages than English --from "
        "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
  }
  return recipe;
}

}  // namespace singa::init
