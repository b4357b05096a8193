#pragma once

#include <optional>
#include <string>
#include <vector>

#include "singa/net/neural_net.h"
#include "tools/init/survey.h"

namespace singa::init {

/// A net without its inputs, and how to train it. It has losses only if it keeps a model's head.
struct Recipe {
  std::string summary;  ///< As in "a small convolutional net".
  std::vector<LayerProto> layers;
  LayerProto input = {};      ///< What all the inputs get: their batchsize, shape, mean and so on.
  AugmentProto augment = {};  ///< A proposal, until TryAugmentation.
  WeightsProto weights = {};
  double rate = 0;
  double decay = 0;
  int64_t epochs = 1;
  int64_t most_validations = 20;
  double warmup = 0.05;  ///< As a share of the steps.
  double clip_norm = 0;
  /// The share of the run, at its end, whose models are averaged.
  double averaged = 0;
  int cycles = 1;    ///< How often the rate falls.
  double beta2 = 0;  ///< 0 means Adam's usual one.
  /// Whether a classifier's best model is chosen by its loss, and then calibrated.
  bool calibrates = false;
  double label_smoothing = 0;
  std::optional<LoraProto> lora = {};
  std::string advice = {};  ///< For people: what might do better.
};

Recipe FromScratch(const Survey& survey);
/// Throws InputError if `model` is none that is known, or does not suit the data.
/// `encoder` is null unless that model is an imported one of text.
Recipe FromModel(const Survey& survey, const InitOptions& options, const StartingEncoder* encoder);
/// Replaces the inner product or the convolution that the recipe's layers end in, or else adds a
/// head to them. `net` has them, with their shapes. Throws InputError.
void GiveNewHead(const Survey& survey, const NeuralNet& net, float lr_scale, Recipe& recipe);
/// Returns nothing unless the model is a graph of token ids that has come with its tokenizer.
std::optional<StartingEncoder> FindImportedTextEncoder(const std::filesystem::path& path,
                                                       io::TensorFile file, JobProto job);
/// Has the layers of such a model read the texts of a table.
void ReadTokensOfTable(const StartingEncoder& encoder, Recipe& recipe);
/// With `full`, all of it is trained, however little data there is. Throws InputError.
Recipe FromEncoder(const Survey& survey, const StartingEncoder& encoder, bool full);

/// Has an input encode the survey's columns for the nets that follow, if there are any.
void EmbedColumns(const Survey& survey, int64_t rows, LayerProto& input);
/// An ensemble for a table that has more than texts.
Recipe OnColumns(const Survey& survey);
/// Has the head of a net for texts or pictures read the survey's columns too.
void JoinColumns(const Survey& survey, Recipe& recipe);

/// Makes the survey's shape that of a U-Net's samples, and says in its mask_conf how pictures get
/// it.
void FrameMasks(Survey& survey, bool pretrained);
/// A U-Net, on the encoder unless that is null. Throws InputError.
Recipe ForMasks(const Survey& survey, const StartingEncoder* encoder);

/// Returns the side of a square with as many pixels as a typical image of the data.
int64_t SideOf(const Survey& survey);
/// Returns the side that the data's images are given to a net which takes any size, but was trained
/// on `own`. It is a multiple of `unit`, and at least `least` unless `own` is less.
int64_t SideFor(const Survey& survey, int64_t own, int64_t unit, int64_t least);
/// Returns a shape with the proportions of the data's images, about as many pixels as a square of
/// that side, and sides that are multiples of `unit`.
Shape InProportion(const Survey& survey, int64_t channels, int64_t side, int64_t unit);
/// Has a trained net see all that files of pictures show, although it takes bytes and no alpha.
void AdaptToPictures(const Survey& survey, Recipe& recipe);
/// Returns the rate at which to fine-tune a convolutional net that has those weights.
double RateBySizeOfWeights(const io::TensorFile& file);
/// The same for a published one.
double RateForConvolutions(const StartingEncoder& encoder);
/// With two digits, so that the job is easy to read.
double Readable(double value);
/// Has a new head learn so many times as fast as the layers that have been trained.
void MakeHeadFresh(LayerProto& head, float lr_scale, Recipe& recipe);
/// Proposes shifts and a mirror, for images that the net gets in that shape.
void ProposeAugmentation(const Survey& survey, const Shape& shape, Recipe& recipe);
/// Keeps of the recipe's augmentation only what helps a small net on validation data, and harms no
/// class. Returns a finding, or nothing if it has made no trial.
std::string TryAugmentation(const Survey& survey, Recipe& recipe);
/// It is false for inputs, losses, metrics and outputs.
bool IsNeuronOrBlock(const LayerProto& layer);
/// Throws InputError, unless the text is that of some layers.
std::vector<LayerProto> ParseLayers(const std::string& layers);

/// The epochs that make about so many samples, within those bounds.
int64_t EpochsFor(const Survey& survey, int64_t samples, int64_t least, int64_t most);
void SetShape(LayerProto& input, const Shape& shape);
/// Gives it the data's own mean and deviation.
void Standardize(LayerProto& input, const Survey& survey);

}  // namespace singa::init
