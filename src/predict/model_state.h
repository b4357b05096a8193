#pragma once

#include <mutex>
#include <optional>

#include "data/format.h"
#include "predict/generation.h"
#include "predict/image/segmenter.h"
#include "predict/loaded_model.h"
#include "predict/port_reader.h"
#include "predict/predictors.h"
#include "predict/redirect.h"
#include "predict/sample_reader.h"
#include "predict/scores/scorer.h"
#include "predict/table/row_reader.h"
#include "predict/testing.h"
#include "predict/text_reader.h"
#include "predict/token_predictor.h"
#include "singa/job/model.h"

namespace singa {

std::vector<std::string> NamesOf(const std::vector<FieldSpec>& fields);

/// What the functions of a Model share.
class Model::State {
 public:
  /// `path` is empty unless the model is a file of singa's.
  State(io::TensorFile file, const io::Path& path, std::string source, const ModelOptions& options);

  const std::string& source() const { return model_.source; }
  const LayerProto& first_input() const { return model_.shapes->layers().front()->ToProto(); }
  const Ports& ports() const { return *ports_; }
  const std::vector<FieldSpec>& inputs() const { return inputs_; }
  const std::vector<FieldSpec>& outputs() const { return outputs_; }
  int64_t output_size() const { return output_size_; }
  bool classifies() const { return outputs_.size() == 1 && ports_->outputs.front().classifies(); }

  /// For a classifier: returns the class that its threshold chooses, or else the likeliest.
  int64_t ChooseClass(std::span<const float> probabilities) const;

  /// The one input port, which must have reals of one length.
  const FieldSpec& plain_input() const;

  /// The layer of that port.
  const Layer& input() const {
    plain_input();
    return *model_.shapes->layers()[ports_->inputs.front().layer];
  }

  /// Takes a column for each input port, and returns the outputs in the user's units.
  std::vector<FieldValues> Predict(int64_t rows, std::span<const Predictors::Column> columns) const;

  std::vector<FieldValues> Predict(int64_t rows, std::span<const FieldValues* const> values) const;

  /// Returns the values of all outputs, sample by sample.
  std::vector<float> Join(std::vector<FieldValues> results) const;

  void PredictInputFiles(const std::map<std::string, io::Path>& files,
                         const std::function<void(const Prediction&)>& on_result) const {
    Require(!inputs_.empty(), "{}: its output depends on no input", model_.source);
    ReadPorts(*model_.shapes, *ports_, files, reading(), Answering(on_result));
  }

  /// Returns what predicts a batch of values, and passes on each result.
  OnPortValues Answering(const std::function<void(const Prediction&)>& on_result) const;

  /// Whether its samples are the rows of a table, or have some of its columns.
  bool reads_rows() const {
    return data::IsTable(first_input()) || first_input().table_conf().embedded();
  }
  /// A file with a bad row does not keep the next from being read.
  void PredictTables(std::span<const io::Path> files, std::span<const std::string> keep,
                     const std::function<void(const Prediction&)>& on_result) const;

  bool encodes_text() const;

  TextReader text_reader() const;

  /// Returns the results for what `read` gives to the function that it is called with.
  std::vector<float> Collect(const std::function<void(const OnPortValues&)>& read) const;

  /// Returns the name of the one input layer that the ports are of.
  const std::string& InputLayerName() const;

  /// They are made when they are first asked for, as a language model has tens of millions.
  const std::vector<std::string>& names() const;
  SampleReader::Options reading() const;
  SampleReader reader() const { return {input().ToProto(), plain_input().shape, reading()}; }
  const RowReader& row_reader() const {
    std::call_once(has_row_reader_,
                   [this] { row_reader_ = std::make_unique<RowReader>(first_input(), reading()); });
    return *row_reader_;
  }
  bool segments() const {
    return inputs_.size() == 1 && outputs_.size() == 1 && ports_->outputs.front().has_classes &&
           outputs_.front().shape.rank() == 3 && ports_->outputs.front().labeller.has_mask_conf();
  }
  Segmenter segmenter(const Model& model) const;
  const std::string& encoding() const { return model_.encoding; }

  void WithGenerator(const GenerateOptions& options,
                     const std::function<void(const Generator&)>& work) const;

  /// For a refit without test data: returns the run's best model, which has not seen the validation
  /// samples.
  std::optional<Model> ValidatedModel() const;

  Report Test(const InputRedirect& redirect, bool answers = false) const;

  /// Returns what Test would read.
  std::shared_ptr<const data::Dataset> TestData(const io::Path& file) const {
    const InputRedirect redirect = [&](LayerProto& input, DataCatalog&) {
      Redirect(input, file, {}, encoding());
    };
    return ModelTest(model_, file.empty() ? InputRedirect() : redirect).Data();
  }

  /// Returns the names of the input layers that the ports are of.
  std::vector<std::string> InputLayerNames() const;

  /// Returns null unless it is a language model.
  const LayerProto* FindTextInput() const;

  std::shared_ptr<const data::Vocabulary> vocabulary() const;

  void PredictTokens(const io::Path& file, const OnToken& on_token) const {
    singa::PredictTokens(model_, *ports_, vocabulary(), *predictors_, file, on_token);
  }

 private:
  void DescribePorts();

  LoadedModel model_;
  const io::Path path_;
  const ModelOptions options_;
  int64_t output_size_ = 0;
  mutable std::once_flag named_, has_vocabulary_, has_row_reader_;
  mutable std::unique_ptr<RowReader> row_reader_;
  mutable std::shared_ptr<const data::Vocabulary> vocabulary_;
  mutable std::vector<std::string> names_;
  std::unique_ptr<const Ports> ports_;
  std::vector<FieldSpec> inputs_, outputs_;
  std::unique_ptr<Predictors> predictors_;
};

}  // namespace singa
