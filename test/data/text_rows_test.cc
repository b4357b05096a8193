#include "data/text/chat/text_rows.h"

#include <gtest/gtest.h>

#include "support/assertions.h"

namespace singa::test {
namespace {

class TextRows : public testing::Test {
 protected:
  static std::vector<data::TextRow> RowsOf(const fs::path& path, bool need_answers = true,
                                           const std::string& encoding = "") {
    std::vector<data::TextRow> rows;
    data::ForEachTextRow(
        path, encoding, [&](data::TextRow&& row) { rows.push_back(std::move(row)); }, need_answers);
    return rows;
  }

  /// Each row as its text, or as "role=content" for each message with its other keys.
  static Strings Spelled(const std::vector<data::TextRow>& rows) {
    Strings spelled;
    for (const data::TextRow& row : rows) {
      std::string& text = spelled.emplace_back(row.text);
      for (const data::Message& message : row.chat.messages)
        text += (text.empty() ? "" : "|") + message.role + "=" + message.content + message.extra;
    }
    return spelled;
  }

  static Strings Read(const std::string& name, const std::string& bytes, bool need_answers = true) {
    WriteFile(name, bytes);
    return Spelled(RowsOf(name, need_answers));
  }
  static std::optional<data::TextKind> Kind(const std::string& name, const std::string& bytes) {
    WriteFile(name, bytes);
    return data::KindOfTextRows(name, "");
  }

  const std::string good = "{\"prompt\": \"a\", \"completion\": \"b\"}\n";

 private:
  ScratchFolder folder_;
};

TEST_F(TextRows, EveryShapeGivesTheSameChat) {
  for (const char* row : {
           R"({"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "q"},
                            {"role": "assistant", "content": "a"}], "prompt": "unused", "id": 1})",
           R"({"Messages": [{"Role": "Developer", "Content": "s", "name": null},
                            {"role": " USER", "content": [{"type": "text", "text": "q"}]},
                            {"role": "model", "content": "a", "tool_calls": []}], "tools": null})",
           R"({"system": "s", "conversations": [{"from": "human", "value": "q"},
                                                {"from": "gpt", "value": "a"}], "tools": ""})",
           R"({"System Prompt": "s", "Question": "q", "Answer": "a"})",
           R"({"system": "s", "instruction": "q", "input": "", "output": "a", "text": "unused"})",
           R"({"system": "s", "input": "q", "response": "a", "history": []})",
           R"({"prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "q"}],
               "completion": [{"role": "assistant", "content": "a"}]})"})
    EXPECT_EQ(Read("r.jsonl", row), Strings{"system=s|user=q|assistant=a"}) << row;
}

TEST_F(TextRows, AlpacasInputAndHistoryJoinThePrompt) {
  EXPECT_EQ(Read("r.json", R"([{"instruction": "Add", "input": "1 2", "output": 3,
                                "history": [["Hi", "Hello"]]}])"),
            Strings{"user=Hi|assistant=Hello|user=Add\n\n1 2|assistant=3"});
  EXPECT_TRUE(RowsOf("r.json").at(0).from_completion);
}

TEST_F(TextRows, ToolsAndOtherKeysAreKeptInTheirOrder) {
  EXPECT_EQ(Read("r.jsonl", R"({"tools": [{"z": 1, "a": 2.0}], "messages": [
                {"role": "user", "content": [{"text": "a"}, {"type": "text", "text": "b"}]},
                {"role": "assistant", "content": null, "tool_calls": [{"z": 1, "a": 2}]},
                {"role": "observation", "content": "c", "name": "f"}]})"),
            Strings{R"(user=ab|assistant={"tool_calls":[{"z":1,"a":2}],"content":null}|)"
                    R"(tool=c{"name":"f"})"});
  const data::TextRow row = RowsOf("r.jsonl").at(0);
  EXPECT_EQ(row.chat.tools, R"([{"z":1,"a":2.0}])");
  EXPECT_FALSE(row.from_completion);
}

TEST_F(TextRows, ItReadsTheSameHoweverItWasSaved) {
  const Strings expected = {"user=Köln, or?|assistant=a\nb", "user=c;d|assistant= e"};
  const std::string first = R"({"prompt": "Köln, or?", "completion": "a\nb"})";
  const std::string second = R"({"prompt": "c;d", "completion": " e"})";
  const std::vector<std::pair<std::string, std::string>> files = {
      {"r.JSONL", "\xEF\xBB\xBF\r\n" + first + "\r\n \r\n" + second},
      {"r.json", "[\n" + first + ",\n" + second + "\n]\n"},
      {"r.txt", first + "\r" + second + "\r"},
      {"r.csv", "prompt,completion\n\"Köln, or?\",\"a\nb\"\nc;d,\" e\"\n"},
      {"r.csv",
       "sep=;\r\nId; PROMPT ;Answer;\r\n1;Köln, or?;\"a\r\nb\";\r\n;;;\r\n2;\"c;d\";\" e\";"},
      {"r.csv", "Our chats\n\nquestion|answer\nKöln, or?|\"a\nb\"\nquestion|answer\nc;d|\" e\"\n"},
      {"r.txt", "prompt\tcompletion\nKöln, or?\t\"a\nb\"\nc;d\t\" e\"\n"}};
  for (const auto& [name, bytes] : files) EXPECT_EQ(Read(name, bytes), expected) << bytes;
}

TEST_F(TextRows, ATablesCellsAreProse) {
  EXPECT_EQ(Read("r.tsv", "prompt\tcompletion\n\"Hi\", she said\tNA\n"),
            Strings{"user=\"Hi\", she said|assistant=NA"});
  EXPECT_EQ(Read("r.csv", "Text\nOne, two\n\n\"Three\"\n"), (Strings{"One, two", "Three"}));
  EXPECT_EQ(Read("r.csv", R"(messages
"[{""role"": ""user"", ""content"": ""q""}, {""role"": ""gpt"", ""content"": ""a""}]")"),
            Strings{"user=q|assistant=a"});
}

TEST_F(TextRows, RowsAndCharactersMayStraddleWhatIsReadAtOnce) {
  std::string json;
  std::string table = "prompt,completion\r\n";
  Strings expected;
  for (int i = 0; i < 3000; ++i) {
    std::string words = std::to_string(i);
    for (int n = 0; n < (i == 1000 ? 70000 : i % 37); ++n) words += "€";
    json += R"({"prompt": ")" + words + "\", \"completion\": \"\\\"}\\n\"}\r\n";
    table += words + ",\"\"\"}\r\n\"\r\n";
    expected.push_back("user=" + words + "|assistant=\"}\n");
  }
  EXPECT_TRUE(Read("r.jsonl", json) == expected);
  EXPECT_EQ(RowsOf("r.jsonl").back().place, "r.jsonl:3000");
  EXPECT_TRUE(Read("r.csv", table) == expected);
  EXPECT_EQ(RowsOf("r.csv").back().place, "r.csv:6000");
  EXPECT_EQ(Read("r.txt", std::string(65535, 'a') + "\r\nb").at(0).substr(65534), "a\nb");
}

TEST_F(TextRows, RowsComeBeforeTheWholeFileIsRead) {
  std::string rows;
  for (int i = 0; i < 10000; ++i) rows += good;
  WriteFile("r.jsonl", rows + "\xFF");
  int visited = 0;
  EXPECT_TRUE(Refuses([&] { data::ForEachTextRow("r.jsonl", "", [&](auto&&) { ++visited; }); },
                      {"r.jsonl:10001: this is not UTF-8"}));
  EXPECT_GT(visited, 5000);
}

TEST_F(TextRows, ALargeTextIsCutAtLineEndsAndLosesNothing) {
  for (const std::string unit : {"A line.\n\n  Another.\nEnd\n", "word ", "語"}) {
    std::string text;
    while (text.size() < 2'200'000) text += unit;
    WriteFile("r.txt", text);
    const std::vector<data::TextRow> rows = RowsOf("r.txt");
    ASSERT_EQ(rows.size(), 3U);
    EXPECT_TRUE(rows[0].text + rows[1].text + rows[2].text == text);
    EXPECT_TRUE(!rows[0].continues && rows[1].continues && rows[2].continues);
    if (unit.ends_with('\n')) {
      EXPECT_TRUE(rows[0].text.ends_with('\n'));
    } else {
      EXPECT_TRUE(rows[1].text.starts_with(unit == "語" ? "語" : " word"));
    }
  }
}

TEST_F(TextRows, ANamedEncodingGivesWhatUtf8Does) {
  WriteFile("r.txt", "K\xF6ln\r\n");
  EXPECT_EQ(Spelled(RowsOf("r.txt", true, "windows-1252")), Strings{"Köln\n"});
  EXPECT_TRUE(Refuses([] { RowsOf("r.txt"); }, {"r.txt:1: this is not UTF-8", "--encoding"}));
}

TEST_F(TextRows, AFolderIsReadInOrderWithoutWhatIsNoData) {
  for (const char* name : {"d/b.txt", "d/a/z.md", "d/README", "d/.hidden", "d/.git/x", "d/b.txt~"})
    WriteFile(name, name);
  WriteFile("d/blank.txt", " \n");
  fs::create_directory_symlink("..", "d/a/up");
  EXPECT_EQ(Spelled(RowsOf("d")), (Strings{"d/README", "d/a/z.md", "d/b.txt"}));
  WriteFile("d/c.jsonl", "{\"text\": \"c\"}\n{\"text\": \" \"}\n");
  EXPECT_EQ(Spelled(RowsOf("d")), (Strings{"d/a/z.md", "d/b.txt", "c"}));
}

TEST_F(TextRows, AFolderWithATestPartIsNotReadWhole) {
  WriteFile("d/chats-train.jsonl", good);
  WriteFile("d/latest.jsonl", good);
  EXPECT_EQ(RowsOf("d").size(), 2U);
  WriteFile("d/chats-test.jsonl", good);
  EXPECT_TRUE(Refuses([] { RowsOf("d"); }, {"chats-train.jsonl and chats-test.jsonl"}));
}

TEST_F(TextRows, PromptsNeedNoAnswers) {
  EXPECT_EQ(
      Read("r.jsonl", R"({"prompt": "a"} {"messages": [{"role": "user", "content": "b"}]})", false),
      (Strings{"user=a", "user=b"}));
  EXPECT_EQ(Read("r.csv", "question\nWhy, then?\n", false), Strings{"user=Why, then?"});
}

TEST_F(TextRows, BadRowsAreRefusedWithTheirLine) {
  const std::string ask = R"({"messages": [{"role": "user", "content": "q"})";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"prompt": "a", "completion": "b)", "not valid JSON"},
      {R"({"prompt": "a", "completion": "b")", "not valid JSON"},
      {"prompt: a", "must be a JSON object"},
      {R"({"x": 1, "y": 2})", R"(the keys "x", "y")"},
      {R"({"text": "a", "answer": "b"})", R"(a row needs "messages")"},
      {R"({"prompt": "a"})", "no answer"},
      {R"({"prompt": "a", "completion": " \n"})", "no answer"},
      {R"({"prompt": null, "completion": "b"})", "the prompt is empty"},
      {R"({"prompt": "a", "answer": "b", "solution": "c"})", R"("answer" and "solution")"},
      {R"({"prompt": "a", "answer": ["b", "c"]})", "must be one text"},
      {R"({"messages": []})", "no messages"},
      {R"({"messages": {"role": "user"}})", "must be a list"},
      {ask + "]}", "no answer"},
      {ask + R"(, {"role": "assistant", "content": ""}]})", "no answer"},
      {ask + R"(, {"role": "robot", "content": "a"}]})", R"(message 2: the role "robot")"},
      {ask + R"(, {"role": "user", "content": null}]})", R"(message 2: it has no "content")"},
      {ask + R"(, {"role": "user", "content": [{"type": "image"}]}]})", "\"image\""}};
  for (const auto& bad : cases) {
    EXPECT_TRUE(Refuses([&] { Read("r.jsonl", good + "\n" + bad.first + "\n" + good); },
                        {"r.jsonl:3: ", bad.second}))
        << bad.first;
  }
}

TEST_F(TextRows, BadFilesAreRefused) {
  EXPECT_TRUE(Refuses([&] { Read("r.json", "[\n" + good); }, {"r.json:1: ", "never closed"}));
  EXPECT_TRUE(Refuses([] { Read("r.jsonl", "\n"); }, {"r.jsonl: there are no chats"}));
  EXPECT_TRUE(Refuses([] { Read("r.jsonl.gz", "\x1F"); }, {"r.jsonl.gz: ", "unpack"}));
  EXPECT_TRUE(Refuses([] { Read("r.csv", "\nx,y\n1,text\n"); }, {"r.csv:2: \"x,y\" is no header"}));
  EXPECT_TRUE(Refuses([] { Read("r.csv", "prompt,answer\na,b,c\n"); }, {"r.csv:2: ", "3 cells"}));
  EXPECT_TRUE(Refuses([] { Read("r.csv", "prompt,answer\na,\"b\n"); }, {"r.csv:2: a quote"}));
  EXPECT_TRUE(Refuses([] { Read("r.csv", "prompt,answer\na,b\nc,\n"); }, {"r.csv:3: ", "answer"}));
}

TEST_F(TextRows, TheKindIsToldFromTheFirstRow) {
  using data::TextKind;
  EXPECT_EQ(Kind("r.jsonl", good + "broken"), TextKind::kChats);
  EXPECT_EQ(Kind("r.csv", "Question;Answer\nOne and one?;2\n"), TextKind::kChats);
  EXPECT_EQ(Kind("r.json", R"([{"text": "a", "url": "b"}])"), TextKind::kDocuments);
  EXPECT_EQ(Kind("r.txt", "Text\nIn 1850 the tide came in.\n"), TextKind::kDocuments);
  EXPECT_EQ(Kind("r.jsonl", R"({"x": [1], "label": 0})"), std::nullopt);
  EXPECT_EQ(Kind("r.jsonl", R"({"input": [1, 2], "output": [3]})"), std::nullopt);
  EXPECT_EQ(Kind("r.csv", "text,label\na,b\n"), std::nullopt);
  EXPECT_EQ(Kind("r.csv", "input,output\n1.5,2\n"), std::nullopt);
  EXPECT_EQ(Kind("r.txt", "1 2.5\n3 4e2\n"), std::nullopt);
  EXPECT_EQ(Kind("r.txt", "cats/one.jpg 0\ndogs/two.PNG 1\n"), std::nullopt);
  EXPECT_EQ(Kind("images-idx3", std::string("\0\0\x08\x03", 4)), std::nullopt);
  EXPECT_TRUE(Refuses([] { Kind("r.jsonl", "{\"prompt\": }"); }, {"r.jsonl:1: ", "valid JSON"}));
  WriteFile("d/about.txt", "Some words.");
  EXPECT_EQ(data::KindOfTextRows("d", ""), TextKind::kDocuments);
  WriteFile("d/cats/a.jpg", "");
  EXPECT_EQ(data::KindOfTextRows("d", ""), std::nullopt);
}

}  // namespace
}  // namespace singa::test
