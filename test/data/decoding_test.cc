// Files whose bytes could be read in more than one way.

#include <fmt/core.h>

#include "data/opening.h"
#include "support/arrays.h"

namespace singa::test {
namespace {

class Decoding : public Opening {
 protected:
  static Data Tokens(const std::string& bytes, const std::string& unit,
                     const std::string& store = "") {
    WriteFile("t", bytes);
    return Open(fmt::format(
        "type: kTextInput store_conf {{ path: 't' {} }} text_conf {{ unit: {} length: 3 }}", store,
        unit));
  }
  static Data Rows(const std::string& text, const std::string& store = "") {
    WriteFile("r.csv", text);
    return Open(fmt::format("type: kCSVInput store_conf {{ path: 'r.csv' {} }}", store));
  }
};

TEST_F(Decoding, OneBadByteIsAnErrorWithItsLineInEveryKindOfText) {
  WriteFile("bad", "x,y\n1,Köln\n2,K\xF6ln\n");
  for (const std::string type : {"kTableInput", "kTextInput", "kCSVInput", "kImageInput"}) {
    EXPECT_TRUE(Refuses([&] { Open("store_conf { path: 'bad' } type: " + type); },
                        {"bad:3: this is not UTF-8", "--encoding", "store_conf.encoding"}))
        << type;
  }
  EXPECT_TRUE(Refuses([] { Rows("1,2\n1,\xC3"); }, {"r.csv:2: "})) << "a character is cut off";
  EXPECT_TRUE(Refuses([] { Rows("1,2", "encoding: 'runic'"); }, {"no encoding \"runic\""}));
}

TEST_F(Decoding, ANamedEncodingGivesWhatUtf8Does) {
  std::string clean;
  std::string narrow;
  std::string wide = "\xFE\xFF";
  for (int i = 0; i < 20000; ++i) {  // More than is decoded at once.
    clean += "aö€";
    narrow += "a\xF6\x80";
    wide += std::string("\0a\0\xF6\x20\xAC", 6);
  }
  const Floats expected = Everything(Tokens(clean, "kCharacters"));
  EXPECT_EQ(Everything(Tokens(narrow, "kCharacters", "encoding: 'windows-1252'")), expected);
  EXPECT_EQ(Everything(Tokens(wide, "kCharacters", "encoding: 'utf-16'")), expected);
  EXPECT_TRUE(Refuses([&] { Tokens(wide, "kCharacters"); }, {"t:1: ", "UTF-16"}));
}

TEST_F(Decoding, TheHeaderOfATokenFileIsNoTokens) {
  const std::string ids = Bytes<uint16_t>({3, 1, 4, 1});
  std::vector<int32_t> header = {20240520, 1, 4};
  header.resize(256);
  for (const std::string& file : {ids, Npy("<u2", "4,", ids), Bytes(header) + ids,
                                  Npy("<i8", "2, 2", Bytes<int64_t>({3, 1, 4, 1}))}) {
    const Data data = Tokens(file, "kUInt16");
    EXPECT_EQ(data->info().tokens, 5);
    EXPECT_EQ(Everything(data), (Floats{3, 1, 4}));
  }
  EXPECT_TRUE(Refuses([&] { Tokens(Bytes(header) + ids, "kInt32"); }, {"unit: kUInt16"}));
  EXPECT_TRUE(Refuses([&] { Tokens(Npy("<f4", "2,", Bytes<float>({1, 2.5})), "kInt32"); },
                      {"token 2 is 2.5"}));
  for (const std::string& packed : {Npz({{"x", Npy("<u2", "4,", ids)}}), Gzipped(ids)})
    EXPECT_TRUE(Refuses([&] { Tokens(packed, "kUInt16"); }, {"this is an archive"}));
}

TEST_F(Decoding, AnEmptyCellNeverShiftsTheOthers) {
  const Floats expected = {2, 3, 5, 6, /* labels */ 1, 0};
  EXPECT_EQ(Everything(Rows("1,2,3,\r\n,,,\r\n0,5,6,\r\n")), expected);
  EXPECT_EQ(Everything(Rows(" 1  2 , 3 \n0,5 6\n", "separator: ', '")), expected);
  EXPECT_TRUE(Refuses([] { Rows("1,,3\n", "separator: ', '"); }, {"row 1, column 2 is empty"}));
  EXPECT_TRUE(Refuses([] { Rows("\t2\t3\n", "separator: '\\t'"); }, {"row 1, column 1 is empty"}));
}

TEST_F(Decoding, TheWrittenShapeSaysWhichAxisHasTheChannels) {
  const auto open = [](const std::string& stored, size_t size, const std::string& written) {
    std::string values(size, 0);
    values[1] = 9;
    WriteFile("x.npy", Npy("|u1", "1, " + stored, values));
    return Open(
        fmt::format("type: kArrayInput store_conf {{ path: 'x.npy' shape: [{}] }}", written));
  };
  const Data as_stored = open("64, 4, 4", 1024, "64, 4, 4");
  EXPECT_EQ(as_stored->info().shape, (Shape{64, 4, 4}));
  EXPECT_EQ(Everything(as_stored)[1], 9);
  const Data moved = open("4, 5, 3", 60, "3, 4, 5");
  EXPECT_EQ(moved->info().shape, (Shape{3, 4, 5}));
  EXPECT_EQ(Everything(moved)[20], 9);
}

}  // namespace
}  // namespace singa::test
