#include "data/table/row_encoder.h"

#include <algorithm>

#include "core/check.h"
#include "core/system/parallel.h"
#include "data/table/features.h"
#include "data/text/words.h"

namespace singa::data {
namespace {

/// Beyond so many deviations, an embedded number grows only with its logarithm.
constexpr float kLinearDeviations = 4;

float Damped(float deviations) {
  const float beyond = std::fabs(deviations) - kLinearDeviations;
  return beyond > 0 ? std::copysign(kLinearDeviations + std::log1p(beyond), deviations)
                    : deviations;
}

/// Returns i for knot i, a fraction between two knots, and the nearest end outside them.
float PositionAmong(const google::protobuf::RepeatedField<float>& knots, float value) {
  const auto above = std::upper_bound(knots.begin(), knots.end(), value);
  if (above == knots.begin()) return 0;
  const auto below = static_cast<float>(above - knots.begin() - 1);
  return above == knots.end() ? below : below + (value - above[-1]) / (*above - above[-1]);
}

}  // namespace

RowEncoder::RowEncoder(TableProto conf) : conf_(std::move(conf)), layout_(conf_), missing_(conf_) {
  for (const ColumnProto& feature : conf_.feature()) {
    if (sources_.empty() || sources_.back().name != feature.name() || !feature.has_part() ||
        !sources_.back().form().has_part())
      sources_.push_back({feature.name(), {}, categories_.size()});
    sources_.back().features.push_back(&feature);
    categories_.push_back(
        feature.category().empty() ? nullptr : std::make_unique<NameIndex>(feature.category()));
  }
}

float RowEncoder::CodeOf(size_t feature, double value) const {
  constexpr double kFurthest = 1e9;
  const ColumnProto& own = conf_.feature(static_cast<int>(feature));
  if (own.has_part()) value = PartOfTime(value, own.part());
  if (own.part() == ColumnProto::kWeekday || std::isnan(value)) return static_cast<float>(value);
  return static_cast<float>(std::clamp((value - own.mean()) / own.std(), -kFurthest, kFurthest));
}

float RowEncoder::CodeOf(size_t feature, std::string_view name) const {
  const NameIndex& categories = *categories_[feature];
  const auto is_listed = [&] {
    return name == "NA" || name == "na" ? categories.Has("NA") || categories.Has("na")
                                        : categories.Has(name);
  };
  if (name.empty() || (missing_.InNames(name) && !is_listed())) return NAN;
  const std::optional<int> number = categories.Find(name);
  return number ? static_cast<float>(*number) : kUnseen;
}

void RowEncoder::Write(size_t feature, float code, std::span<float> sample) const {
  const ColumnProto& own = conf_.feature(static_cast<int>(feature));
  const RowLayout::Slots& slots = layout_.features[feature];
  const bool missing = std::isnan(code);
  if (IsNumber(own)) {
    if (missing) code = 0;
    sample[slots.first] = conf_.embedded() ? Damped(code) : code;
    if (slots.position >= 0) sample[slots.position] = PositionAmong(own.knot(), code);
    if (slots.flag >= 0 && missing) sample[slots.flag] = 1;
  } else if (slots.first >= layout_.ids_at()) {
    sample[slots.first] =
        static_cast<float>(slots.first_id) + (missing ? 0 : code + RowLayout::kSpecialIds);
  } else if (code >= 0) {
    sample[slots.first + static_cast<size_t>(code)] = 1;
  }
}

void RowEncoder::WriteWords(size_t feature, std::string_view text, std::span<float> sample) const {
  const RowLayout::Slots& slots = layout_.features[feature];
  if (!missing_.InNames(text)) CountInBuckets(text, sample.subspan(slots.first, slots.width));
}

void DriftMonitor::SeeValue(size_t source, double value) {
  const ColumnProto& form = encoder_.sources()[source].form();
  if (std::isnan(value)) {
    ++drifts_[source].missing;
    return;
  }
  if (form.has_part() || (form.has_low() && value >= form.low() && value <= form.high())) return;
  const double deviations = std::fabs(value - form.mean()) / form.std();
  if (deviations <= kLinearDeviations) return;
  Drift& drift = drifts_[source];
  ++drift.far;
  if (deviations <= drift.furthest) return;
  drift.furthest = deviations;
  drift.example = fmt::format("{:.6g}", value);
}

void DriftMonitor::SeeValues(size_t source, std::span<const double> values,
                             const std::set<size_t>& unseen) {
  const ColumnProto& form = encoder_.sources()[source].form();
  const double low = form.has_low() ? form.low() : INFINITY;
  const double high = form.high();
  for (size_t row = 0; row < values.size(); ++row) {
    const bool within = values[row] >= low && values[row] <= high;
    if (!within && !unseen.contains(row)) SeeValue(source, values[row]);
  }
}

void DriftMonitor::SeeName(size_t source, std::string_view name, float code) {
  if (std::isnan(code)) ++drifts_[source].missing;
  if (code == RowEncoder::kUnseen && drifts_[source].unseen++ == 0) drifts_[source].example = name;
}

int64_t DriftMonitor::missing(size_t source) const {
  return drifts_.contains(source) ? drifts_.at(source).missing : 0;
}

std::vector<std::string> DriftMonitor::Notices(const std::string& file) const {
  constexpr double kRangesAway = 10;
  const auto in_rows = [](int64_t count) {
    return fmt::format("in {} row{}", count, count == 1 ? "" : "s");
  };
  std::vector<std::string> notices;
  for (const auto& [source, drift] : drifts_) {
    const ColumnProto& form = encoder_.sources()[source].form();
    const double range = form.has_low() ? (form.high() - form.low()) / form.std() : kRangesAway;
    if (drift.far > 0 &&
        (2 * drift.far > rows_ - drift.missing || drift.furthest > kRangesAway * range)) {
      notices.push_back(fmt::format(
          "{}: \"{}\" has numbers far from training's {:.4g} +- {:.4g}, such as {}; is it in "
          "another unit?",
          file, form.name(), form.mean(), form.std(), drift.example));
    }
    if (drift.missing > 0 && form.has_may_be_missing() && !form.may_be_missing()) {
      notices.push_back(fmt::format("{}: {}, \"{}\" is missing, as it never was in training", file,
                                    in_rows(drift.missing), form.name()));
    }
    if (drift.unseen > 0 && !form.has_rare()) {
      notices.push_back(fmt::format(
          "{}: {}, \"{}\" has a category that training has not seen, such as \"{:.40}\"", file,
          in_rows(drift.unseen), form.name(), drift.example));
    }
  }
  return notices;
}

EncodedRows::EncodedRows(std::shared_ptr<const RowEncoder> encoder,
                         std::span<Column* const> columns, size_t rows, DriftMonitor& monitor,
                         int threads)
    : encoder_(std::move(encoder)), codes_(encoder_->conf().feature_size()) {
  const std::set<size_t> unseen = monitor.TakePassedOver();
  monitor.CountRows(static_cast<int64_t>(rows - unseen.size()));
  for (size_t i = 0; i < columns.size(); ++i) {
    const RowEncoder::Source& source = encoder_->sources()[i];
    Column& column = *columns[i];
    Require(column.values.size() == rows && column.has_names() == source.has_names(),
            "the column \"{}\" is listed twice under table_conf.feature, or as another kind",
            source.name);
    if (source.form().has_word_buckets()) {
      AddWords(source.first, column);
    } else if (source.has_names()) {
      std::vector<float> by_name(column.names.size());
      for (size_t k = 0; k < by_name.size(); ++k)
        by_name[k] = encoder_->CodeOf(source.first, column.names[k]);
      std::vector<float>& codes = codes_[source.first];
      codes.reserve(rows);
      for (const double value : column.values) {
        codes.push_back(std::isnan(value) ? NAN : by_name[static_cast<size_t>(value)]);
        if (!(codes.back() >= 0) && !unseen.contains(codes.size() - 1))
          monitor.SeeName(i, column.NameAt(codes.size() - 1), codes.back());
      }
    } else {
      monitor.SeeValues(i, column.values, unseen);
    }
  }
  ParallelFor(std::ssize(columns), threads, [&](int64_t i) {
    const RowEncoder::Source& source = encoder_->sources()[i];
    const std::vector<double> values = std::exchange(columns[i]->values, {});
    for (size_t k = 0; !source.has_names() && k < source.features.size(); ++k) {
      std::vector<float>& codes = codes_[source.first + k];
      codes.reserve(rows);
      for (const double value : values) codes.push_back(encoder_->CodeOf(source.first + k, value));
    }
  });
}

void EncodedRows::AddWords(size_t feature, const Column& column) {
  Words& words = words_[feature];
  const RowLayout::Slots& slots = encoder_->layout().features[feature];
  std::vector<float> sample(slots.first + slots.width);
  for (size_t text = 0; text < column.names.size(); ++text) {
    encoder_->WriteWords(feature, column.names[text], sample);
    for (auto place = static_cast<uint32_t>(slots.first); place < sample.size(); ++place) {
      if (sample[place] != 0) words.counts.emplace_back(place, std::exchange(sample[place], 0));
    }
    words.starts.push_back(words.counts.size());
  }
  words.starts.push_back(words.counts.size());
  for (const double value : column.values)
    words.texts.push_back(static_cast<uint32_t>(
        std::isnan(value) ? static_cast<double>(column.names.size()) : value));
}

void EncodedRows::Read(size_t row, std::span<float> sample) const {
  std::ranges::fill(sample.subspan(encoder_->layout().window), 0.0F);
  for (size_t feature = 0; feature < codes_.size(); ++feature) {
    if (!codes_[feature].empty()) encoder_->Write(feature, codes_[feature][row], sample);
  }
  for (const auto& [feature, words] : words_) {
    const uint32_t text = words.texts[row];
    for (size_t at = words.starts[text]; at < words.starts[text + 1]; ++at)
      sample[words.counts[at].first] = words.counts[at].second;
  }
}

}  // namespace singa::data
