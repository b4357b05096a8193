// What a column's cells are taken for.

#include <gmock/gmock.h>

#include "data/table/column.h"
#include "io/table/dates.h"
#include "tables/tables.h"

namespace singa::test {
namespace {

using Values = std::vector<double>;
using Kind = data::Column::Kind;

/// Reads the first of the columns.
data::Column ColumnOf(const std::vector<Strings>& columns, char separator = ',',
                      const std::string& settings = "") {
  io::Table table("t.csv", Strings(columns.size(), "x"));
  table.separator = separator;
  std::vector<data::ColumnRequest> requests;
  for (size_t i = 0; i < columns.size(); ++i) {
    for (const std::string& cell : columns[i]) table.columns[i].Append(cell);
    requests.push_back({"x", i});
  }
  while (table.rows() < columns.front().size()) table.lines.push_back(std::ssize(table.lines) + 2);
  TableProto conf;
  io::ParsePrototxt(settings, "the settings", conf);
  data::Conventions conventions;
  return data::ReadColumns(table, requests, conf, conventions, 1).front();
}

void ExpectValues(const data::Column& column, const Values& expected, Kind kind = Kind::kNumbers) {
  EXPECT_EQ(column.kind, kind);
  EXPECT_EQ(column.problem, "");
  EXPECT_EQ(column.faults.size(), 0U);
  EXPECT_THAT(column.values, testing::Pointwise(testing::NanSensitiveDoubleEq(), expected));
}

TEST(Cells, NumbersAreReadAsPeopleWriteThem) {
  for (const Strings& cells : std::vector<Strings>{{"$2,301.50", "-$7.00", "0"},
                                                   {"2.301,5 €", "−7 €", "0 €"},
                                                   {"2 301,50", "(7)", "0"},
                                                   {"CHF 2'301.5", "CHF -7", "CHF 0"},
                                                   {"2301.5 kg", "-7kg", "0 KG"},
                                                   {"2301.5%", "-7 %", "0"},
                                                   {"2.3015e3 m2", "-7.0 m2", "0.0 m2"}}) {
    SCOPED_TRACE(cells.front());
    ExpectValues(ColumnOf({cells}), {2301.5, -7, 0});
  }
  ExpectValues(ColumnOf({{"2,301", "12,34,567", "900"}}), {2301, 1234567, 900});
}

TEST(Cells, ALimitCountsAsATenthBeyondIt) {
  ExpectValues(ColumnOf({{"<3", "4.5", "7.25", "12.5", "> 20", "<3", "8.5"}}),
               {2.7, 4.5, 7.25, 12.5, 22, 2.7, 8.5});
}

TEST(Cells, TheUsualWordsForNothingAreMissing) {
  for (const char* word : {"", "-", "None", "<NA>", "n/a", "NULL", "#DIV/0!", "inf", "?"})
    ExpectValues(ColumnOf({{"1", word, "2.5"}}), {1, NAN, 2.5});
  ExpectValues(ColumnOf({{"1", "-999.0", "2"}}, ',', "missing: '-999'"), {1, NAN, 2});
}

TEST(Cells, AMarkThatCouldMeanTwoThingsIsDecidedByTheFileOrAskedAbout) {
  const Strings doubtful = {"1.200", "900", "3.450"};
  for (const char separator : {',', ';'}) {
    EXPECT_TRUE(Says(ColumnOf({doubtful}, separator).problem,
                     {"t.csv:2: \"1.200\"", "1.2 or 1200", "--decimal", "decimal_mark"}));
  }
  ExpectValues(ColumnOf({doubtful}, ';', "decimal_mark: kComma"), {1200, 900, 3450});
  ExpectValues(ColumnOf({doubtful, {"1,5", "2", "3"}}, ';'), {1200, 900, 3450});
  ExpectValues(ColumnOf({doubtful, {"1.5", "2", "3"}}, ';'), {1.2, 900, 3.45});
  ExpectValues(ColumnOf({{"1.200", "900", "1.000.000"}}), {1200, 900, 1e6});
  ExpectValues(ColumnOf({{"1.200", "9.000"}}), {1.2, 9});
  ExpectValues(ColumnOf({{"1,200", "9,125"}}, ';'), {1.2, 9.125});
}

TEST(Cells, DatesAreReadInTheirUsualSpellings) {
  constexpr double kDay = 1741046400;  // 4 March 2025.
  for (const char* day :
       {"2025-03-04", "2025/3/4", "04.03.2025", "4 Mar 2025", "March 4th, 2025", "04-Mar-25",
        "Tue, 4 March 2025", "4. März 2025", "20250304", "2025年3月4日"}) {
    SCOPED_TRACE(day);
    ExpectValues(ColumnOf({{day, "NaT"}}), {kDay, NAN}, Kind::kDates);
  }
  for (const char* time :
       {"2025-03-04T14:30:00Z", "4 Mar 2025 2:30 PM", "2025-03-04 14:30:00.000+01:00"})
    ExpectValues(ColumnOf({{time}}), {kDay + 52200}, Kind::kDates);
  for (const char* month : {"2025-04", "Apr 2025", "2025Q2", "Apr-25"})
    ExpectValues(ColumnOf({{month}}), {kDay + 28 * 86400}, Kind::kDates);
  for (const char* other : {"2025-02-30", "1.2.10", "Mark 12", "555-1234", "3-4"})
    EXPECT_FALSE(io::ReadDate(other)) << other;
}

TEST(Cells, TheOrderOfDayAndMonthComesFromAllCellsOrIsAskedAbout) {
  constexpr double kMarch4 = 1741046400;
  ExpectValues(ColumnOf({{"04/03/2025", "14/03/2025"}}), {kMarch4, kMarch4 + 864000}, Kind::kDates);
  ExpectValues(ColumnOf({{"03/04/2025", "3/14/25"}}), {kMarch4, kMarch4 + 864000}, Kind::kDates);
  EXPECT_TRUE(
      Says(ColumnOf({{"03/03/2025", "03/04/2025"}}).problem, {"t.csv:3", "--dates", "date_order"}));
  ExpectValues(ColumnOf({{"03/04/2025"}}, ',', "date_order: kMonthFirst"), {kMarch4}, Kind::kDates);
}

TEST(Cells, WordsAmongNumbersMakeCodesOrMissingValuesOrAnError) {
  const auto mixed = [](const auto& cell_at) {
    Strings cells;
    for (int i = 0; i < 100; ++i) cells.push_back(cell_at(i));
    return ColumnOf({cells});
  };
  EXPECT_TRUE(mixed([](int i) {
                return fmt::format("{}{}", i % 4 == 0 ? "AB " : "", 37 * i);
              }).has_names());
  EXPECT_TRUE(
      mixed([](int i) { return fmt::format("{}{}", i % 3, i % 3 == 2 ? "+" : ""); }).has_names());
  EXPECT_TRUE(mixed([](int i) { return fmt::format("{:05}", 37 * i); }).has_names());
  const data::Column censored =
      mixed([](int i) { return i % 5 == 0 ? "pending" : fmt::format("{}.5", i); });
  EXPECT_EQ(censored.problem, "");
  EXPECT_EQ(censored.values.at(1), 1.5);
  EXPECT_THAT(censored.form.other_word(), testing::ElementsAre("pending"));
  EXPECT_TRUE(
      Says(mixed([](int i) { return fmt::format("{} {}", i, i % 3 == 1 ? "g" : "kg"); }).problem,
           {"33 cells", "t.csv:3: \"1 g\"", "is not in \"kg\"", "--ignore"}));
  EXPECT_TRUE(Says(mixed([](int i) {
                     return fmt::format(fmt::runtime(i % 3 == 1 ? "0.{}" : "{}%"), i);
                   }).problem,
                   {"\"0.1\""}));
}

TEST_F(Tables, OneBadCellCostsAtMostItsRow) {
  const Data data = Open(At("x,y\n1,10\n2O,20\n3,3O\n4,40\n5,50\n", "target: 'y'"));
  EXPECT_EQ(data->info().size, 4);
  EXPECT_THAT(data->info().notices,
              testing::ElementsAre(testing::HasSubstr("t.csv:3: \"2O\""),
                                   testing::HasSubstr("t.csv:4: \"3O\""),
                                   testing::HasSubstr("left out, on line 4")));
}

TEST_F(Tables, TheSpellingsOfANameAreOneUnlessCaseIsAllThatTellsThemApart) {
  const auto classes = [](const std::string& cells) {
    std::string content = "x,kind\n";
    for (const std::string& cell : Split(cells, '|'))
      content += fmt::format("{}.5,{}\n", content.size(), cell);
    return Open(At(content, "target: 'kind' categorical: 'kind'"))->info().labels.class_names;
  };
  EXPECT_EQ(classes("New York|new  york|New York|ＮＥＷ ＹＯＲＫ|Köln|Ko\u0308ln|Köln"),
            (Strings{"Köln", "New York"}));
  EXPECT_EQ(classes("1|1.0|1|2"), (Strings{"1", "2"}));
  EXPECT_EQ(classes("40000000|40000001|1.1|1.10").size(), 4U);
  EXPECT_EQ(classes("AA|Aa|aa"), (Strings{"AA", "Aa", "aa"}));
}

}  // namespace
}  // namespace singa::test
