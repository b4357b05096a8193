// Tokenizers, chat templates, and files of chats or texts.

#include <utility>

#include "data/text/chat/chat_template.h"
#include "data/text/chat/text_rows.h"
#include "data/text/tokenizer/tokenizer.h"
#include "data/text/vocabulary.h"
#include "fuzz/parts.h"

namespace singa::test {
namespace {

Strings TokenizerSeeds() {
  return {R"({"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"<|endoftext|>":5})"
          "\f#version: 0.2\na b\nĠ ab\n\fab ab<|endoftext|> ba"};
}

/// The input is vocab.json, merges.txt and a text, between form feeds.
void ParseTokenizer(const std::string& input) {
  const Strings parts = PartsOf(input, 3);
  const data::Vocabulary pairs(
      data::BytePairFiles{{parts[0], "vocab.json"}, {parts[1], "merges.txt"}});
  std::string decoded;
  for (const int32_t id : pairs.Encode(parts[2], "text")) decoded += pairs.Decode(id);
  Expect(decoded == parts[2], "tokens spell their text");
}

/// In base64: a trie of 1,536 bytes that has no key, and one replacement.
std::string Charsmap() { return "AAYA" + std::string(2048, 'A') + "AGEA"; }

Strings TokenizerJsonSeeds() {
  const std::string model =
      R"("model":{"vocab":{"<s>":0,"a":1,"b":2,"ab":3,"▁":4,"Ġ":5,"<0x0A>":6,"▁ab":7},)"
      R"("merges":["a b",["▁","ab"]],"byte_fallback":true,"unk_token":"<s>"}})"
      "\fab <s> Ab12 é\n<m>ba";
  return {
      R"({"added_tokens":[{"content":"<m>","lstrip":true,"rstrip":true,"single_word":true}],)"
      R"("normalizer":{"type":"Sequence","normalizers":[{"type":"NFKC"},{"type":"Lowercase"},)"
      R"({"type":"Replace","pattern":{"Regex":" +"},"content":" "}]},)"
      R"("pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"},)"
      R"("decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Fuse"},)"
      R"({"type":"Strip","content":" ","start":1,"stop":0}]},)" +
          model,
      R"({"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Split","pattern":)"
      R"x({"Regex":"(?i:'s)|\\p{L}+|\\s+(?!\\S)"},"behavior":"MergedWithNext"},)x"
      R"({"type":"ByteLevel","add_prefix_space":true}]},"decoder":{"type":"ByteLevel"},)"
      R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},)"
      R"({"Sequence":{}}],"special_tokens":{"s":{"ids":[0]}}},)" +
          model,
      data::TokenizerJsonOfWordPieces("[UNK]\n[CLS]\n[SEP]\na\n##b\n", {}, "vocab.txt") +
          "\fÁb, [SEP]你 abc",
      (R"({"model":{"unk_id":0,"byte_fallback":true,)"
       R"("vocab":[["?",0],["a",-1.5],["ab",-2e0],["<0x0A>",-9]]}})"
       "\faab\nab é"),
      R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"Nmt"},{"type":"StripAccents"},)"
      R"({"type":"Strip","strip_left":true,"strip_right":true},{"type":"Prepend","prepend":"b "},)"
      R"({"type":"Precompiled","precompiled_charsmap":")" +
          Charsmap() +
          R"("}]},)"
          R"("pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Whitespace"},)"
          R"({"type":"Digits","individual_digits":true},{"type":"Punctuation"}]},)"
          R"("post_processor":{"type":"RobertaProcessing","cls":["a",1],"sep":["b",2]},)"
          R"("model":{"type":"BPE","unk_token":"?","vocab":{"?":0,"a":1,"b":2},"merges":[]}})"
          "\f A b, 12 é "};
}

/// The input is a tokenizer.json and a text, with a form feed between them.
void ParseTokenizerJson(const std::string& input) {
  const Strings parts = PartsOf(input, 2);
  const data::Tokenizer tokenizer(parts[0], "tokenizer.json");
  for (bool first = true; const int32_t id : tokenizer.Encode(parts[1], "text")) {
    Expect(id < tokenizer.size() && tokenizer.Find(tokenizer.Spelling(id)) == id,
           "every id of a text is that of a token");
    tokenizer.Decode(id, std::exchange(first, false));
  }
  const int64_t room = std::ssize(tokenizer.prefix()) + std::ssize(tokenizer.suffix()) + 6;
  const data::ModelInput cut = tokenizer.EncodeInput(parts[1], {}, room, "text");
  Expect(std::ssize(cut.ids) <= room && cut.types.size() == cut.ids.size(),
         "an input is cut to its length, and has a type for each id");
}

Strings TemplateSeeds() {
  const fs::path folder = FuzzFixture("chat_templates");
  Strings templates;
  for (const std::string& name : NamesIn(folder)) templates.push_back(ReadFile(folder / name));
  return templates;
}

void ParseTemplate(const std::string& text) {
  const data::Chat chat{{{"system", "Be brief."},
                         {"user", " Grüß dich "},
                         {"assistant", "<think>a</think>b", R"({"name": "x", "n": [1, 2.5]})"},
                         {"user", "Why?"},
                         {"assistant", "So."}},
                        R"([{"function": {"name": "f", "parameters": {"properties": {}}}}])"};
  const data::ChatTemplate chat_template(
      text, "input", {{{"bos_token", "<s>"}, {"eos_token", "</s>"}}, "2024-02-29"});
  for (const auto& piece : chat_template.RenderForTraining(chat, Strings{"</s>"})) {
    size_t before = 0;
    for (const auto& [begin, end] : piece.answers) {
      Expect(before <= begin && begin < end && end <= piece.text.size(), "answers lie in order");
      before = end;
    }
  }
}

Strings TextRowSeeds() {
  return {R"(.jsonl {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]},
             {"role": "assistant", "content": null, "tool_calls": [{"n": 1}]}], "tools": "[{}]"}
             {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]})",
          R"(.json [{"instruction": "a", "input": "b", "output": 1, "history": [["c", "d"]]},
             {"text": "e"}])",
          ".csv A title\n\nQuestion;Answer\r\n\"a \"\"b\"\"\nc\";d\r\n",
          ".txt prompt\tcompletion\na\tb\n", ".txt Some words.\r\nMore."};
}

/// The input starts with the file's extension and a space.
void ParseTextRows(const std::string& input) {
  std::string name = "input";
  size_t start = 0;
  for (const std::string extension : {".jsonl", ".json", ".csv", ".txt"}) {
    if (!input.starts_with(extension + " ")) continue;
    name += extension;
    start = extension.size() + 1;
  }
  data::KindOfTextRows(Saved(input.substr(start), name), "");
  data::ForEachTextRow(name, "", [](const data::TextRow& row) {
    Expect(row.text.empty() != data::AnswersOf(row.chat).empty(), "a row has text or an answer");
  });
}

}  // namespace

std::vector<FuzzTarget> TextTargets() {
  return {{"tokenizer", TokenizerSeeds, ParseTokenizer},
          {"tokenizer_json", TokenizerJsonSeeds, ParseTokenizerJson},
          {"template", TemplateSeeds, ParseTemplate},
          {"chats", TextRowSeeds, ParseTextRows}};
}

}  // namespace singa::test
