#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/text/text_encoder.h"
#include "predict/decoder.h"
#include "predict/loaded_model.h"

namespace singa {

/// Has a language model write. Every failure of the user's is an InputError.
class Generator {
 public:
  using OnResult = std::function<bool(const Generation&)>;

  /// The model and the options must outlive it.
  Generator(const LoadedModel& model, const GenerateOptions& options,
            data::TextEncoder::Date date = data::TextEncoder::Date::kToday);

  /// Model::GenerateOne.
  Generation ForOptions() const;
  /// Model::GenerateFile, for rows that have been read. A bad one fails before the first result.
  void ForRows(std::vector<data::TextRow> rows, const OnResult& on_result) const;
  /// Returns the rows of a file. Each line of a plain text is one: a user's turn for a model with a
  /// template, and otherwise a text to go on from.
  std::vector<data::TextRow> ReadPrompts(const io::Path& file) const;
  /// Returns for how many of the chats, which end with answers, it writes that answer and ends it.
  int64_t CountExactAnswers(std::vector<data::TextRow> chats) const;

 private:
  struct Request {
    Generation result;
    std::vector<float> tokens;
    bool chat = false;
    int64_t most_tokens = 0;  ///< With the prompt's.
    /// If there are any, it gives up as soon as its text can become none of these.
    std::vector<std::string> right_answers = {};
  };

  /// Takes off the answer that a chat ends with, and returns it.
  static std::optional<std::string> TakeAnswer(data::TextRow& row);
  void PrependOpening(data::TextRow& row) const;
  void RequireSystemTurnIsRead(const data::TextRow& row) const;
  Request RequestFor(const data::TextRow& row, int64_t length) const;
  std::vector<int32_t> StartOfEmptyText() const;
  /// Calls `on_done` for each request in order, until that returns false.
  void RunInBatches(std::span<Request> requests,
                    const std::function<bool(const Request&)>& on_done) const;
  void Run(std::span<Request> requests) const;
  void RunWith(Decoder& decoder, std::span<Request> requests) const;

  const LoadedModel& model_;
  const GenerateOptions& options_;
  const BuildDecoder build_;
  std::shared_ptr<const data::Vocabulary> vocabulary_;
  std::optional<data::TextEncoder> encoder_;  // For a model with a tokenizer.json.
  int64_t context_ = 0;
};

}  // namespace singa
