#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"
#include "singa/core/tensor.h"
#include "singa/data/data_source.h"
#include "singa/data/table_options.h"
#include "singa/train/report.h"

namespace singa {

struct ModelOptions {
  /// Its `threads` is the most that compute for the model at any moment, over all calls.
  DeviceOptions device = {};
  /// Changes to the job in the model, as for Job::FromFile.
  std::vector<std::string> overrides = {};
  /// How many of those threads share one batch, while the others work on other batches and calls.
  /// More answer a single sample sooner, and fewer get more done. OpenMP keeps that many, less one,
  /// idle for each thread that has called.
  int threads_per_batch = 1;
  /// The most samples in one batch. 0 means the job's batchsize, and on the CPU at most 32.
  int64_t batch_size = 0;
  /// That of the texts, tables and lists that the model is given, by a name that iconv knows. Empty
  /// means UTF-8, whatever the training data had.
  std::string encoding = {};
  /// The layers or blocks whose outputs it predicts, one after another for each sample. A loss
  /// stands for what it judges. Empty means the loss of the largest weight.
  std::vector<std::string> outputs = {};
  /// Instead, predicts the features that its head reads: those of a published encoder, or else the
  /// source of the last layer that multiplies.
  bool embed = false;
  /// For an encoder of text: the columns of its one text or pair, and those of the labels, in the
  /// tables that it is given. Empty means those of its training, or else the only ones that fit.
  std::vector<std::string> texts = {}, targets = {};
  TableOptions table = {};  ///< For the tables that it is given.
};

/// One turn of a chat.
struct ChatMessage {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

struct GenerateOptions {
  /// The text to go on from. For a model of token ids, those, between spaces. Empty means a
  /// newline, or the token that ends a document, or else the first token.
  std::string prompt = {};
  /// The most tokens to add. A model with a tokenizer.json stops earlier at its end token, and
  /// where its context is full.
  int64_t length = 200;
  /// Divides the scores. 0 always takes the likeliest token. Default: 0 for a chat with neither a
  /// top_k nor a top_p, and otherwise 1.
  std::optional<double> temperature = {};
  /// Draws among this many of the likeliest tokens. 0 means all.
  int64_t top_k = 0;
  uint64_t seed = 0;
  /// Off switch: false computes the whole text again for each token.
  bool cache = true;
  /// Gets the text piece by piece, as soon as it is sure to be no part of a stop string. What it
  /// throws ends the call. It must not use the model.
  std::function<void(std::string_view)> on_token = {};
  /// Instead of a prompt: the turns to answer, which go through the model's chat template.
  std::vector<ChatMessage> chat = {};
  /// Draws among the fewest of the likeliest tokens that together have this probability.
  double top_p = 1;
  /// Divides the positive scores of the tokens that the prompt or the result already has, and
  /// multiplies their negative ones.
  double repetition_penalty = 1;
  /// The text ends before the first of these that it would have.
  std::vector<std::string> stop = {};
};

/// What a model has written for one prompt.
struct Generation {
  std::string source;  ///< For a row of a file, its place, as in "prompts.jsonl:12".
  std::string prompt;  ///< The text, or the last turn of the chat.
  std::string text;
  /// The answer that the row ends with, if it has one. The model has not seen it.
  std::optional<std::string> expected = {};
  int64_t tokens = 0;     ///< How many it has drawn.
  bool finished = false;  ///< Whether an end token or a stop string has ended it.
  /// Whether a limit has ended it, although it could have finished. That is the length if it has so
  /// many tokens, and otherwise the model's context.
  bool truncated = false;
};

/// What a language model gives at one position of a text.
struct TokenPrediction {
  std::string source;    ///< The file.
  int64_t row = 1;       ///< Which of its texts or chats this is, from 1.
  int64_t position = 1;  ///< In that text, from 1.
  bool last = false;     ///< Whether the text ends here.
  int32_t token = 0;     ///< The id that the model has read here.
  /// For its main output, the probabilities of the next token. They last as long as the call.
  std::span<const float> values = {};
};

/// The result for one sample of a file.
struct Prediction {
  std::string source;                  ///< The image, or else the file that has the sample.
  int64_t row = 1;                     ///< Which of that file's samples it is, from 1.
  std::vector<std::string> kept = {};  ///< The cells of a table that were asked for.
  std::span<const float> values = {};  ///< They last as long as the call.
  /// Why a row of a table could not be read, if so. Its values are then NaN.
  std::string error = {};
};

/// One future value of one series.
struct Forecast {
  std::vector<std::string> series;  ///< Its cells in the columns that tell the series apart.
  std::string time;                 ///< As in "2025-03-04", or a number.
  int64_t step = 1;                 ///< How far that is after the series' last value.
  double value = 0;
};

/// The next values of the series of a table.
struct Forecasts {
  std::vector<std::string> series_columns;
  std::string time_column, target;
  std::vector<Forecast> rows = {};
};

/// The class of each pixel of a picture, row by row.
struct Mask {
  int64_t height = 0, width = 0;
  std::vector<int16_t> classes = {};
};

/// The result of a model that segments, for one file.
struct MaskPrediction {
  std::string source;  ///< The picture.
  /// A relative path for its mask: its own with the ending .png, without the folders that all the
  /// pictures of the call share.
  std::filesystem::path name;
  Mask mask = {};
  std::string png = {};  ///< The mask as a file, with the grey levels or colours of training's.
};

/// A class, and how likely it is.
struct Guess {
  int64_t index = 0;
  std::string name;
  float probability = 0;
};

/// One row of a table, as text by the names of its columns. A missing value is empty, or "NA".
using TableRow = std::map<std::string, std::string>;

/// A trained net with its preprocessing. It needs nothing but its file, and holds one copy of the
/// weights, with batch norm folded in, and the activations of the batches that have run at once.
///
/// Any number of threads may call it at once, but not from within a DataSource or a notice of one
/// of its tests. A call's result does not depend on the others. A bad file or argument is an
/// InputError, after which the model is as it was. Opening a model never loads code: one with
/// layers of a user's names the plug-in that must be loaded first.
class SINGA_API Model {
 public:
  /// `path` is a model, a checkpoint, a run folder, a folder with a config.json or a PEFT adapter,
  /// or "hf:OWNER/NAME[@REVISION]", which alone reaches the network. A run that validates stands
  /// for its best model, and any other for its last. Adapters are merged into their weights.
  static Model Load(const std::filesystem::path& path, const ModelOptions& options = {});
  /// The content of such a file, which it does not keep.
  static Model FromBytes(std::span<const std::byte> bytes, const ModelOptions& options = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// What its outputs depend on: samples by their input's name, and fields as "input:field".
  const std::vector<FieldSpec>& inputs() const;
  /// What it predicts, by the names in ModelOptions::outputs, or else that of its main layer.
  const std::vector<FieldSpec>& outputs() const;
  /// Of one sample. Like most Predict functions, it is for a model that has one of inputs(), of
  /// reals and of one length.
  Shape input_shape() const;
  /// The values per sample that Predict returns. An output that varies counts as in training.
  int64_t output_size() const;
  /// Whether those values are the probabilities of classes.
  bool classifies() const;
  /// What each of those values is: a class or a target by its name, or else its number.
  const std::vector<std::string>& output_names() const;
  /// If the last axis of that one of outputs() has probabilities, their classes. Otherwise nothing.
  std::vector<std::string> class_names(size_t output = 0) const;
  /// The likeliest classes for one sample's result, the best first. Of equals, the later wins. In a
  /// model with a threshold, the first is the class that the threshold chooses.
  std::vector<Guess> TopClasses(std::span<const float> probabilities, int64_t count = 1) const;

  /// `samples` are any number of samples, row-major and as a data file holds them: the model does
  /// its own standardising.
  std::vector<float> Predict(std::span<const float> samples) const;
  /// The same for samples that are bytes. Pixels are converted to the model's range.
  std::vector<float> PredictBytes(std::span<const uint8_t> samples) const;
  /// From floats [samples, ...] on any device, to [samples, output_size()] on the same.
  Tensor PredictTensor(const Tensor& samples) const;
  /// For a model of images: the bytes of a picture's file, which it scales as in training.
  std::vector<float> PredictImage(std::span<const std::byte> encoded) const;
  /// Takes each of inputs() by its name, and returns each of outputs() so. A field that varies may
  /// be longer than in training if every layer that reads it leaves padding out.
  std::map<std::string, FieldValues> PredictFields(
      const std::map<std::string, FieldValues>& inputs) const;
  /// For a model of a table. Numbers have a decimal point, and other columns are passed over.
  std::vector<float> PredictRows(std::span<const TableRow> rows) const;
  /// The columns whose values the net reads, besides an encoder's texts or pictures. A model with
  /// several input layers has none.
  std::vector<std::string> table_columns() const;
  /// For an encoder of text. With `seconds`, each text is paired with the one at its place there.
  std::vector<float> PredictTexts(std::span<const std::string> texts,
                                  std::span<const std::string> seconds = {}) const;
  /// Calls `on_result` for each sample of some data files, in order. A model of images also takes
  /// images, and folders or lists of them. `keep` names columns of a table. A sample of a text is a
  /// window, and for a model with a tokenizer.json, a whole text or chat. A row of a table that
  /// cannot be read keeps its place, with an `error`, and the call throws after the last row.
  void PredictFiles(std::span<const std::filesystem::path> files,
                    const std::function<void(const Prediction&)>& on_result,
                    std::span<const std::string> keep = {}) const;

  /// The same for a net with several input layers: a file for each by its name, read row for row.
  void PredictInputFiles(const std::map<std::string, std::filesystem::path>& files,
                         const std::function<void(const Prediction&)>& on_result) const;

  /// Whether it was trained with table_conf.forecast.
  bool forecasts() const;
  /// For such a model: what follows the last value of each series in a table.
  Forecasts ForecastFile(const std::filesystem::path& history) const;

  /// Whether it was trained on masks, and predicts the classes of pixels. Predict then gives their
  /// probabilities, as [height, width, classes].
  bool segments() const;
  /// For such a model: the mask of a picture's file, at that picture's own size.
  Mask PredictMask(std::span<const std::byte> encoded) const;
  /// The same for pictures, and folders or lists of them. It calls `on_result` in their order.
  void PredictMaskFiles(std::span<const std::filesystem::path> files,
                        const std::function<void(const MaskPrediction&)>& on_result) const;

  /// Whether it is a language model: one whose only input is a kTextInput.
  bool reads_text() const;
  /// Whether it is one with a tokenizer.json, which reads chats and documents.
  bool has_tokenizer() const;
  /// For a language model: the bytes of a token, or its number if it knows only ids.
  std::string TokenText(int32_t id) const;
  /// For a language model with one output: calls `on_token` for each token of a file's texts or
  /// chats, in order. It starts afresh after each text_conf.length tokens, as in training.
  void PredictTokens(const std::filesystem::path& file,
                     const std::function<void(const TokenPrediction&)>& on_token) const;

  /// For a language model: what it writes after the prompt.
  std::string Generate(const GenerateOptions& options) const;
  /// The same with how it has ended.
  Generation GenerateOne(const GenerateOptions& options) const;
  /// Generates for each chat or text of a file, several at a time, and calls `on_result` in their
  /// order until that returns false. A plain text has a prompt on each line. `options` has no
  /// prompt, and its chat comes before each row's turns, in place of the row's own system turn if
  /// it has one too. A result is that of its prompt alone, but for rounding. The callback must not
  /// use the model.
  void GenerateFile(const std::filesystem::path& prompts, const GenerateOptions& options,
                    const std::function<bool(const Generation&)>& on_result) const;

  /// Evaluates every sample of `data` once, or without it, of the job's test data, or else its
  /// validation data, which the model's run folder leads to. `labels` is for an IDX or .npy file
  /// whose labels are apart. It takes all the threads, and meanwhile a second copy of the weights,
  /// unless the model has a tokenizer.json and `threads_per_batch` is all of them.
  Report Test(const std::filesystem::path& data = {},
              const std::filesystem::path& labels = {}) const;
  Report TestOn(std::shared_ptr<DataSource> data) const;
  /// For a model that reads the columns of a table: how much it depends on each, the most first. It
  /// measures on up to 2,000 samples of the same data as Test.
  std::vector<ColumnImportance> MeasureImportance(const std::filesystem::path& data = {}) const;
  /// Test, and the metric "exact_match": the share of the same chats whose last answer the model
  /// writes and then ends, taking the likeliest tokens. White space around an answer does not
  /// count.
  Report TestAnswers(const std::filesystem::path& data = {}) const;

  // Internal.
  class State;
  const State& state() const { return *state_; }

 private:
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace singa
