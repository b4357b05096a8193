#include "data/text/chat/chat_template.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <thread>

#include "support/assertions.h"

namespace singa::test {
namespace {

class ChatTemplates : public testing::Test {
 protected:
  static std::string Fixture(const std::string& name) {
    return ReadFile(fs::path(SINGA_SOURCE_DIR) / "test/fixtures" / name);
  }
  static data::ChatTemplate Of(const std::string& text, const std::string& date = "2024-02-09") {
    return {text, "t.jinja", {{{"bos_token", "<s>"}, {"eos_token", "</s>"}}, date}};
  }
  static data::ChatTemplate Named(const std::string& name) {
    return Of(Fixture("chat_templates/" + name + ".jinja"));
  }
  static testing::AssertionResult RefusesTemplate(const std::string& text, const Strings& parts) {
    return Refuses([&] { Of(text).Render({{{"user", "a"}}}, false); }, parts);
  }

  static data::Chat ChatOf(const nlohmann::ordered_json& json) {
    data::Chat chat{.tools = json.contains("tools") ? json["tools"].dump() : ""};
    for (nlohmann::ordered_json rest : json["messages"]) {
      data::Message message{rest["role"], rest["content"].is_null() ? "" : rest["content"]};
      rest.erase("role");
      if (!rest["content"].is_null()) rest.erase("content");
      if (!rest.empty()) message.extra = rest.dump();
      chat.messages.push_back(message);
    }
    return chat;
  }

  /// The pieces, with each answer between guillemets.
  static Strings Marked(const data::ChatTemplate& chat_template, const data::Chat& chat,
                        const Strings& end_tokens = {"</s>", "<|close|>"}) {
    Strings marked;
    for (auto [text, answers] : chat_template.RenderForTraining(chat, end_tokens)) {
      std::ranges::reverse(answers);
      for (const auto& [begin, end] : answers) text.insert(end, "»").insert(begin, "«");
      marked.push_back(text);
    }
    return marked;
  }

  const data::Chat two_answers{
      {{"system", "S"}, {"user", "a"}, {"assistant", "b"}, {"user", "c"}, {"assistant", "d"}}};
};

TEST_F(ChatTemplates, RenderAndRefuseAsTransformersDoes) {
  const auto fixture = nlohmann::ordered_json::parse(Fixture("chat_renderings.json"));
  ASSERT_GT(fixture["cases"].size(), 100U);
  for (const auto& one : fixture["cases"]) {
    SCOPED_TRACE(one.dump());
    const std::string text = one.contains("file")
                                 ? Fixture("chat_templates/" + one["file"].get<std::string>())
                                 : one["template"].get<std::string>();
    const data::Chat chat = ChatOf(fixture["chats"][one["chat"].get<size_t>()]);
    const auto render = [&] { return Of(text).Render(chat, one["prompt"]); };
    if (one["text"].is_null()) {
      EXPECT_TRUE(Refuses(render, {"t.jinja:"}));
    } else {
      EXPECT_NO_THROW(EXPECT_EQ(render(), one["text"].get<std::string>()));
    }
  }
}

TEST_F(ChatTemplates, WhatIsNotSupportedIsRefusedByNameWithItsLine) {
  for (const auto& [text, name] : std::vector<std::pair<std::string, std::string>>{
           {"{% include '/etc/passwd' %}", "\"include\""},
           {"{% import 'x' as y %}", "\"import\""},
           {"{% for a in [] recursive %}{% endfor %}", "\"recursive\""},
           {"{{ 'a' | wordwrap }}", "\"wordwrap\""},
           {"{{ 1 is escaped }}", "\"escaped\""},
           {"{{ 'a'.zfill(2) }}", "\"zfill\""},
           {"{{ 'a'.find('a', 1) }}", "\"find\""},
           {"{{ 1 | tojson(allow_nan=1) }}", "\"allow_nan\""},
           {"{{ lipsum() }}", "\"lipsum\""},
           {"{{ 2 ** 3 }}", "\"**\""},
           {"{{ '%s' % 1 }}", "\"%\""},
           {"{{ strftime_now('%s') }}", "\"%s\""},
           {"{{ 9223372036854775807 + 1 }}", "64 bits"},
           {"{% for a in [1] %}{{ loop.depth }}{% endfor %}", "\"loop.depth\""}})
    EXPECT_TRUE(RefusesTemplate("a\n{{ 1 -}}\n" + text, {"t.jinja:3: ", name, "not supported"}));
  EXPECT_EQ(Of("{% if tools %}{{ 1 | wordwrap }}{% endif %}a").Render(two_answers, false), "a");
}

TEST_F(ChatTemplates, BadSyntaxIsRefusedWithItsLine) {
  EXPECT_TRUE(RefusesTemplate("\n{% if 1 %}\n\n", {"t.jinja:2: ", "no \"endif\""}));
  EXPECT_TRUE(RefusesTemplate("{% if 1 %}\n{% endfor %}", {"t.jinja:2: ", "\"endfor\""}));
  EXPECT_TRUE(RefusesTemplate("\n{{ 'a }}\n\n", {"t.jinja:2: ", "string", "never closed"}));
  EXPECT_TRUE(RefusesTemplate("\n{{ a\n\n", {"t.jinja:2: ", "tag", "never closed"}));
  EXPECT_TRUE(RefusesTemplate("\n{{ 1 + }}", {"t.jinja:2: expected a value"}));
  EXPECT_TRUE(RefusesTemplate("{% break %}", {"outside a loop"}));
  EXPECT_TRUE(RefusesTemplate("\n{{ raise_exception('No.') }}", {"t.jinja:2: ", "chat: No."}));
}

TEST_F(ChatTemplates, WorkIsBounded) {
  const std::string loop = "{% for i in range(100000) %}";
  EXPECT_TRUE(
      RefusesTemplate("{% set r = range(100000) %}{% for i in r %}{% for j in r %}"
                      "{% endfor %}{% endfor %}",
                      {"steps"}));
  EXPECT_TRUE(RefusesTemplate(loop + std::string(1000, 'a') + "{% endfor %}", {"writes more"}));
  EXPECT_TRUE(RefusesTemplate(
      "{% set n = namespace(s='a') %}" + loop + "{% set n.s = n.s + n.s %}{% endfor %}",
      {"of memory"}));
  EXPECT_TRUE(RefusesTemplate("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", {"nested"}));
  for (const std::string use : {"n.a", "n.a | tojson", "n.a == n.a"}) {
    EXPECT_TRUE(
        RefusesTemplate("{% set n = namespace(a=1) %}{% for i in range(1000) %}"
                        "{% set n.a = [n.a] %}{% endfor %}{{ " +
                            use + " }}",
                        {"nested"}));
  }
  for (const char* step : {"(", "[", "-", "not ", "1 + ", "a.", "1 if 1 else "}) {
    std::string text = "{{ ";
    for (int i = 0; i < 5000; ++i) text += step;
    EXPECT_TRUE(RefusesTemplate(text + "a }}", {"nested"})) << step;
  }
}

TEST_F(ChatTemplates, TheLimitsGrowWithTheChat) {
  const std::string words(size_t{17} << 20, 'a');
  EXPECT_EQ(Of("{{ messages[0].content }}").Render({{{"user", words}}}, false).size(),
            words.size());
}

TEST_F(ChatTemplates, TheDateIsTheCallers) {
  const std::string text = "{{ strftime_now('%Y/%m/%d %H:%M') }}";
  EXPECT_EQ(Of(text, "1999-12-31").Render(two_answers, false), "1999/12/31 00:00");
  EXPECT_GT(Of(text, "").Render(two_answers, false), "2024");
  for (const char* date : {"2023-02-29", "9.2.2024", "2024-2-9", "2024-0x-01"})
    EXPECT_TRUE(Refuses([&] { Of(text, date); }, {date, "YYYY-MM-DD"}));
}

TEST_F(ChatTemplates, AnswersRunFromTheGenerationPromptThroughTheEndToken) {
  EXPECT_EQ(Marked(Named("default_system"), two_answers),
            Strings{"<|open|>system\nS<|close|>\n<|open|>user\na<|close|>\n<|open|>assistant\n"
                    "«b<|close|>»\n<|open|>user\nc<|close|>\n<|open|>assistant\n«d<|close|>»\n"});
  EXPECT_EQ(Marked(Named("brackets"), two_answers),
            Strings{"<s>[ASK] (S)\na [/ASK]« b </s>»<s>[ASK] c [/ASK]« d </s>»"});
  EXPECT_EQ(Marked(Named("closing_eos"), two_answers),
            Strings{"<|system|>\nS<|close|>\n<|user|>\na<|close|>\n<|model|>\n«b<|close|>»\n"
                    "<|user|>\nc<|close|>\n<|model|>\n«d<|close|>»\n</s>"});
}

TEST_F(ChatTemplates, OnlyTheEndTokenAfterTheContentClosesAnAnswer) {
  const data::Chat chat{{{"user", "a"}, {"assistant", "b</s>c"}}};
  EXPECT_EQ(Marked(Named("closing_eos"), chat),
            Strings{"<|user|>\na<|close|>\n<|model|>\n«b</s>c<|close|>»\n</s>"});
  EXPECT_EQ(Marked(Named("closing_eos"), chat, {"", "<|other|>"}),
            Strings{"<|user|>\na<|close|>\n<|model|>\n«b</s>c<|close|>\n</s>»"});
}

TEST_F(ChatTemplates, AnAnswerThatIsLaterRewrittenHasAPieceOfItsOwn) {
  const data::Chat chat{
      {{"user", "a"}, {"assistant", "<think>t</think>b"}, {"user", "c"}, {"assistant", "d"}}};
  const std::string start = "<|open|>user\na<|close|>\n<|open|>assistant\n";
  EXPECT_EQ(Marked(Named("thinking"), chat),
            (Strings{start + "«<think>t</think>\nb<|close|>»\n",
                     start + "b<|close|>\n<|open|>user\nc<|close|>\n<|open|>assistant\n"
                             "«<think></think>\nd<|close|>»\n"}));
}

TEST_F(ChatTemplates, APromptThatChangesOnceAnsweredIsTrainedAsGeneratingSeesIt) {
  EXPECT_EQ(
      Marked(Named("moving_system"), two_answers),
      (Strings{"<s>[ASK]S\n\na[/ASK]« b</s>»", "<s>[ASK]a[/ASK] b</s>[ASK]S\n\nc[/ASK]« d</s>»"}));
}

TEST_F(ChatTemplates, AGreetingAnEmptyTurnAndOneWithoutWeightAreNoAnswers) {
  const data::Chat chat{{{"assistant", "a"},
                         {"assistant", " "},
                         {"assistant", "b", R"({"weight": 0})"},
                         {"assistant", "c", R"({"weight": 1})"},
                         {"user", "d"}}};
  EXPECT_EQ(Marked(Of("{% for m in messages %}{{ m.content }};{% endfor %}"), chat),
            Strings{"a; ;b;«c;»"});
}

TEST_F(ChatTemplates, WhatCannotBeTrainedFaithfullyIsRefused) {
  const data::Chat call{{{"user", "a"}, {"assistant", "", R"({"tool_calls": [{"function": 1}]})"}}};
  EXPECT_TRUE(Refuses([&] { Marked(Named("default_system"), call); }, {"t.jinja: ", "tool calls"}));
  EXPECT_TRUE(Says(Marked(Named("thinking"), call).at(0), {"<call>1</call><|close|>»"}));
  const data::ChatTemplate opens_thought =
      Of("{{ messages | join(attribute='content') }}{{ '<think>' if add_generation_prompt }}");
  EXPECT_TRUE(Refuses([&] { Marked(opens_thought, two_answers); }, {"prompt has \"<think>\""}));
  EXPECT_TRUE(Refuses([&] { Marked(Of("a"), two_answers); }, {"writes nothing"}));
}

TEST_F(ChatTemplates, ThreadsShareOne) {
  const data::ChatTemplate shared = Named("thinking");
  const Strings expected = Marked(shared, two_answers);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(Marked(shared, two_answers), expected);
    });
  }
}

}  // namespace
}  // namespace singa::test
