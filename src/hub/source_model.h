#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/text/text_encoder.h"
#include "hub/published_net.h"
#include "io/formats/safetensors.h"
#include "models/settings.h"
#include "singa/job.pb.h"

namespace singa::hub {

/// A language model to export. Its net is still what its config.json describes, so another program
/// can build it from that. Every failure is an InputError that starts with source().
class SourceModel {
 public:
  /// `file` is what ReadModel returns for `source`.
  SourceModel(io::TensorFile file, std::string source);

  const std::string& source() const { return source_; }
  /// With its adapters unmerged.
  const io::TensorFile& file() const { return file_; }
  const JobProto& job() const { return job_; }
  const LayerProto& block() const { return block_; }
  const TextProto& text() const { return text_; }
  const models::Settings& config() const { return config_; }
  std::string family() const { return config_.Text("model_type"); }
  int64_t context_length() const;

  const data::TextEncoder& encoder() const { return encoder_; }
  const data::Tokenizer& tokenizer() const { return encoder_.tokenizer(); }
  /// The tokens that the template knows, by names such as "eos_token".
  std::map<std::string, std::string> SpecialTokens() const;
  /// The id of one of those, if the tokenizer has it.
  std::optional<int32_t> IdOf(const std::string& name) const;

  /// The chat template for a program that gives it only the `provided` special tokens. It defines
  /// the others itself, and writes `prefix` first.
  std::string TemplateFor(const std::map<std::string, std::string>& provided,
                          const std::string& prefix = {}) const;

  /// The net's parameters, with the adapters merged as they are read.
  Tensors MergedWeights() const { return MergedWeightsOf(file_, source_); }
  /// Returns transformers' name for a parameter.
  std::string PublishedName(const std::string& param) const;

 private:
  std::string source_;
  io::TensorFile file_;
  JobProto job_;
  LayerProto block_;
  TextProto text_;
  models::Settings config_;
  data::TextEncoder encoder_;
};

}  // namespace singa::hub
