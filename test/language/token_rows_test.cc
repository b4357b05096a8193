// The tokens and labels that chats and documents become.

#include "data/catalog.h"
#include "data/text/tokenizer/tokenizer.h"
#include "io/prototxt/prototxt.h"
#include "language/tiny_models.h"
#include "singa/job.pb.h"

namespace singa::test {
namespace {

class TokenRows : public TinyLanguageJob {
 protected:
  /// Returns each row's text, with brackets around the tokens that are trained on.
  Strings RowsOf(const std::string& file, const std::string& content,
                 const std::string& conf = "length: 200") {
    WriteFile(file, content);
    LayerProto input;
    io::ParsePrototxt(fmt::format(R"(type: kTextInput store_conf {{ path: "{}" }}
        text_conf {{ unit: kTokenizer tokenizer_path: "{}" {}
                     special_token {{ name: "eos_token" text: "{}" }} }})",
                                  file, tokenizer, conf, end),
                      "", input);
    DataCatalog catalog;
    dataset = catalog.Open(input);
    const auto vocabulary = catalog.VocabularyOf(input);
    Strings rows;
    std::vector<float> labels(dataset->info().shape[0]);
    for (int64_t row = 0; row < dataset->info().size; ++row) {
      const std::vector<float> ids = data::ReadFloats(*dataset, row);
      dataset->ReadLabels(row, labels);
      const auto count = static_cast<size_t>(
          labels.rend() -
          std::ranges::find_if(labels.rbegin(), labels.rend(), [](float id) { return id >= 0; }));
      std::string& text = rows.emplace_back(vocabulary->Decode(std::llround(ids[0])));
      for (size_t i = 0; i < count; ++i) {
        if (labels[i] >= 0 && i + 1 < count) {
          EXPECT_EQ(labels[i], ids[i + 1]);
        }
        if ((labels[i] >= 0) != (i > 0 && labels[i - 1] >= 0)) text += labels[i] >= 0 ? "[" : "]";
        text += vocabulary->Decode(std::llround(i + 1 < count ? ids[i + 1] : labels[i]));
      }
      text += "]";
    }
    return rows;
  }

  std::string tokenizer = "llama/tokenizer.json";
  std::string end = "<|im_end|>";
  const std::string templated =
      R"(length: 200 chat_template: "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}\n)"
      R"({% endfor %}{% if add_generation_prompt %}assistant:{% endif %}")";
  const std::string chat =
      R"({"messages": [{"role": "user", "content": "The sea?"}, {"role": "assistant", "content": "blue"},)"
      R"({"role": "user", "content": "A leaf?"}, {"role": "assistant", "content": "green"}, {"role": "user", "content": "Thanks"}]})";
  std::shared_ptr<const data::Dataset> dataset;
};

TEST_F(TokenRows, OnlyTheAnswersAndTheirEndsAreLabels) {
  EXPECT_EQ(RowsOf("a.jsonl", chat, templated),
            Strings{"user: The sea?<|im_end|>\nassistant:[ blue<|im_end|>]\nuser: A "
                    "leaf?<|im_end|>\nassistant:[ green<|im_end|>]"});
}

TEST_F(TokenRows, AnAnswerGetsNoSpaceFromATokenizerThatStartsTextsWithOne) {
  tokenizer = SINGA_SOURCE_DIR "/test/fixtures/small_tokenizers/llama2.json";
  end = "</s>";
  const Strings rows = RowsOf("a.jsonl", R"({"prompt": "the cat", "completion": " sat there"})");
  EXPECT_EQ(rows, Strings{"<s> the cat[ sat there</s>]"});
}

TEST_F(TokenRows, WithoutATemplateOnlyACompletionWillDo) {
  EXPECT_EQ(RowsOf("a.csv", "Prompt;Completion\r\nThe sea is;\" blue\"\r\n"),
            Strings{"The sea is[ blue<|im_end|>]"});
  EXPECT_TRUE(Refuses([&] { RowsOf("a.jsonl", chat); }, {"a.jsonl:1", "no chat template"}));
}

TEST_F(TokenRows, ADocumentGoesOnInTheNextRowAndLosesNoToken) {
  EXPECT_EQ(RowsOf("a.jsonl",
                   R"({"text": "0123456789"})"
                   "\n"
                   R"({"text": "#$%&"})",
                   "length: 4"),
            (Strings{"0[1234]", "4[5678]", "8[9<|im_end|>]", "#[$%&<|im_end|>]"}));
}

TEST_F(TokenRows, AChatThatIsTooLongIsCountedAndNeverCut) {
  const std::string fits = R"({"prompt": "1", "completion": "23"})"
                           "\n";
  const std::string too_long = R"({"prompt": "1", "completion": "234"})"
                               "\n";
  EXPECT_EQ(RowsOf("a.jsonl", fits + too_long + too_long, "length: 3"), Strings{"1[23<|im_end|>]"});
  EXPECT_TRUE(Says(
      dataset->info().notices.at(0),
      {"2 of its 3 chats are left out", "more than 3 tokens", "a.jsonl:2", "the longest has 4"}));
  EXPECT_TRUE(Refuses([&] { RowsOf("a.jsonl", too_long, "length: 3"); },
                      {"1 of its 1 chats", "text_conf.length"}));
}

TEST_F(TokenRows, RowsBeyondMemoryComeBackFromTheirFile) {
  std::string rows;
  const auto digits = [](int row) { return fmt::format("{:0>1000}", row); };
  for (int row = 0; row < 1100; ++row) rows += fmt::format("{{\"text\": \"#{}\"}}\n", digits(row));
  const Strings read = RowsOf("a.jsonl", rows, "length: 1024");
  ASSERT_EQ(read.size(), 1100);
  for (int row = 0; row < 1100; ++row) ASSERT_EQ(read[row], "#[" + digits(row) + "<|im_end|>]");
}

TEST_F(TokenRows, EqualQuestionsStayOnOneSideButAnAnswerCountsAsData) {
  const auto with_answer = [&](const char* answer) {
    RowsOf("a.jsonl", fmt::format(R"({{"prompt": "The sea?", "completion": "{}"}})", answer));
    return std::pair(dataset->ContentHashes(), dataset->Digest());
  };
  EXPECT_EQ(with_answer("blue").first, with_answer("green").first);
  RowsOf("a.jsonl", chat, templated);
  const std::vector<uint64_t> longer = dataset->ContentHashes();
  EXPECT_EQ(with_answer("blue").first, longer);
  EXPECT_NE(with_answer("blue").second, with_answer("green").second);
}

}  // namespace
}  // namespace singa::test
