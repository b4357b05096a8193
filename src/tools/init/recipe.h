#pragma once

#include <string>
#include <vector>

#include "tools/init/survey.h"

namespace singa::init {

/// A net without its inputs and its loss, and how to train it.
struct Recipe {
  std::string summary;  ///< As in "a small convolutional net".
  std::vector<LayerProto> layers;
  LayerProto input = {};  ///< What all the inputs get: their batchsize, shape, mean and so on.
  AugmentProto augment = {};
  WeightsProto weights = {};
  double rate = 0;
  double decay = 0;
  int64_t epochs = 1;
};

Recipe FromScratch(const Survey& survey);
/// Throws InputError if `model` is none that is known, or does not suit the data.
Recipe FromModel(const Survey& survey, const std::filesystem::path& model);

/// The epochs that make about so many samples, within those bounds.
int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most);
void SetShape(LayerProto& input, const Shape& shape);
/// Gives it the data's own mean and deviation.
void Standardize(LayerProto& input, const Survey& survey);

}  // namespace singa::init
