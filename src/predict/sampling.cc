#include "predict/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"

namespace singa {
namespace {

void PenalizeRepeats(std::span<float> scores, std::span<const float> text, double penalty) {
  std::vector<float> seen(text.begin(), text.end());
  std::ranges::sort(seen);
  seen.erase(std::ranges::unique(seen).begin(), seen.end());
  const auto factor = static_cast<float>(penalty);
  for (const float id : seen) {
    float& score = scores[static_cast<size_t>(id)];
    score = score < 0 ? score * factor : score / factor;
  }
}

/// Keeps the fewest of the likeliest that have `share` of the weight. It sorts only as far as it
/// must.
template <typename Likelier>
void KeepNucleus(std::vector<int64_t>& ids, std::span<const float> weights, double share,
                 const Likelier& likelier) {
  double wanted = 0;
  for (const int64_t id : ids) wanted += share * weights[id];
  auto end = ids.begin();
  auto sorted = ids.begin();
  while (end != ids.end() && wanted > 0) {
    if (end == sorted) {
      sorted += std::min(ids.end() - sorted, 64 + 8 * (sorted - ids.begin()));
      std::partial_sort(end, sorted, ids.end(), likelier);
    }
    wanted -= weights[*end++];
  }
  ids.erase(end, ids.end());
}

}  // namespace

void RequireSamplingOptions(const GenerateOptions& options) {
  constexpr int64_t kMostTokens = 1'000'000'000;
  Require(options.length >= 0 && options.length <= kMostTokens,
          "the length is {}, and must be from 0 to {}", options.length, kMostTokens);
  Require(options.top_k >= 0, "top-k is {}, and must be at least 0", options.top_k);
  Require(options.top_p > 0 && options.top_p <= 1, "top-p is {}, and must be above 0 and at most 1",
          options.top_p);
  const double temperature = options.temperature.value_or(0);
  Require(temperature >= 0 && std::isfinite(temperature),
          "the temperature is {}, and must be finite and at least 0", temperature);
  Require(options.repetition_penalty > 0 && std::isfinite(options.repetition_penalty),
          "the repetition penalty is {}, and must be finite and above 0",
          options.repetition_penalty);
  Require(std::ranges::count(options.stop, "") == 0, "a stop string is empty");
}

int64_t SampleToken(std::span<float> scores, std::span<const float> text,
                    const GenerateOptions& options, double temperature, double unit) {
  Require<Error>(std::ranges::all_of(scores, [](float score) { return score < INFINITY; }),
                 "the model's result is not finite");
  if (options.repetition_penalty != 1) PenalizeRepeats(scores, text, options.repetition_penalty);
  const int64_t best = scores.rend() - std::max_element(scores.rbegin(), scores.rend()) - 1;
  const float top = scores[best];
  if (temperature == 0 || !std::isfinite(top)) return best;

  for (float& score : scores) score = std::exp(static_cast<float>((score - top) / temperature));
  const std::span<const float> weights = scores;
  std::vector<int64_t> ids(weights.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto likelier = [&](int64_t a, int64_t b) {
    return std::pair(weights[a], a) > std::pair(weights[b], b);
  };
  if (options.top_k > 0 && options.top_k < std::ssize(ids)) {
    std::nth_element(ids.begin(), ids.begin() + options.top_k, ids.end(), likelier);
    ids.resize(options.top_k);
  }
  if (options.top_p < 1) KeepNucleus(ids, weights, options.top_p, likelier);
  if (ids.size() < weights.size())
    std::ranges::sort(ids);  // So that rounding cannot change their order.
  std::vector<double> totals;
  totals.reserve(ids.size());
  for (const int64_t id : ids) totals.push_back((totals.empty() ? 0 : totals.back()) + weights[id]);
  return ids[std::ranges::lower_bound(totals, unit * totals.back()) - totals.begin()];
}

bool StoppingText::Append(std::string_view piece) {
  const size_t before = text_.size();
  text_ += piece;
  size_t end = std::string::npos;
  for (const std::string& stop : stops_)
    end = std::min(end, text_.find(stop, before - std::min(before, stop.size() - 1)));
  if (end == std::string::npos) return false;
  text_.resize(end);
  return true;
}

std::string_view StoppingText::Release(bool whole) {
  const std::string_view text = text_;
  const auto may_stop = [&](size_t at) {
    return std::ranges::any_of(
        stops_, [&](const std::string& stop) { return stop.starts_with(text.substr(at)); });
  };
  const size_t begin = released_;
  while (released_ < text.size() && (whole || !may_stop(released_))) ++released_;
  return text.substr(begin, released_ - begin);
}

}  // namespace singa
