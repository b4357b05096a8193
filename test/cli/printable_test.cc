// Whatever bytes a name has, what singa shows is UTF-8 that cannot steer a terminal.

#include "core/printable.h"

#include <nlohmann/json.hpp>

#include "support/command.h"
#include "support/pictures.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

TEST(Printable, TextStaysAndAllElseIsEscaped) {
  const std::string text = "é 猫 🙂\t\\ \"a\"\r\nb\n";
  EXPECT_EQ(Printable(text), text);
  EXPECT_EQ(Printable(std::string("\x1b[1m\r\x7f\xc2\x9b") + '\0'),
            R"(\u001b[1m\u000d\u007f\u009b\u0000)");
  EXPECT_EQ(Printable("caf\xe9"), R"(caf\xe9)");
  // Too long a form, a surrogate, a code beyond Unicode, and a character that is cut off.
  EXPECT_EQ(Printable("\xc0\x9b \xed\xa0\x80 \xf4\x90\x80\x80 \xe7\x8c"),
            R"(\xc0\x9b \xed\xa0\x80 \xf4\x90\x80\x80 \xe7\x8c)");
}

TEST(Printable, AStreamMayBeCutAnywhere) {
  const std::string bytes = "é猫\xe9🙂\r\n\rx\xf0\x9f!";
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    const size_t ready = cut - UnfinishedBytes(bytes.substr(0, cut));
    EXPECT_EQ(Printable(bytes.substr(0, ready)) + Printable(bytes.substr(ready)), Printable(bytes));
  }
}

using OddNames = TinyJob;

TEST_F(OddNames, ReachNoOutputAsTheyAre) {
  for (const std::string name : {"\x1b[31mred", "b\x7f\xc2\x9b", "caf\xe9"}) {
    for (int i = 0; i < 10; ++i) {
      WriteFile("p/" + name + "/" + std::to_string(i) + "\xff.png",
                Png(Drawing::Plain(8, 8, {10 * i + name[0]})));
    }
  }
  std::string all;
  for (const char* line :
       {"init --data p -o p.conf", "check p.conf", "train p.conf --set train_steps=2 -o r\xe9",
        "test r\xe9", "predict r\xe9 p --top 2", "report r\xe9 -o p.html"}) {
    const Outcome outcome = Singa(line, {.environment = {"SINGA_DEVICE=cpu"}});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    all += outcome.out + outcome.err;
  }
  all += Singa("test \x1b]0;x\a").err;
  for (const std::string& text : {all, ReadFile("p.html")}) {
    EXPECT_NO_THROW(std::ignore = nlohmann::json(text).dump()) << "it is not UTF-8";
    for (const char* control : {"\x1b", "\a", "\x7f", "\xc2\x9b"})
      EXPECT_EQ(text.find(control), std::string::npos);
    EXPECT_TRUE(Says(text, {R"(\u001b[31mred)", R"(r\xe9)", R"(caf\xe9)"}));
    EXPECT_EQ(text.find("libprotobuf"), std::string::npos);
  }
  const auto report = nlohmann::json::parse(Singa("test r\xe9 --json").out);
  EXPECT_TRUE(Says(report.dump(), {"b\x7f\xc2\x9b"})) << "JSON still has the very name";
}

TEST_F(OddNames, InAKeptColumnReachAPipeUnchanged) {
  std::string table = "id,x,y\n";
  for (int i = 0; i < 40; ++i) {
    table +=
        "p\vq" + std::to_string(i) + "," + std::to_string(i % 7) + (i % 2 == 0 ? ",a\n" : ",b\n");
  }
  WriteFile("t.csv", table);
  for (const char* line : {"init --data t.csv --target y --ignore id -o t.conf",
                           "train t.conf --set train_steps=1 -o r --device cpu"}) {
    ASSERT_EQ(Singa(line).status, 0) << line;
  }
  EXPECT_TRUE(Says(Singa("predict r t.csv --keep id --device cpu").out, {"p\vq39"}));
}

}  // namespace
}  // namespace singa::test
