// What a shell is offered for a half-typed command line.

#include "support/completion.h"

#include "support/assertions.h"
#include "support/command.h"

namespace singa::test {
namespace {

/// The replies of the script for bash, which replaces `word`, the end of `line`.
Strings BashOffers(const std::string& line, const std::string& word) {
  const std::string script = "source " SINGA_SOURCE_DIR R"(/packaging/completion/singa.bash
      COMP_LINE="singa $1" COMP_POINT=${#COMP_LINE}
      _singa "$0" "$2"
      printf '%s\n' "${COMPREPLY[@]}")";
  return Split(Command({line, word}, {.launcher = {"/bin/bash", "-c", script}}).Finish().out);
}

TEST(Completion, OffersCommandsAndTheirOwnOptions) {
  EXPECT_EQ(Offers({"t"}), (Strings{"test", "tokenize", "train"}));
  EXPECT_EQ(Offers({"--"}), (Strings{"--help", "--version"}));
  EXPECT_EQ(Offers({"train", "job.conf", "--o"}),
            (Strings{"--out", "--overcommit", "--overwrite"}));
  EXPECT_EQ(Offers({"train", "--resume", "--w"}), (Strings{"--weights", "--workers"}));
  EXPECT_EQ(Offers({"test", "--o"}), Strings{});
  EXPECT_EQ(Offers({"devices", "--re"}), Strings{});
}

TEST(Completion, OffersDevicesAndTypes) {
  EXPECT_EQ(Offers({"train", "--device", "cu"}), (Strings{"cuda:0", "cuda:all"}));
  EXPECT_EQ(Offers({"test", "--device", "cu"}), Strings{"cuda:0"});
  EXPECT_EQ(Offers({"devices", "--only", "f"}), Strings{"fusion"});
  EXPECT_EQ(Offers({"train", "--device=cp"}), Strings{"--device=cpu"});
  EXPECT_EQ(Offers({"layers", "kLay"}), Strings{"kLayerNorm"});
}

TEST(Completion, LeavesFilesToTheShell) {
  for (const Strings& words : std::vector<Strings>{
           {}, {"train", ""}, {"layers", "--plugin", ""}, {"trian", "--"}, {"-conf", ""}}) {
    EXPECT_EQ(Offers(words), Strings{});
  }
}

TEST(Completion, WorksInBash) {
  EXPECT_EQ(BashOffers("pre", "pre"), Strings{"predict"});
  EXPECT_EQ(BashOffers("train --device ", "").size(), 5U);
  EXPECT_EQ(BashOffers("train --device cuda:a", "a"), Strings{"all"});
  EXPECT_EQ(BashOffers("train --device=cp", "cp"), Strings{"cpu"});
}

}  // namespace
}  // namespace singa::test
