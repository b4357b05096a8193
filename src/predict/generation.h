#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/text/text_encoder.h"
#include "predict/decoder.h"
#include "singa/job/model.h"

namespace singa {

/// Has a language model write. Every failure of the user's is an InputError.
class Generator {
 public:
  /// `shapes` is the model's net as its job has it, and `source` names the model. All the arguments
  /// must outlive it.
  Generator(const NeuralNet& shapes, const BuildDecoder& build, const std::string& source,
            const GenerateOptions& options);

  /// Model::GenerateOne.
  Generation ForOptions() const;
  /// Model::GenerateFile.
  void ForFile(const io::Path& prompts, const std::string& encoding,
               const std::function<bool(const Generation&)>& on_result) const;

 private:
  struct Request {
    Generation result;
    std::vector<float> tokens;
    bool chat = false;
    int64_t most_tokens = 0;  ///< With the prompt's.
  };

  Request RequestFor(data::TextRow row) const;
  std::vector<int32_t> StartOfEmptyText() const;
  void Run(std::span<Request> requests) const;
  void RunWith(Decoder& decoder, std::span<Request> requests) const;

  const NeuralNet& shapes_;
  const BuildDecoder& build_;
  const std::string& source_;
  const GenerateOptions& options_;
  std::shared_ptr<const data::Vocabulary> vocabulary_;
  std::optional<data::TextEncoder> encoder_;  // For a model with a tokenizer.json.
  int64_t context_ = 0;
};

}  // namespace singa
