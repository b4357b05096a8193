#include "models/encoders/transformer.h"

namespace singa::models {

/// XLM-R differs only in its tokenizer. Positions count on from the id of the padding token.
Encoder Roberta(const Settings& config) {
  const Transformer sizes = Transformer::Of(config, 0.1);
  const std::vector<int32_t> padding = config.Ids("pad_token_id");
  Encoder encoder =
      BertLike(config, "roberta.", int64_t{padding.empty() ? 1 : padding.front()} + 1);
  encoder.classifier = config.Text("model_type") == "roberta"
                           ? "RobertaForSequenceClassification"
                           : "XLMRobertaForSequenceClassification";
  const std::string dropout = DropoutLayer(config.Real("classifier_dropout", sizes.dropout));
  encoder.before_head = dropout + PreHead(sizes.width, "kTanh") + dropout;
  encoder.names.push_back({"classifier.dense.*", "pre_head.*"});
  encoder.names.push_back({"classifier.out_proj.*", "head.*"});
  return encoder;
}

}  // namespace singa::models
