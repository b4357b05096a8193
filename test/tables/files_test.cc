// Tables as people save them.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "io/table/table_reader.h"
#include "tables/tables.h"
#include "tables/workbooks.h"

namespace singa::test {
namespace {

Strings CellsOf(const io::Table& table, const std::string& name) {
  Strings cells;
  for (const std::string_view cell : table.columns[table.IndexOf(name)]) cells.emplace_back(cell);
  return cells;
}

TEST_F(Tables, ItReadsTheSameHoweverItWasSaved) {
  const Floats expected = Everything(Open(At(clean)));
  std::string utf16 = "\xFF\xFE";
  for (const char letter :
       std::string("size\tplace\tkind\r\n1.5\tK\xF6ln\tb\r\n3.5\tRome\ta\r\n\tRome\tb\r\n"))
    utf16 += {letter, '\0'};
  EXPECT_EQ(Everything(Open(At(utf16, "target: 'kind'", "encoding: 'UTF-16'"))), expected);
  for (
      const std::string& saved : Strings{
          "\xEF\xBB\xBFsize,place,kind\r\n1.5,Köln,b\r\n\r\n3.5,Rome,a\r\nNA,Rome,b",
          "size,place,kind\n1.5,Köln,b\n3.5,Rome,a\n#N/A,Rome,b\n",
          "size;place;kind\n1,5;Köln;b\n3,5;Rome;a\n;Rome;b\n",
          "sep=|\nsize|place|kind\n1.5|Köln|b\n3.5|Rome|a\n|Rome|b\n",
          "size,place,kind\n\"1,5\",Köln,b\n\"3,5\",Rome,a\n,Rome,b\n",
          "Field notes,,,\n,,,\nsize,place,kind,\n1.5,Köln,b,\n3.5,Rome,a,\n,Rome,b,\n,,,\n",
          "# by hand\nsize , place , kind\n 1.5 , \"Köln\" , b\n+35e-1, Rome, a\n , Rome, b\n",
          ("\"\",\"size\",\"place\",\"kind\"\n\"1\",1.5,\"Köln\",\"b\"\n\"2\",3.5,\"Rome\","
           "\"a\"\n\"3\",NA,\"Rome\",\"b\"\n"),
          "size\tplace\tkind\n1\t1.5\tKöln\tb\n2\t3.5\tRome\ta\n3\tNA\tRome\tb\n",
          " SIZE ,Place,Kind\n1.5,Ko\u0308ln,b\n3.5,ROME,a\n-,Rome,b\n",
          "size,place,kind\ncm,,\n1.5,Köln,b\n3.5,Rome,a\n,Rome,b\n\nSource: our notes\n",
          "size,place,kind\n1.5,Köln,b\nsize,place,kind\n3.5,Rome,a\n,Rome,b\n5,Total,\n",
          R"({"size": 1.5, "place": "Köln", "kind": "b"} {"kind": "a", "place": "Rome", "size": 3.5} {"place": "Rome", "kind": "b"})",
          Gzipped(clean), "kind,place,size\rb,Köln,1.5\ra,Rome,3.5\rb,Rome,\r"}) {
    const Data data = Open(At(saved));
    EXPECT_EQ(Everything(data), expected) << saved;
    EXPECT_TRUE(Says(data->info().remarks.at(data->info().remarks.size() - 2), {"2 categories"}));
  }
}

TEST_F(Tables, OneColumnMayHaveDecimalCommasAndALastOneNoName) {
  EXPECT_EQ(Everything(Open(
                At("x\n1,5\n2,5\n", "feature { name: 'x' mean: 0 std: 1 }", "has_label: false"))),
            (Floats{1.5, 2.5}));
  EXPECT_EQ(Everything(Open(At("x,kind,\n1,a,see below\n3,b,\n"))), (Floats{-1, 1, 0, 1}));
  EXPECT_TRUE(Refuses([&] { Open(At("x,kind,\n1,a,\n2,5,b,\n3,b,\n")); }, {"t.csv:3"}));
}

TEST_F(Tables, AQuotedCellIsOneWhateverItHolds) {
  const Data data = Open(
      At("x,kind\n1,\"a, b\"\n2,\"say \"\"c\"\"\"\n3,\"two\r\nlines\"\n4,5\" disk\n5,\"\"\"\"\n"));
  EXPECT_EQ(data->info().labels.class_names,
            (Strings{"\"", "5\" disk", "a, b", "say \"c\"", "two\nlines"}));
  EXPECT_EQ(data->Locate(3), "t.csv:6");
}

TEST_F(Tables, WhatCannotBeReadIsNamedWithItsLine) {
  const auto refused = [](const std::string& content, const Strings& parts,
                          const std::string& conf = "target: 'kind'") {
    return Refuses([&] { Open(At(content, conf)); }, parts);
  };
  EXPECT_TRUE(
      refused("x,kind\n1,a\n2,a,c\n3,b\n", {"t.csv:3: this row has 3 cells", "line 1 has 2"}));
  EXPECT_TRUE(refused("x,y,kind\n1,2,a\n3,4,b\n5,6", {"t.csv:4: this row has 2 cells"}));
  EXPECT_TRUE(refused("x,x,kind\n1,2,a\n", {"two columns are named \"x\""}));
  EXPECT_TRUE(refused("1,2\n3,4\n", {"no column \"kind\""}));
  EXPECT_TRUE(refused("x,Kind,KIND\n1,a,b\n", {"no column \"kind\"", "\"Kind\""}));
  EXPECT_TRUE(refused("x,kind\n", {"no rows"}));
  EXPECT_TRUE(refused("", {"empty"}));
  EXPECT_TRUE(refused("PK\x03\x04", {"archive is damaged"}));
  EXPECT_TRUE(refused(clean, {"no column \"plaec\""}, "target: 'kind' ignore: 'plaec'"));
  EXPECT_TRUE(refused(clean, {"is a feature too"}, "target: 'size' feature { name: 'size' }"));
  EXPECT_TRUE(refused(clean, {"must be the only one"}, "target: ['kind', 'size']"));
}

TEST_F(Tables, AStrayQuoteSwallowsNoRow) {
  for (const char* later : {"no quote", "the \"end\" of it", "a 12\""}) {
    WriteFile("t.tsv", fmt::format("title\tminutes\n\"Weird\t90\nplain\t100\n{}\t110\n", later));
    EXPECT_EQ(CellsOf(io::ReadTable("t.tsv"), "minutes"), (Strings{"90", "100", "110"})) << later;
  }
  WriteFile("t.csv", "id,text\n1,\"Dear you,\nhello, again\"\n");
  EXPECT_EQ(CellsOf(io::ReadTable("t.csv"), "text"), Strings{"Dear you,\nhello, again"});
}

TEST_F(Tables, AFirstRowLikeTheOthersIsNoHeader) {
  const auto names = [](const std::string& text, const io::TableHints& hints = {}) {
    WriteFile("t.csv", text);
    return io::ReadTable("t.csv", hints).names();
  };
  const std::string seeds = "5.4,3.1,round\n4.9,2.5,long\n5.1,3.3,round\n";
  EXPECT_EQ(names(seeds, {.expected = {"round"}}), (Strings{"column1", "column2", "column3"}));
  EXPECT_EQ(names(seeds, {.header = true}), (Strings{"5.4", "3.1", "round"}));
  EXPECT_EQ(names("land,2019,2021\nPeru,1.5,2\nChad,3,4\n"), (Strings{"land", "2019", "2021"}));
  EXPECT_EQ(names("0,1,2\n0.5,7,3\n1.5,2,9\n"), (Strings{"0", "1", "2"}));
  const io::TableHints known{.names = {"y", "a", "b"}, .optional_names = {"y"}};
  EXPECT_EQ(names("7,8.5\n", known), (Strings{"a", "b"}));
  EXPECT_TRUE(Refuses([&] { names("7,8,9,1\n", known); }, {"4 cells in a row where 3"}));
}

TEST_F(Tables, RowsOfTotalsAreLeftOutAndNamed) {
  const std::string rows =
      "place,units,y\nnorth,3,30\nnorth,5,52\nsouth,4,41\nsouth,9,88\nwest,2,20\n";
  const Floats expected = Everything(Open(At(rows, "target: 'y'")));
  for (const char* last :
       {"Total,23,231\n", ",23,231\n", "Summe,,231\n", "Total,23,231\nAverage,4.6,46.2\n"}) {
    const Data data = Open(At(rows + last, "target: 'y'"));
    EXPECT_EQ(Everything(data), expected) << last;
    EXPECT_TRUE(Says(data->info().remarks.at(0), {" 7", "of totals"}));
  }
  EXPECT_EQ(
      Everything(Open(At(Replaced(rows, "south,4", "north total,8,82\nsouth,4"), "target: 'y'"))),
      expected);
  EXPECT_EQ(Open(At(rows + "Total,6,59\n", "target: 'y'"))->info().size, 6)
      << "it is also a company";
  EXPECT_EQ(Open(At(rows + "west,23,240\n", "target: 'y'"))->info().size, 6) << "one sum is chance";
}

TEST_F(Tables, AWorkbookGivesWhatItsCellsShow) {
  const std::string rows =
      R"(<row r="1"><c r="A1" t="inlineStr"><is><t>Sales, 2023</t></is></c></row>
      <row r="3"><c r="A3" t="s"><v>0</v></c><c r="B3" t="s"><v>1</v></c><c r="C3" t="s"><v>2</v></c></row>
      <row r="4"><c r="A4" s="1"><v>45000</v></c><c r="B4" s="2"><v>0.23010000000000003</v></c><c r="C4" t="s"><v>3</v></c></row>
      <row r="5"><c r="A5" s="1"><v>45001.75</v></c><c r="C5" t="b"><v>1</v></c></row>
      <row r="6"><c r="A6" s="1"><v>45002</v></c><c r="B6" t="e"><f>1/0</f><v>#DIV/0!</v></c></row>)";
  const Strings words = {"day", "share", "kind", "a, &quot;b&quot;"};
  WriteFile("t.xlsx",
            Workbook({{"Notes", R"(<row><c><v>1</v></c></row>)"}, {"Data", rows}}, words));
  const io::Table table = io::ReadTable("t.xlsx", {.expected = {"kind"}});
  EXPECT_EQ(CellsOf(table, "day"), (Strings{"2023-03-15", "2023-03-16 18:00:00", "2023-03-17"}));
  EXPECT_EQ(CellsOf(table, "share"), (Strings{"23.01%", "", "#DIV/0!"}));
  EXPECT_EQ(CellsOf(table, "kind"), (Strings{"a, \"b\"", "TRUE", ""}));
  EXPECT_EQ(table.Locate(1), "t.xlsx:5");

  WriteFile("t.xlsx", Workbook({{"Old", rows}, {"New", Replaced(rows, "45002", "45003")}}, words));
  EXPECT_TRUE(
      Refuses([] { io::ReadTable("t.xlsx", {.expected = {"kind"}}); }, {"Old, New", "--sheet"}));
  EXPECT_EQ(CellsOf(io::ReadTable("t.xlsx", {.sheet = "new"}), "day").back(), "2023-03-18");
  WriteFile("t.xlsx", Workbook({{"Data", Replaced(rows, "<v>#DIV/0!</v>", "")}}, words));
  EXPECT_TRUE(Refuses([] { io::ReadTable("t.xlsx"); }, {"t.xlsx:6", "never been calculated"}));
  const std::string totals =
      R"(<row r="7"><c r="A7" t="inlineStr"><is><t>Total</t></is></c><c r="B7"><f>SUM(B4:B6)</f></c></row>)";
  WriteFile("t.xlsx", Workbook({{"Data", rows + totals}}, words));
  EXPECT_EQ(CellsOf(io::ReadTable("t.xlsx"), "share").back(), "");
}

TEST_F(Tables, AWorkbookBeyondALimitIsRefused) {
  const auto repeated = [](const std::string& text, size_t count) {
    std::string all;
    for (size_t i = 0; i < count; ++i) all += text;
    return all;
  };
  const auto reading = [](const std::string& sheets, const std::string& sheet) {
    return [=] {
      WriteFile("t.xlsx",
                Zip({{"xl/workbook.xml", "<w>" + sheets + "</w>"},
                     {"xl/_rels/workbook.xml.rels", R"(<Relationship Id="1" Target="1.xml"/>)"},
                     {"xl/1.xml", sheet}}));
      io::ReadTable("t.xlsx");
    };
  };
  const std::string one = R"(<sheet name="a" id="1"/>)";
  EXPECT_TRUE(Refuses(reading(one, repeated("<a>", 257)), {"t.xlsx: ", "more than 256 deep"}));
  EXPECT_TRUE(Refuses(reading(one, "<a b='" + std::string(9 << 20, 'c') + "'/>"),
                      {"t.xlsx: a tag", "longer than 8"}));
  EXPECT_TRUE(
      Refuses(reading(one, "<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>"), {"t.xlsx: ", "DOCTYPE"}));
  EXPECT_TRUE(Refuses(reading(repeated(one, 10001), "<a/>"), {"more than 10000 sheets"}));
  EXPECT_TRUE(
      Refuses(reading(one + R"(<sheet name="b" id="1"/>)", "<a/>"), {"the sheet \"b\" is lost"}));
  EXPECT_TRUE(
      Refuses(reading(std::string(65 << 20, ' '), "<a/>"), {"xl/workbook.xml is larger than 64"}));
}

TEST_F(Tables, ALongKeyIsNotRepeatedWithoutEnd) {
  std::string inner = R"("0": 0)";
  for (int key = 1; key < 100; ++key) inner += fmt::format(R"(, "{}": 0)", key);
  WriteFile("t.jsonl", fmt::format(R"({{"{}": {{{}}}}})", std::string(1 << 20, 'k'), inner));
  EXPECT_TRUE(
      Refuses([] { io::ReadTable("t.jsonl"); }, {"t.jsonl:1: the names", "longer than 64"}));
}

TEST_F(Tables, APackedTableIsReadOrItsFormatIsNamed) {
  WriteFile("t.csv.zip", Zip({{"t.csv", clean}}, true));
  EXPECT_EQ(CellsOf(io::ReadTable("t.csv.zip"), "kind"), (Strings{"b", "a", "b"}));
  const std::string packed = Gzipped(clean);
  WriteFile("t.csv.gz", packed.substr(0, packed.size() - 9));
  EXPECT_TRUE(Refuses([] { io::ReadTable("t.csv.gz"); }, {"t.csv.gz: the gzip data is cut off"}));
  WriteFile("t.parquet", "PAR1 and so on");
  EXPECT_TRUE(Refuses([] { io::ReadTable("t.parquet"); }, {"a Parquet file"}));
  EXPECT_TRUE(
      Refuses([&] { Open(At(clean + "1,M\xFCnchen,a\n")); }, {"t.csv:5: this is not UTF-8"}));
}

TEST(JsonTable, ALongOneKeepsItsOrderItsLateKeysAndItsLines) {
  const ScratchFolder folder;
  constexpr int kRows = 30000;
  std::string text;
  for (int i = 0; i < kRows; ++i)
    text += i == 29000 ? "{\"late\": 1, \"row\": 29000}\n"
                       : fmt::format("{{\"row\": {}, \"pad\": \"some text\"}}\n", i);
  WriteFile("rows.jsonl", text);
  const io::Table table = io::ReadTable("rows.jsonl", {.threads = 3});
  ASSERT_EQ(table.rows(), kRows);
  for (int i = 0; const std::string_view cell : table.columns[table.IndexOf("row")])
    ASSERT_EQ(cell, std::to_string(i++));
  for (int i = 0; const std::string_view cell : table.columns[table.IndexOf("late")])
    ASSERT_EQ(cell, i++ == 29000 ? "1" : "");

  WriteFile("rows.jsonl", Replaced(text, "\"row\": 28000,", "\"row\": ,") + "no object\n");
  EXPECT_TRUE(Refuses([] { io::ReadTable("rows.jsonl", {.threads = 3}); },
                      {"rows.jsonl:28001:", "not valid JSON"}));
  WriteFile("rows.jsonl", "# exported\n" + text);
  EXPECT_TRUE(Refuses([] { io::ReadTable("rows.jsonl", {}); }, {"rows.jsonl:1:", "JSON object"}));
}

}  // namespace
}  // namespace singa::test
