#pragma once

#include <optional>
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
  int64_t most_validations = 20;
  double warmup = 0.05;  ///< As a share of the steps.
  double clip_norm = 0;
  /// The share of the run, at its end, whose models are averaged.
  double averaged = 0;
  std::optional<LoraProto> lora = {};
  std::string advice = {};  ///< For people: what might do better.
};

Recipe FromScratch(const Survey& survey);
/// Throws InputError if `model` is none that is known, or does not suit the data.
Recipe FromModel(const Survey& survey, const std::filesystem::path& model);
/// With `full`, all of it is trained, however little data there is. Throws InputError.
Recipe FromEncoder(const Survey& survey, const StartingEncoder& encoder, bool full);

/// Returns the side that the data's images are given to a net which takes any size, but was trained
/// on `own`. It is a multiple of `unit`, and at least `least` unless `own` is less.
int64_t SideFor(const Survey& survey, int64_t own, int64_t unit, int64_t least);
/// Returns the rate at which to fine-tune a convolutional net that has those weights.
double RateBySizeOfWeights(const io::TensorFile& file);
/// Has a new head learn so many times as fast as the layers that have been trained.
void MakeHeadFresh(LayerProto& head, float lr_scale, Recipe& recipe);
/// Adds the changes that keep the class of a photo.
void AugmentPhotos(const Survey& survey, Recipe& recipe);

/// The epochs that make about so many samples, within those bounds.
int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most);
void SetShape(LayerProto& input, const Shape& shape);
/// Gives it the data's own mean and deviation.
void Standardize(LayerProto& input, const Survey& survey);

}  // namespace singa::init
