// The functions of Model that only a model of a table has.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/random.h"
#include "data/table/forecast.h"
#include "data/table/time_grid.h"
#include "predict/model_state.h"
#include "predict/table/picture_rows.h"

namespace singa {
namespace {

/// Some labelled samples, of which it shuffles a column at a time.
class PermutationTest {
 public:
  using Predict = std::function<std::vector<float>(std::span<const FieldValues* const>)>;

  PermutationTest(const data::Dataset& dataset, const Ports& ports, int64_t most, Predict predict)
      : dataset_(dataset),
        output_(ports.outputs.front()),
        predict_(std::move(predict)),
        values_(ports.inputs.size()) {
    const int64_t size = dataset.info().size;
    const RandomPermutation order(RandomKey(0, "importance"), 0, size);
    for (int64_t i = 0; i < std::min(size, most); ++i) rows_.push_back(order(i));
    for (size_t port = 0; port < values_.size(); ++port) {
      for (const int64_t row : rows_)
        AppendRow(ports.inputs[port], {{std::shared_ptr<void>(), &dataset}}, row, values_[port]);
      if (ports.inputs[port].field != nullptr &&
          ports.inputs[port].field->spec().name == data::kColumnsField)
        columns_ = port;
    }
    plain_ = Measure();
  }

  /// A few samples are shuffled several times, so that chance counts for less.
  double IncreaseWithout(std::span<const int64_t> places, int64_t most) {
    constexpr int64_t kMostRounds = 5;
    const int64_t rows = std::ssize(rows_);
    const int64_t rounds = std::clamp<int64_t>(most / rows, 1, kMostRounds);
    std::vector<float>& samples = values_[columns_].reals;
    const int64_t width = std::ssize(samples) / rows;
    std::vector<float> own;
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t place : places) own.push_back(samples[row * width + place]);
    }
    const auto arrange = [&](const auto& source_of) {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t first = source_of(row) * std::ssize(places);
        for (size_t i = 0; i < places.size(); ++i)
          samples[row * width + places[i]] = own[first + i];
      }
    };
    double increase = 0;
    for (int64_t round = 1; round <= rounds; ++round) {
      arrange(RandomPermutation(RandomKey(0, "importance"), round, rows));
      increase += (Measure() - plain_) / static_cast<double>(rounds);
    }
    arrange(std::identity());
    return increase;
  }

 private:
  /// Returns the log loss, or the RMSE.
  double Measure() const {
    constexpr double kLeastProbability = 1e-12;
    std::vector<const FieldValues*> columns;
    columns.reserve(values_.size());
    for (const FieldValues& each : values_) columns.push_back(&each);
    const std::vector<float> results = predict_(columns);
    const size_t width = results.size() / rows_.size();
    std::vector<float> labels(dataset_.info().labels.shape.elements());
    Require(output_.classifies() || labels.size() == width, "the model's output is not its target");
    double sum = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const std::span<const float> own = std::span(results).subspan(i * width, width);
      dataset_.ReadLabels(rows_[i], labels);
      if (output_.classifies()) {
        sum -=
            std::log(std::max<double>(own[static_cast<size_t>(labels.front())], kLeastProbability));
        continue;
      }
      ToUsersUnits(output_.labeller, std::ssize(labels), labels);
      const double scale = dataset_.ScaleOf(rows_[i]).value_or(data::WindowScale()).scale;
      for (size_t k = 0; k < width; ++k) {
        const double miss = (own[k] - labels[k]) * scale;
        sum += (output_.has_marks ? -std::log(std::max(1 - std::fabs(miss), kLeastProbability))
                                  : miss * miss) /
               static_cast<double>(width);
      }
    }
    sum /= static_cast<double>(rows_.size());
    return output_.classifies() || output_.has_marks ? sum : std::sqrt(sum);
  }

  const data::Dataset& dataset_;
  const OutputPort& output_;
  Predict predict_;
  std::vector<int64_t> rows_;
  std::vector<FieldValues> values_;  // For each input port.
  size_t columns_ = 0;               // The port that has the columns.
  double plain_ = 0;
};

}  // namespace

void Model::State::PredictTables(std::span<const io::Path> files, std::span<const std::string> keep,
                                 const std::function<void(const Prediction&)>& on_result) const {
  Require(!first_input().table_conf().has_forecast(),
          "{}: it predicts from whole series; use ForecastFile", source());
  const OnPortValues answer = Answering(on_result);
  std::vector<std::string> failures;
  for (const io::Path& file : files) {
    try {
      if (encodes_text()) {
        text_reader().ReadFile(file, keep, answer);
      } else if (data::ReadsImageFiles(first_input())) {
        ReadPictureRows(file, keep, first_input(), ports(), row_reader(), reading(), answer);
      } else {
        Require(row_reader().width() == plain_input().shape.elements(),
                "{}: its samples do not fit the model, which takes {}", file.string(),
                plain_input().shape);
        row_reader().ReadFile(file, keep,
                              [&](const FieldValues& samples, std::span<Prediction> batch) {
                                const FieldValues* const values = &samples;
                                answer({&values, 1}, batch);
                              });
      }
    } catch (const BadRowsError& error) {
      failures.emplace_back(error.what());
    }
  }
  Require(failures.empty(), "{}", fmt::join(failures, "\n"));
}

bool Model::forecasts() const { return state_->first_input().table_conf().has_forecast(); }

Forecasts Model::ForecastFile(const std::filesystem::path& history) const {
  Require(forecasts(), "{}: it was not trained to forecast", state_->source());
  LayerProto input = state_->first_input();
  Redirect(input, history, {}, state_->encoding());
  const data::LastWindows last = data::ReadLastWindows(input);
  if (const NoticeCallback say = state_->reading().on_notice)
    std::ranges::for_each(last.windows->info().notices, say);
  const TableProto& conf = input.table_conf();
  const ForecastProto& forecast = conf.forecast();
  Require(output_size() == forecast.horizon(), "{}: a forecast needs the model's main output",
          state_->source());
  std::vector<float> samples;
  for (int64_t i = 0; i < last.windows->info().size; ++i)
    std::ranges::copy(data::ReadFloats(*last.windows, i), std::back_inserter(samples));
  const std::vector<float> values = Predict(samples);
  Forecasts result{
      {forecast.series().begin(), forecast.series().end()}, conf.time(), conf.target(0)};
  for (int64_t i = 0; i < std::ssize(last.ends); ++i) {
    const data::WindowScale window = last.windows->ScaleOf(i).value_or(data::WindowScale());
    for (int64_t step = 1; step <= forecast.horizon(); ++step) {
      result.rows.push_back({last.ends[i].key,
                             data::FormatSeriesTime(last.ends[i].times[step - 1], forecast), step,
                             window.Unscaled(values[result.rows.size()])});
    }
  }
  return result;
}

std::vector<float> Model::PredictRows(std::span<const TableRow> rows) const {
  if (state_->encodes_text())
    return state_->Collect(
        [&](const auto& on_batch) { state_->text_reader().ReadRows(rows, on_batch); });
  Require(data::IsTable(state_->input().ToProto()), "the model was not trained on a table");
  Require(!forecasts(), "{}: it predicts from whole series; use ForecastFile", state_->source());
  return Predict(state_->row_reader().Encode(rows));
}

std::vector<std::string> Model::table_columns() const {
  std::vector<std::string> names;
  if (state_->InputLayerNames().size() != 1) return names;
  for (const data::ColumnPlaces& column : data::PlacesOfColumns(state_->first_input().table_conf()))
    names.push_back(column.name);
  return names;
}

std::vector<ColumnImportance> Model::MeasureImportance(const std::filesystem::path& data) const {
  constexpr int64_t kMostRows = 2000;
  constexpr int64_t kMostBesideAnEncoder = 200;
  if (const std::optional<Model> validated = data.empty() ? state_->ValidatedModel() : std::nullopt)
    return validated->MeasureImportance();
  const std::vector<data::ColumnPlaces> columns =
      data::PlacesOfColumns(state_->first_input().table_conf());
  Require(!columns.empty() && outputs().size() == 1,
          "{}: importance is for a model that reads the columns of a table", state_->source());
  state_->InputLayerName();  // It throws for several.
  const std::shared_ptr<const data::Dataset> dataset = state_->TestData(data);
  const int64_t most = inputs().size() > 1 ? kMostBesideAnEncoder : kMostRows;
  PermutationTest test(
      *dataset, state_->ports(), most, [&](std::span<const FieldValues* const> values) {
        return state_->Join(state_->Predict(state_->ports().CountRows(values), values));
      });
  std::vector<ColumnImportance> importances;
  importances.reserve(columns.size());
  for (const auto& [name, places] : columns)
    importances.push_back({name, test.IncreaseWithout(places, most)});
  std::ranges::sort(importances, {}, [](const ColumnImportance& each) {
    return std::pair(std::isnan(each.increase) ? 0 : -each.increase, std::string_view(each.column));
  });
  return importances;
}

}  // namespace singa
