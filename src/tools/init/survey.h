#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/formats/image.h"
#include "io/formats/safetensors.h"
#include "models/encoders/encoder.h"
#include "singa/core/shape.h"
#include "singa/job.pb.h"
#include "singa/tools/init.h"
#include "weights/trained_samples.h"

namespace singa::init {

/// What is known of the user's data.
struct Survey {
  /// The training input comes first. They have no batchsize yet.
  std::vector<LayerProto> inputs = {};
  Shape shape = {};     ///< Of a sample. For image files, of a typical one, with all its channels.
  int64_t samples = 0;  ///< That are trained on.
  std::string source = {};  ///< The training data, for messages.
  int64_t all_samples = 0;  ///< That it has.
  bool validates = true;
  int64_t outputs = 0;
  bool classes = false;      ///< Whether each sample has one class.
  bool multi_label = false;  ///< Whether it has any number of them. With neither, outputs are real.
  /// How many columns of a table the net reads, besides its texts or pictures.
  int64_t columns = 0;
  std::vector<float> mean = {}, deviation = {};  ///< For each channel. Empty for a table.
  std::vector<std::string> findings = {};
  LayerProto training_data = {};  ///< The first input, as its data completes it.
  JobProto earlier = {};          ///< That of the model to start from. It is empty without one.
  TrainedSamples earlier_samples = {};
  /// How many outputs that model has, if it already predicts these labels.
  std::optional<int64_t> kept_outputs = {};

  /// What the files of pictures have.
  struct Pictures {
    bool deep = false, transparent = false;
    io::ImageSize largest = {};
    bool one_size = true;
    bool instances = false;   ///< Whether the masks number their objects.
    double object_width = 0;  ///< In pixels, along the rows of masks, for the narrowest class.
  } pictures = {};

  bool has_validation_input() const {
    return std::ranges::any_of(inputs, [](const LayerProto& input) {
      return std::ranges::count(input.include(), kVal) > 0;
    });
  }
  /// Null without a model to start from.
  const LayerProto* earlier_input() const;
  /// The same, but also null unless that model has been trained on a table.
  const TableProto* earlier_table() const;
  bool keeps_head() const { return kept_outputs.has_value(); }
  bool masks() const { return inputs.front().has_mask_conf(); }
  LayerType loss() const {
    if (masks()) return kPixelSoftmaxLoss;
    if (classes) return kSoftmaxLoss;
    return multi_label ? kBinaryCrossEntropyLoss : kMSELoss;
  }
  bool forecasts() const { return inputs.front().table_conf().has_forecast(); }
  bool images() const { return shape.rank() == 3; }
  /// Whether they can be scaled to any size.
  bool image_files() const { return inputs.front().type() == kImageInput; }
};

/// A published encoder, or a model that has started from one.
struct StartingEncoder {
  std::string path;  ///< As a job names it.
  io::TensorFile file;
  JobProto job;
  models::Encoder family;
  bool imported = false;  ///< Whether it comes from an ONNX file instead, and has no family.
};

/// `encoder` is null unless the job starts from one. Throws InputError.
Survey SurveyData(const InitOptions& options, const StartingEncoder* encoder);

/// Returns the characters between the tags of some lists, or nothing if the cells are no lists.
std::string TagSeparatorOf(const std::set<std::string_view>& cells, bool asked, bool spaces);

/// Its part for files of pictures: finds their sizes and channels, and the form of their labels.
/// Returns how many there are.
int64_t SurveyImages(const InitOptions& options, Survey& survey);
/// Returns an input that reads them for the survey.
LayerProto ProbeOfImages(Survey& survey, bool pretrained);
/// Adds the findings on the fitted mask_conf.
void DescribeMasks(Survey& survey);
bool HasMasks(const LayerProto& input);

}  // namespace singa::init
