#include "predict/scores/scorer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/format.h"
#include "net/input/input_layer.h"
#include "net/layer_passes.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"
#include "train/evaluator.h"

namespace singa {
namespace {

constexpr int64_t kMostResults = 4096;
constexpr size_t kMostMistakes = 16;

/// The last of equals, as in prediction. Null if there is none.
const Layer* MainLossOf(const NeuralNet& net) {
  const Layer* main = nullptr;
  for (const Layer* layer : net.layers()) {
    if (layer->role() != LayerRole::kLoss) continue;
    if (main == nullptr || std::fabs(layer->loss_weight()) >= std::fabs(main->loss_weight()))
      main = layer;
  }
  return main;
}

double Share(int64_t part, int64_t all) {
  return all == 0 ? 0 : static_cast<double>(part) / static_cast<double>(all);
}

}  // namespace

std::vector<std::string> OutputNamesOf(const LayerProto& input, int64_t count, bool classifies) {
  std::vector<std::string> names;
  if (const TableProto& table = input.table_conf();
      table.has_forecast() && !table.target().empty()) {
    for (int step = 1; step <= table.forecast().horizon(); ++step)
      names.push_back(fmt::format("{}+{}", table.target(0), step));
  } else if (classifies || input.store_conf().class_name_size() == count) {
    names.assign(input.store_conf().class_name().begin(), input.store_conf().class_name().end());
  } else if (count == 1 && input.store_conf().class_name_size() == 2) {
    names.push_back("p_" + input.store_conf().class_name(1));
  } else if (input.image_conf().target_size() == count) {
    names.assign(input.image_conf().target().begin(), input.image_conf().target().end());
  } else if (input.table_conf().target_size() == count) {
    names.assign(input.table_conf().target().begin(), input.table_conf().target().end());
  } else if (input.table_conf().target_scale_size() == count) {
    for (const ColumnProto& target : input.table_conf().target_scale())
      names.push_back(target.name());
  }
  while (std::ssize(names) < count) names.push_back(std::to_string(names.size()));
  names.resize(count);
  return names;
}

void ToUsersUnits(const LayerProto& input, int64_t width, std::span<float> values) {
  const auto& targets = data::TargetScalesOf(input);
  for (int64_t i = 0; targets.size() == width && i < std::ssize(values); ++i) {
    const ColumnProto& target = targets[static_cast<int>(i % width)];
    values[i] = static_cast<float>(values[i] * target.std() + target.mean());
  }
}

void Scorer::Forward(NeuralNet& net) {
  const Layer* const main = MainLossOf(net);
  for (Layer* layer : net.layers()) {
    if (layer == main) Observe(*layer);
    ForwardLayer(*layer, false);
  }
}

Report Scorer::Measure(const Evaluator& evaluator, int64_t step) {
  Performance performance(evaluator.net());
  evaluator.Measure(step, performance, [&](NeuralNet& net, Performance& measured) {
    Forward(net);
    measured.Update(net);
  });
  return evaluator.ReportOf(step, performance);
}

void Scorer::Observe(const Layer& loss) {
  const LayerState& state = loss.state();
  const auto* const input =
      state.sources.size() == 2 ? dynamic_cast<const InputLayer*>(state.sources[1]) : nullptr;
  if (input == nullptr || !input->IsLabels(state.source_outputs[1]) || state.place.time ||
      input->vocabulary_size() > 0)
    return;
  const int64_t rows = state.input(0).shape[0];
  pixels_ = state.probabilities == Probabilities::kPixelSoftmax;
  const int64_t width =
      pixels_ ? state.input(0).shape[1] : state.input(0).shape.Sample().elements();
  // Only what the loss reads is sure to be still in memory.
  const std::vector<graph::Edge> predictions = state.EdgesOf(0);
  const std::vector<graph::Edge> targets = state.EdgesOf(1);
  if (width > kMostResults || predictions.empty() || targets.empty()) return;
  std::vector<float> predicted = predictions.front().value->data.ToVector();
  std::vector<float> labels = targets.front().value->data.ToVector();
  const bool binary = state.probabilities == Probabilities::kSigmoid;
  if (pixels_) {
    names_ = OutputNamesOf(input->ToProto(), width, true);
    CountPixels(loss, predicted, labels);
  } else if ((state.traits.reads_scores && !binary) || (binary && width == 1)) {
    if (std::ssize(labels) != rows) return;
    names_ = OutputNamesOf(input->ToProto(), binary ? 2 : width, true);
    for (float& score : predicted) score /= loss.ToProto().softmaxloss_conf().temperature();
    CountClasses(loss, predicted, labels);
  } else if (binary) {
    names_ = OutputNamesOf(input->ToProto(), width, false);
    if (labels.size() == predicted.size() && state.input(0).shape.rank() == 2)
      CountLabels(predicted, labels);
  } else if (labels.size() == predicted.size()) {
    names_ = OutputNamesOf(input->ToProto(), width, false);
    ToUsersUnits(input->ToProto(), width, predicted);
    ToUsersUnits(input->ToProto(), width, labels);
    if (input->ToProto().table_conf().has_forecast()) Unscale(loss, predicted, labels);
    AddErrors(predicted, labels);
  }
}

void Scorer::CountClasses(const Layer& loss, std::span<const float> scores,
                          std::span<const float> labels) {
  const SoftmaxLossProto& conf = loss.ToProto().softmaxloss_conf();
  const size_t width = scores.size() / labels.size();
  has_threshold_ = conf.has_threshold();
  confusion_.resize(names_.size(), std::vector<int64_t>(names_.size()));
  for (size_t i = 0; i < labels.size(); ++i) {
    const int64_t label = std::llround(labels[i]);
    if (label < 0 || label >= std::ssize(names_) ||
        (conf.has_ignore_label() && label == conf.ignore_label()))
      continue;
    std::span<const float> row = scores.subspan(i * width, width);
    const bool binary = width < names_.size();  // Its score is that of class 1 over class 0.
    const std::array<float, 2> pair = {0, row.front()};
    if (binary) row = pair;
    class_scores_.Add(row, label);
    int64_t chosen = row.rend() - std::max_element(row.rbegin(), row.rend()) - 1;
    if (binary) chosen = row.back() > 0 ? 1 : 0;
    if (has_threshold_)
      chosen = 1 / (1 + std::exp(double{row.front()} - row.back())) >= conf.threshold() ? 1 : 0;
    ++confusion_[label][chosen];
    if (chosen == label) continue;
    double odds = 0;
    for (const float score : row) odds += std::exp(score - row[chosen]);
    Consider(loss, static_cast<int64_t>(i), row[chosen] - row[label],
             {.label = label, .taken_for = chosen, .probability = 1 / odds});
  }
}

void Scorer::CountLabels(std::span<const float> scores, std::span<const float> labels) {
  marks_.resize(names_.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    Marks& marks = marks_[i % marks_.size()];
    const bool labelled = labels[i] >= 0.5F;
    marks.labelled += labelled ? 1 : 0;
    marks.predicted += scores[i] > 0 ? 1 : 0;
    marks.both += labelled && scores[i] > 0 ? 1 : 0;
    if (++marked_ <= kMostRankedScores) marks.samples.push_back({scores[i], labelled});
  }
}

void Scorer::CountPixels(const Layer& loss, std::span<const float> scores,
                         std::span<const float> labels) {
  const LayerProto& proto = loss.ToProto();
  int64_t ignored = proto.dice_conf().has_ignore_label() ? proto.dice_conf().ignore_label() : -1;
  if (proto.softmaxloss_conf().has_ignore_label())
    ignored = proto.softmaxloss_conf().ignore_label();
  const int64_t classes = std::ssize(names_);
  const int64_t rows = loss.state().input(0).shape[0];
  const int64_t area = std::ssize(labels) / rows;
  confusion_.resize(classes, std::vector<int64_t>(classes));
  for (int64_t row = 0; row < rows; ++row) {
    Mistake mistake;
    std::map<std::pair<int64_t, int64_t>, int64_t> wrong;
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      const float* const own = &scores[row * classes * area + pixel];
      int64_t best = 0;
      for (int64_t c = 1; c < classes; ++c) best = own[c * area] >= own[best * area] ? c : best;
      auto label = static_cast<int64_t>(labels[row * area + pixel]);
      if (label == ignored) label = -1;
      mistake.mask.push_back(static_cast<int16_t>(label));
      mistake.predicted_mask.push_back(static_cast<int16_t>(best));
      if (label < 0) continue;
      ++confusion_[label][best];
      if (label == best) continue;
      ++wrong[{label, best}];
      mistake.probability += 1 / static_cast<double>(area);
    }
    if (!wrong.empty()) {
      std::tie(mistake.label, mistake.taken_for) =
          std::ranges::max_element(wrong, {}, [](const auto& entry) {
            return entry.second;
          })->first;
    }
    const double share = mistake.probability;
    Consider(loss, row, share, std::move(mistake));
  }
}

void Scorer::Consider(const Layer& loss, int64_t row, double gap, Mistake mistake) {
  if (std::isnan(gap) || (mistakes_.size() == kMostMistakes && gap <= mistakes_.rbegin()->first))
    return;
  const auto& input = dynamic_cast<const InputLayer&>(*loss.srclayers()[1]);
  const data::Dataset& dataset = *input.dataset();
  const int64_t index = loss.state().context->position.first_sample + row;
  mistake.source = dataset.Locate(index);
  mistake.sample = data::ReadFloats(dataset, index);
  // A net may take flattened images, and a file may hold them so.
  const Shape& seen = input.shape().Sample();
  const Shape& stored = dataset.info().shape;
  mistake.shape =
      seen.rank() > stored.rank() && seen.elements() == stored.elements() ? seen : stored;
  mistakes_.emplace(gap, std::move(mistake));
  if (mistakes_.size() > kMostMistakes) mistakes_.erase(std::prev(mistakes_.end()));
}

/// Welford's update keeps the labels' spread exact where their mean is large.
void Scorer::AddErrors(std::span<const float> predicted, std::span<const float> labels) {
  errors_.resize(names_.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    if (i % errors_.size() == 0) ++rows_;
    Errors& errors = errors_[i % errors_.size()];
    const double miss = static_cast<double>(predicted[i]) - labels[i];
    errors.absolute += std::fabs(miss);
    errors.squared += miss * miss;
    const double distance = labels[i] - errors.mean;
    errors.mean += distance / rows_;
    errors.spread += distance * (labels[i] - errors.mean);
  }
}

void Scorer::Unscale(const Layer& loss, std::span<float> predicted, std::span<float> labels) {
  const data::Dataset& dataset = *dynamic_cast<const InputLayer&>(*loss.srclayers()[1]).dataset();
  Errors& naive = naive_ ? *naive_ : naive_.emplace();
  for (size_t first = 0; first < labels.size(); first += names_.size()) {
    const int64_t row =
        loss.state().context->position.first_sample + static_cast<int64_t>(first / names_.size());
    const data::WindowScale window = dataset.ScaleOf(row).value_or(data::WindowScale());
    for (size_t i = first; i < first + names_.size(); ++i) {
      const double miss = window.last - window.Unscaled(labels[i]);
      naive.absolute += std::fabs(miss);
      naive.squared += miss * miss;
      predicted[i] = static_cast<float>(window.Unscaled(predicted[i]));
      labels[i] = static_cast<float>(window.Unscaled(labels[i]));
    }
  }
}

void Scorer::ApplyThreshold(Report& report) const {
  const auto accuracy = std::ranges::find(report.metrics, "accuracy", &Metric::name);
  if (!has_threshold_ || accuracy == report.metrics.end()) return;
  const int64_t right = confusion_[0][0] + confusion_[1][1];
  accuracy->value = Share(right, right + confusion_[0][1] + confusion_[1][0]);
}

/// With two classes the metrics are the second's. Otherwise they are means over the classes.
void Scorer::AddRankings(Report& report) const {
  const bool two = confusion_.size() == 2;
  std::array<std::vector<double>, 3> values;
  for (size_t i = 0; i < report.classes.size(); ++i) {
    ClassResult& own = report.classes[i];
    const bool judged = two ? i == 1 : own.samples > 0;
    if (judged) values[2].push_back(own.f1());
    if (own.samples == 0 ||
        (marks_.empty() ? !class_scores_.complete() : marked_ > kMostRankedScores))
      continue;
    const Ranking ranking = marks_.empty() ? class_scores_.RankingOf(static_cast<int64_t>(i))
                                           : Ranking(marks_[i].samples);
    if (!ranking.has_both()) continue;
    own.auc = ranking.Auc();
    own.average_precision = ranking.AveragePrecision();
    if (!judged) continue;
    values[0].push_back(*own.auc);
    values[1].push_back(*own.average_precision);
    if (two) report.roc = ranking.RocCurve();
  }
  const auto add = [&](const char* name, double value) {
    if (!report.Find(name)) report.metrics.push_back({name, value});
  };
  for (size_t i = 0; const char* name : {"auc", "average_precision", "f1"}) {
    const std::vector<double>& own = values[i++];
    if (!own.empty())
      add(name, std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(own.size()));
  }
  if (class_scores_.size() == 0) return;
  add("log_loss", class_scores_.log_loss());
  if (class_scores_.complete()) report.calibration = class_scores_.CalibrationCurve();
}

void Scorer::AddTargets(Report& report) const {
  Errors all;
  for (size_t i = 0; i < errors_.size(); ++i) {
    const Errors& errors = errors_[i];
    report.targets.push_back({names_[i], errors.absolute / rows_, std::sqrt(errors.squared / rows_),
                              errors.spread > 0 ? 1 - errors.squared / errors.spread : NAN});
    all.absolute += errors.absolute;
    all.squared += errors.squared;
  }
  if (!naive_) return;
  const double count = rows_ * static_cast<double>(errors_.size());
  report.metrics.insert(report.metrics.end(), {{"mae", all.absolute / count},
                                               {"rmse", std::sqrt(all.squared / count)},
                                               {"naive_mae", naive_->absolute / count},
                                               {"naive_rmse", std::sqrt(naive_->squared / count)}});
}

void Scorer::AddTo(Report& report) const {
  std::vector<double> overlaps;
  std::vector<int64_t> guesses(confusion_.size());
  for (const std::vector<int64_t>& row : confusion_)
    std::ranges::transform(row, guesses, guesses.begin(), std::plus());
  for (size_t i = 0; i < confusion_.size(); ++i) {
    const std::vector<int64_t>& row = confusion_[i];
    const int64_t samples = std::accumulate(row.begin(), row.end(), int64_t{0});
    report.classes.push_back(
        {names_[i], samples, Share(row[i], guesses[i]), Share(row[i], samples), row});
    if (!pixels_) continue;
    const int64_t either = samples + guesses[i] - row[i];
    report.classes.back().iou = either > 0 ? Share(row[i], either) : NAN;
    if (either > 0) overlaps.push_back(Share(row[i], either));
  }
  if (!overlaps.empty()) {
    report.metrics.push_back({"mean_iou", std::accumulate(overlaps.begin(), overlaps.end(), 0.0) /
                                              static_cast<double>(overlaps.size())});
  }
  for (size_t i = 0; i < marks_.size(); ++i) {
    const auto& [labelled, predicted, both, samples] = marks_[i];
    report.classes.push_back({names_[i], labelled, Share(both, predicted), Share(both, labelled)});
  }
  for (const auto& entry : mistakes_) report.mistakes.push_back(entry.second);
  ApplyThreshold(report);
  if (!pixels_) AddRankings(report);
  AddTargets(report);
}

}  // namespace singa
