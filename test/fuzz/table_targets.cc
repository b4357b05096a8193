// Tables in each of their formats, their numbers and dates, and the series of forecasts.

#include <cmath>

#include "data/open_input.h"
#include "data/table/forecast.h"
#include "data/table/time_grid.h"
#include "fuzz/parts.h"
#include "io/formats/delimited_text.h"
#include "io/table/dates.h"
#include "io/table/numbers.h"
#include "io/table/table_reader.h"
#include "singa/tools/init.h"
#include "tables/workbooks.h"

namespace singa::test {
namespace {

Strings TableSeeds() {
  std::string classes = "A title\n\nsize,\"its \"\"kind\"\"\",y\n";
  std::string reals = "\xEF\xBB\xBFy;size;kind\r\n";
  for (int row = 0; row < 24; ++row) {
    classes += fmt::format("{}.5,\"k\n{}\",c{}\n", row, row % 3, row % 2);
    reals += fmt::format("{},25;{};k{}\r\n", row, row == 3 ? "NA" : "1,5", row % 2);
  }
  std::string typed = "day\tsize\tshare\ty\n\tkg\t%\t\n";
  std::string objects;
  for (int row = 1; row <= 24; ++row) {
    typed += fmt::format("{}/03/2024 1:{:02} PM\t{} kg\t({}.5%)\t$1,{:03}.00\n", row, row, row, row,
                         row);
    objects += fmt::format("{{\"a\": {{\"b\": {}.5}}, \"day\": \"{} Jan 2025\", \"y\": {}}}\n", row,
                           row, row % 2 == 0);
  }
  return {classes, reals, typed + "Total\t300 kg\t\t$24,300.00\n", objects,
          Workbook({{"data", R"(<row r="2"><c r="B2" t="s"><v>0</v></c><c t="s"><v>1</v></c></row>
              <row><c r="B3" s="1"><v>45000</v></c><c><v>1.5</v></c></row>
              <row><c r="B4" s="2"><v>0.5</v></c><c><v>2.5</v></c></row>)"}},
                   {"x", "y"})};
}

void ParseTable(const std::string& text) {
  ParseJob(InitJob({.data = Saved(text, "input.csv"), .targets = {"y"}}).text);
}

void ReadWholeTable(const fs::path& path) {
  const io::Table table = io::ReadTable(path, {.expected = {"y"}});
  Expect(table.columns.size() == table.names().size(), "each column has a name");
  for (const io::Cells& column : table.columns) {
    Expect(std::cmp_equal(std::ranges::distance(column), table.rows()),
           "each column has a cell in each row");
  }
  Expect(std::ranges::is_sorted(table.lines), "the rows are in the order of the file");
}

Strings WorkbookSeeds() {
  return {
      R"(<w><workbookPr date1904="1"/><sheet name="a" r:id="1"/>)"
      R"(<sheet name="b" r:id="2" state="hidden"/></w>)"
      "\f"
      R"(<r><Relationship Id="1" Target="1.xml"/><Relationship Id="2" Target="/xl/2.xml"/></r>)"
      "\f"
      R"(<sst><si><t>x</t></si><si><r><t>y</t></r><rPh><t>z</t></rPh></si></sst>)"
      "\f"
      R"(<s><numFmt numFmtId="164" formatCode="[$-407]dd\.mm&quot;h&quot;"/><cellXfs><xf/>)"
      R"(<xf numFmtId="164"/><xf numFmtId="10"/><xf numFmtId="21"/></cellXfs></s>)"
      "\f"
      R"(<d><row r="2"><c r="B2" t="s"><v>0</v></c><c t="s"><v>1</v></c></row>)"
      R"(<row><c r="B3" s="1"><v>45000.5</v></c><c s="2"><f>A1</f><v>1.5e-1</v></c></row>)"
      R"(<row><c r="B4" s="3"><v>0.5</v></c><c t="b"><v>1</v></c></row>)"
      R"(<row><c r="B5" t="inlineStr"><is><t>a,"b</t></is></c><c><f>SUM(C3:C4)</f></c></row></d>)"
      "\f<d/>"};
}

/// The input is the XML of a workbook's parts, as no mutation of an archive passes its checksums.
void ParseWorkbook(const std::string& input) {
  const Strings names = {
      "workbook.xml", "_rels/workbook.xml.rels", "sharedStrings.xml", "styles.xml", "1.xml",
      "2.xml"};
  const Strings parts = PartsOf(input, names.size());
  Members members;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!parts[i].empty()) members.emplace_back("xl/" + names[i], parts[i]);
  }
  ReadWholeTable(Saved(Zip(members), "input.xlsx"));
}

Strings JsonTableSeeds() {
  return {R"({"a": {"b": 1.5, "c": [1, "x"]}, "y": " t\u00e9 "}
             {"y": null, "a.b": true, "late": {}, "n": [NaN, -Infinity]})",
          R"([{"x": 1e3, "y": "a\u0000b"}, {"y": 18446744073709551616, "X": ""}])"};
}

void ParseJsonTable(const std::string& text) { ReadWholeTable(Saved(text, "input.jsonl")); }

Strings WrittenNumberSeeds() {
  return {"1.200",   "-2e3",    "$2,301.00",   "12,5 %",
          "(1 200)", "70 km/h", "−1’234.5e-2", "Rs. 1,23,456"};
}

void ParseWrittenNumber(const std::string& input) {
  const std::string_view cell = io::Trimmed(input);
  const std::optional<io::WrittenNumber> number = io::ReadNumber(cell);
  if (!number) throw InputError("this is no number");
  Expect(std::isfinite(number->with_point) || std::isfinite(number->with_comma),
         "a number has a finite reading");
  Expect(cell.find(number->unit) != std::string_view::npos, "a unit is a part of its cell");
  Expect(!number->ambiguous() || cell.find_first_of(".,") != std::string_view::npos,
         "only a point or a comma gives a number two readings");
}

Strings DateSeeds() {
  return {"2025-03-04T14:30:15.5+01:00",
          "4.3.2025",
          "03/04/25 2:30 PM",
          "Tue, 4th of März 2025",
          "20250304",
          "2025-Q1",
          "Jan-24",
          "2025年3月4日",
          "26:10"};
}

void ParseDate(const std::string& input) {
  const std::optional<io::WrittenDate> date = io::ReadDate(io::Trimmed(input));
  if (!date) throw InputError("this is no date");
  Expect(std::isfinite(date->day_first) || std::isfinite(date->month_first), "a date has a time");
  for (const double time : {date->day_first, date->month_first}) {
    if (!date->has_day || std::isnan(time)) continue;
    const std::string written = io::FormatTime(time, true);
    if (written.starts_with("2201-01-01")) continue;  // The last day's clock may show 24:00.
    Expect(io::ReadDate(written).value_or(io::WrittenDate()).day_first == std::round(time),
           "a date is read as singa writes it");
  }
}

Strings SeriesSeeds() {
  std::string weekdays = "t,shop,y\n";
  for (const int day : {1, 2, 3, 4, 5, 8, 10, 11, 12, 15, 16})
    weekdays += fmt::format("2024-01-{},a,{}\n", day, day % 3);
  return {weekdays, "t,shop,y\n0.1,a,1\n0.2,a,2\n0.4,a,3\n0.5,a,4\n0.6,a,5\n1,b,7\n1.1,b,8\n",
          "t,shop,y\n31.12.2023,a,1\n31.01.2024,a,2\n29.02.2024,a,3\n31.03.2024,a,5\n",
          "t,shop,y\n2024-10-27 01:00+02:00,a,1\n2024-10-27 02:00+02:00,a,2\n"
          "2024-10-27 02:00+01:00,a,3\n2024-10-27 03:00+01:00,a,4\n"};
}

void ParseSeries(const std::string& text) {
  LayerProto input;
  input.set_type(kTableInput);
  input.mutable_store_conf()->set_path(Saved(text, "input.csv"));
  TableProto& table = *input.mutable_table_conf();
  table.add_target("y");
  table.set_time("t");
  table.mutable_forecast()->add_series("shop");
  table.mutable_forecast()->set_horizon(2);
  const std::shared_ptr<data::Dataset> windows = OpenInput(input);
  const auto finite = [](float value) { return std::isfinite(value); };
  Expect(std::ranges::all_of(windows->info().labels.values, finite) &&
             std::ranges::all_of(data::ReadFloats(*windows, windows->info().size - 1), finite),
         "a window and its labels are finite");
  const ForecastProto& fitted = input.table_conf().forecast();
  Expect(fitted.step() > 0 && std::isfinite(fitted.step()), "a step has a length");
  for (const data::LastWindows::End& end : data::ReadLastWindows(input).ends) {
    Expect(std::isfinite(end.times[1]) && end.times[0] <= end.times[1], "the times go on");
    data::FormatSeriesTime(end.times[1], fitted);
  }
}

}  // namespace

std::vector<FuzzTarget> TableTargets() {
  return {{"table", TableSeeds, ParseTable},
          {"workbook", WorkbookSeeds, ParseWorkbook},
          {"json_table", JsonTableSeeds, ParseJsonTable},
          {"number", WrittenNumberSeeds, ParseWrittenNumber},
          {"date", DateSeeds, ParseDate},
          {"series", SeriesSeeds, ParseSeries}};
}

}  // namespace singa::test
