#include "onnx/export_table.h"

#include <algorithm>
#include <chrono>
#include <numbers>
#include <set>

#include "data/table/row_encoder.h"
#include "data/table/series.h"
#include "io/table/cell_text.h"
#include "io/table/dates.h"
#include "onnx/file.h"

namespace singa::onnx {
namespace {

/// The code of a missing category. That of an unknown one is RowEncoder::kUnseen.
constexpr float kMissingCode = -2;

int64_t WidthOfInput(const ColumnProto& form) {
  return form.has_word_buckets() ? form.word_buckets() : (form.has_part() ? 4 : 1);
}

/// Returns the name in lower case, in upper case, as a sentence and as a title. Only ASCII letters
/// are raised.
Names CasesOf(const std::string& name) {
  Names cases(4, io::Normalized(name));
  const std::string& lower = cases[0];
  for (size_t i = 0; i < lower.size(); ++i) {
    if (lower[i] < 'a' || lower[i] > 'z') continue;
    const auto upper = static_cast<char>(lower[i] - 'a' + 'A');
    cases[1][i] = upper;
    if (i == 0) cases[2][i] = upper;
    if (i == 0 || lower[i - 1] == ' ' || lower[i - 1] == '-') cases[3][i] = upper;
  }
  return cases;
}

class ColumnWriter {
 public:
  ColumnWriter(NetExporter& out, const TableProto& conf, int64_t rows)
      : out_(out), encoder_(conf), rows_(rows) {}

  TableNames Write() {
    if (encoder_.conf().has_forecast()) WriteWindow(encoder_.conf().forecast());
    for (const data::RowEncoder::Source& source : encoder_.sources()) {
      const ColumnProto& form = source.form();
      const std::string x = AddInput(source.name, WidthOfInput(form),
                                     form.category().empty() ? kDoubleType : kStringType);
      for (size_t i = source.first; const ColumnProto* feature : source.features)
        WriteFeature(*feature, i++, x);
    }
    Names parts;
    for (const auto& entry : parts_) parts.push_back(entry.second);
    names_.rows = out_.Add("Concat", parts, {{"axis", int64_t{1}}});
    return names_;
  }

 private:
  std::string AddInput(const std::string& name, int64_t width, int64_t type = kDoubleType) {
    out_.graph().inputs.push_back(
        {names_.columns.emplace_back(out_.Claim(name)), {rows_, width}, type});
    return names_.columns.back();
  }
  std::string With(const char* type, const std::string& x, double number) {
    return out_.Add(type, {x, out_.Real(static_cast<float>(number))});
  }
  std::string Clip(const std::string& x, double low, double high) {
    return With("Min", With("Max", x, low), high);
  }
  /// Returns x - mean in float32, for `x` in float64. The mean has too many digits for one
  /// constant.
  std::string Centred(std::string x, double mean) {
    const auto rough = static_cast<float>(mean);
    for (const float part : {rough, static_cast<float>(mean - rough)})
      x = out_.Add("Sub", {x, out_.Cast(out_.Real(part), kDoubleType)});
    return out_.Cast(x, kFloatType);
  }
  std::string Quotient(const std::string& x, double divisor) {
    return out_.Add("Floor", {With("Div", x, divisor)});
  }

  /// ONNX has no portable way to fold case, so the graph lists the usual spellings of each category
  /// and of a missing value, with the codes that singa gives them.
  std::string LookUp(const ColumnProto& feature, size_t number, const std::string& x) {
    std::set<std::string> spellings = {"", "NA", "NaN", "N/A", "#N/A", "null", "?"};
    spellings.insert(encoder_.conf().missing().begin(), encoder_.conf().missing().end());
    spellings.insert(feature.category().begin(), feature.category().end());
    for (const std::string& name : Names(spellings.begin(), spellings.end())) {
      for (std::string& other : CasesOf(name)) spellings.insert(std::move(other));
    }
    Names names;
    Floats codes;
    for (const std::string& name : spellings) {
      const float code = encoder_.CodeOf(number, name);
      if (code == data::RowEncoder::kUnseen) continue;
      names.push_back(name);
      codes.push_back(std::isnan(code) ? kMissingCode : code);
    }
    return out_.Add(kLabelEncoder, {x},
                    {{"keys_strings", names},
                     {"values_floats", codes},
                     {"default_float", data::RowEncoder::kUnseen}});
  }

  void WriteFeature(const ColumnProto& feature, size_t number, std::string x) {
    const data::RowLayout::Slots& slots = encoder_.layout().features[number];
    if (feature.has_word_buckets()) return (void)(parts_[slots.first] = out_.Cast(x, kFloatType));
    if (feature.has_part()) x = PartOf(out_.Cast(x, kFloatType), feature);
    if (data::IsNumber(feature)) {
      const bool centred = feature.has_part() && feature.part() == ColumnProto::kTrend;
      return WriteNumber(feature, slots,
                         centred ? x : Centred(out_.Cast(x, kDoubleType), feature.mean()));
    }
    if (!feature.category().empty()) x = LookUp(feature, number, x);
    parts_[slots.first] =
        slots.first >= encoder_.layout().ids_at()
            ? With("Add", x, static_cast<double>(slots.first_id) - kMissingCode)
            : out_.Cast(out_.Add("Equal", {x, out_.Positions({slots.width})}), kFloatType);
  }

  /// `x` is the distance from the mean.
  void WriteNumber(const ColumnProto& feature, const data::RowLayout::Slots& slots,
                   const std::string& x) {
    const std::string missing = out_.Add("IsNaN", {x});
    const std::string code =
        Clip(out_.Add("Where", {missing, out_.Real(0), With("Div", x, feature.std())}), -1e9, 1e9);
    parts_[slots.first] = code;
    if (slots.flag >= 0) parts_[slots.flag] = out_.Cast(missing, kFloatType);
    if (!encoder_.conf().embedded()) return;
    const std::string near = Clip(code, -4, 4);
    const std::string excess =
        out_.Add("Log", {With("Add", out_.Add("Abs", {out_.Add("Sub", {code, near})}), 1)});
    parts_[slots.first] =
        out_.Add("Add", {near, out_.Add("Mul", {out_.Add("Sign", {code}), excess})});
    if (slots.position < 0) return;
    const Floats starts(feature.knot().begin(), feature.knot().end() - 1);
    Floats lengths(feature.knot().begin() + 1, feature.knot().end());
    std::ranges::transform(lengths, starts, lengths.begin(), std::minus());
    const auto list = [&](const Floats& values) {
      return out_.Hold(Constant::Of({std::ssize(values)}, values));
    };
    const std::string shares =
        Clip(out_.Add("Div", {out_.Add("Sub", {code, list(starts)}), list(lengths)}), 0, 1);
    parts_[slots.position] = out_.Add("ReduceSum", {shares, out_.List({1})});
  }

  /// `date` has the year, the month, the day and the hour. A trend counts from its mean.
  std::string PartOf(const std::string& date, const ColumnProto& feature) {
    const ColumnProto::DatePart part = feature.part();
    const auto field = [&](int64_t i) {
      return out_.Add("Slice", {date, out_.List({i}), out_.List({i + 1}), out_.List({1})});
    };
    if (part == ColumnProto::kTimeOfDay || part == ColumnProto::kDayOfMonth)
      return field(part == ColumnProto::kTimeOfDay ? 3 : 2);
    const std::string month = field(1);
    if (part != ColumnProto::kTrend && part != ColumnProto::kWeekday) {
      std::string months = out_.Add("Add", {month, With("Div", With("Sub", field(2), 1), 31)});
      if (part == ColumnProto::kMonth) return months;
      return out_.Add(part == ColumnProto::kYearSine ? "Sin" : "Cos",
                      {With("Mul", With("Sub", months, 1), std::numbers::pi / 6)});
    }
    // In years that start in March, a leap day is the last.
    const std::string early = Quotient(With("Sub", month, 3), 12);
    const std::string year = out_.Add("Add", {field(0), early});
    const std::string from_march = With("Sub", out_.Add("Sub", {month, With("Mul", early, 12)}), 3);
    const std::string days =
        With("Sub",
             out_.Add("Sum", {With("Mul", year, 365), Quotient(year, 4),
                              out_.Add("Neg", {Quotient(year, 100)}), Quotient(year, 400),
                              Quotient(With("Add", With("Mul", from_march, 153), 2), 5), field(2)}),
             719469);
    if (part == ColumnProto::kTrend) {
      const double day = std::floor(feature.mean() / 86400);
      return out_.Add("Add",
                      {With("Mul", With("Sub", days, day), 86400),
                       With("Sub", With("Mul", field(3), 3600), feature.mean() - day * 86400)});
    }
    return out_.Add("Sub",
                    {With("Add", days, 3), With("Mul", Quotient(With("Add", days, 3), 7), 7)});
  }

  void WriteWindow(const ForecastProto& conf) {
    const auto mean = [&](const std::string& x) {
      return out_.Add("ReduceMean", {x}, {{"axes", Ints{1}}});
    };
    const std::string past =
        out_.Cast(AddInput(encoder_.conf().target(0), conf.lags()), kFloatType);
    const std::string& level = names_.level = mean(past);
    const std::string centred = out_.Add("Sub", {past, level});
    const std::string& scale = names_.scale =
        out_.Add("Sqrt", {With("Add", mean(out_.Add("Mul", {centred, centred})),
                               conf.least_scale() * conf.least_scale())});
    parts_[0] = out_.Add("Div", {centred, scale});
    parts_[conf.lags()] =
        With("Div",
             With("Sub", Clip(level, conf.level().low(), conf.level().high()), conf.level().mean()),
             conf.level().std());
    parts_[conf.lags() + 1] =
        out_.Add("Div", {out_.Real(static_cast<float>(conf.least_scale())), scale});
  }

  NetExporter& out_;
  const data::RowEncoder encoder_;
  const int64_t rows_;
  TableNames names_;
  std::map<int64_t, std::string> parts_;  // By their places in a row.
};

/// Rewrites random cells as those of the column, and returns the number or the time that they are.
/// The third row's is missing.
double MakeUpCells(const ColumnProto& form, int64_t row, std::span<float> cells) {
  const double value = row == 2 ? NAN : form.mean() + 3 * cells[0] * form.std();
  if (!form.has_part() || row == 2)
    return std::ranges::fill(cells, static_cast<float>(value)), cells[0];
  const double time = form.part() == ColumnProto::kTrend ? value : 1e9 * (1.5 + cells[0]);
  const std::chrono::year_month_day date(io::DayOf(time));
  const int hour = static_cast<int>((time - io::TimeOf(date)) / 3600);
  std::ranges::copy(
      std::array<int64_t, 4>{int{date.year()}, unsigned{date.month()}, unsigned{date.day()}, hour},
      cells.begin());
  return io::TimeOf(date) + 3600 * hour;
}

}  // namespace

TableNames WriteColumns(NetExporter& out, const TableProto& conf, int64_t rows) {
  return ColumnWriter(out, conf, rows).Write();
}

MadeUpRows MakeUpRows(const TableProto& conf, const Names& columns, int64_t rows) {
  const data::RowEncoder encoder(conf);
  const int64_t width = encoder.layout().width();
  MadeUpRows made{.samples = Floats(rows * width)};
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<float> sample = std::span(made.samples).subspan(row * width, width);
    auto column = columns.begin();
    const auto next_cells = [&](int64_t count) {
      if (row == 0) made.numbers[*column] = RandomInput({*column, {rows, count}});
      return std::span(made.numbers.at(*column++).reals).subspan(row * count, count);
    };
    if (const ForecastProto& forecast = conf.forecast(); conf.has_forecast()) {
      data::Series series;
      for (float& cell : next_cells(forecast.lags()))
        series.values.push_back(MakeUpCells(forecast.level(), 0, {&cell, 1}));
      series.WriteWindow(forecast.lags(), forecast, sample);
      made.windows.push_back(series.ScaleBefore(forecast.lags(), forecast));
    }
    for (const data::RowEncoder::Source& source : encoder.sources()) {
      const ColumnProto& form = source.form();
      const std::span<float> cells = next_cells(WidthOfInput(form));
      if (form.has_word_buckets()) {
        std::ranges::copy(cells, &sample[encoder.layout().features[source.first].first]);
      } else if (source.has_names()) {
        const std::string name = row == 2
                                     ? ""
                                     : form.category(static_cast<int>(std::fabs(cells[0]) * 1e6F) %
                                                     form.category_size());
        encoder.Write(source.first,
                      encoder.CodeOf(source.first, made.strings[column[-1]].emplace_back(name)),
                      sample);
      } else {
        const double value = MakeUpCells(form, row, cells);
        for (size_t i = source.first; i < source.first + source.features.size(); ++i)
          encoder.Write(i, encoder.CodeOf(i, value), sample);
      }
    }
  }
  return made;
}

}  // namespace singa::onnx
