#include "predict/token_predictor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/format.h"
#include "data/text/text_encoder.h"
#include "net/layer_state.h"
#include "ops/sequence/decode_state.h"
#include "predict/decoder.h"

namespace singa {
namespace {

/// Returns the tokens of each text or chat, as training has them, but for the end of a document.
std::vector<std::vector<int32_t>> ReadTextsAsTokens(
    const LayerProto& input, const std::shared_ptr<const data::Vocabulary>& vocabulary,
    const io::Path& file, const std::string& encoding) {
  if (!data::HasRowsOfText(input))
    return {data::ReadCorpus(file, input.text_conf(), vocabulary, encoding)->tokens};
  const data::TextEncoder encoder(vocabulary, input.text_conf());
  std::vector<std::vector<int32_t>> texts;
  const auto add = [&](const data::TextRow& row) {
    const bool answered =
        !row.chat.messages.empty() && row.chat.messages.back().role == "assistant";
    const std::vector<data::LabelledTokens> chat =
        answered ? encoder.EncodeChat(row) : std::vector<data::LabelledTokens>();
    const std::vector<int32_t> ids = chat.empty() ? encoder.EncodePrompt(row) : chat.back().ids;
    if (!row.continues) texts.emplace_back();
    texts.back().insert(texts.back().end(), ids.begin(), ids.end());
  };
  data::ForEachTextRow(file, encoding, add, false);
  return texts;
}

void ScoresToProbabilities(std::span<float> scores) {
  const float top = std::ranges::max(scores);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - top);
  for (float& score : scores) score = static_cast<float>(score / sum);
}

/// Takes a window through the net a few tokens at a time, so that none of its padding is computed.
class CachedPasses {
 public:
  CachedPasses(const LoadedModel& model, const OutputPort& port, int64_t window)
      : model_(model), port_(port) {
    state_->trained_length = window;
  }

  /// Returns the results for some of the window's tokens from `first` on, up to which the last
  /// calls have come.
  std::vector<float> Next(std::span<const int32_t> window, int64_t first) {
    constexpr size_t kMostAtOnce = 64;
    const std::span<const int32_t> ids =
        window.subspan(first, std::bit_floor(std::min(window.size() - first, kMostAtOnce)));
    state_->length = std::ssize(ids);
    std::shared_ptr<NeuralNet>& net = nets_[ids.size()];
    if (!net) net = model_.Build({1, {}}, state_);
    state_->position = first;
    net->Feed(0, std::vector<float>(ids.begin(), ids.end()));
    net->Forward(false);
    const Layer& output = *net->layers()[port_.layer];
    std::vector<float> results = output.data().ToVector();
    const size_t width = results.size() / ids.size();
    for (size_t at = 0; port_.has_classes && state_->gives_scores && at < results.size();
         at += width)
      ScoresToProbabilities(std::span(results).subspan(at, width));
    return results;
  }

 private:
  const LoadedModel& model_;
  const OutputPort& port_;
  const std::shared_ptr<DecodeState> state_ = std::make_shared<DecodeState>();
  std::map<size_t, std::shared_ptr<NeuralNet>> nets_;  // By length.
};

std::vector<float> PredictPaddedWindow(Predictors& predictors, std::span<const int32_t> window,
                                       int64_t length) {
  std::vector<float> padded(window.begin(), window.end());
  padded.resize(length);
  const Predictors::Column column{std::as_bytes(std::span(padded))};
  std::vector<float> results = std::move(predictors.Run(1, std::span(&column, 1)).front().reals);
  results.resize(results.size() / length * window.size());
  return results;
}

}  // namespace

std::string TextOfToken(const data::Vocabulary& vocabulary, int32_t id) {
  if (vocabulary.unit() == data::Vocabulary::Unit::kIds) return std::to_string(id);
  return id >= 0 && id < vocabulary.size() ? vocabulary.Decode(id) : "";
}

void PredictTokens(const LoadedModel& model, const Ports& ports,
                   const std::shared_ptr<const data::Vocabulary>& vocabulary,
                   Predictors& predictors, const io::Path& file, const OnToken& on_token) {
  const LayerProto& input = model.shapes->layers()[ports.inputs.front().layer]->ToProto();
  const int64_t length = ports.inputs.front().spec.shape[0];
  Require(ports.outputs.size() == 1,
          "{}: the outputs for a text vary in length; ask for one at a time", model.source);
  const OutputPort& port = ports.outputs.front();
  Require(port.spec.shape.rank() > 0 && port.spec.shape[0] == length,
          "{}: its output \"{}\" is {}, and has no values for each of the {} positions",
          model.source, port.spec.name, port.spec.shape, length);
  const size_t width = port.spec.shape.elements() / length;
  const std::vector<std::vector<int32_t>> texts =
      model.Naming([&] { return ReadTextsAsTokens(input, vocabulary, file, model.encoding); });
  const bool cached = data::HasRowsOfText(input) && CanBeCached(*model.shapes);
  const int64_t longest =
      std::ssize(*std::ranges::max_element(texts, {}, &std::vector<int32_t>::size));
  CachedPasses passes(model, port, std::min(length, longest));

  TokenPrediction result{.source = file.string(), .row = 0};
  for (const std::vector<int32_t>& text : texts) {
    ++result.row;
    for (int64_t done = 0; done < std::ssize(text);) {
      const int64_t start = done / length * length;
      const auto window =
          std::span(text).subspan(start, std::min(length, std::ssize(text) - start));
      std::vector<float> values;
      if (cached) {
        predictors.InLane([&] { values = passes.Next(window, done - start); });
      } else {
        values = PredictPaddedWindow(predictors, window, length);
      }
      for (size_t at = 0; at < values.size(); at += width) {
        result.token = text[done];
        result.position = ++done;
        result.last = done == std::ssize(text);
        result.values = std::span(values).subspan(at, width);
        on_token(result);
      }
    }
  }
}

}  // namespace singa
