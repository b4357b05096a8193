// Where a command's file goes when its name is not that of a plain file.

#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

/// The parameter is a command line that ends before the file's name.
class OutputFiles : public TinyJob, public testing::WithParamInterface<std::string> {
 protected:
  OutputFiles() {
    Edit("layer { type: kReLU }",
         "layer { repeat: 12 layer { type: kReLU } }");  // For larger files.
    Train({"train_steps=2"});
    Write("plain");
    content = ReadFile("plain");
  }

  static void Write(const std::string& name, const Launch& launch = {}) {
    const Outcome outcome = Singa(GetParam() + " " + name, launch);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  /// Runs the command within a line of the shell, as "$@".
  static Launch InShell(const std::string& line) {
    return {.launcher = {"/bin/sh", "-c", line, "-"}};
  }

  std::string content;
};

INSTANTIATE_TEST_SUITE_P(Of, OutputFiles,
                         testing::Values("check job.conf --graph", "report run -o",
                                         "export run -o"),
                         [](const auto& test) { return Split(test.param, ' ').front(); });

TEST_P(OutputFiles, OnlyAFileOfTheSameKindIsReplaced) {
  WriteFile("table.csv", "a,y\n1,2\n");
  WriteFile("blank.txt", "\n");
  const auto before = Fingerprint(".");
  for (const char* name : {"table.csv", "blank.txt", "job.conf", "train-images",
                           "run/metrics.jsonl", "run/checkpoint/step2/updater.safetensors"}) {
    const Outcome outcome = Singa(GetParam() + " " + name);
    EXPECT_EQ(outcome.status, 2) << name;
    EXPECT_TRUE(Says(outcome.err, {name, "would be lost"}));
  }
  EXPECT_EQ(Fingerprint("."), before);
  Write("plain");
}

TEST_P(OutputFiles, LinksAreFollowed) {
  fs::create_directory("folder");
  fs::create_symlink("folder/inner", "outer");
  fs::create_symlink("file", "folder/inner");
  for (const char* target : {"missing", "there"}) {
    Write("outer");
    EXPECT_EQ(ReadFile("folder/file"), content) << target;
    EXPECT_TRUE(fs::is_symlink("outer") && fs::is_symlink("folder/inner")) << target;
  }
  fs::create_symlink("circle", "circle");
  EXPECT_TRUE(Says(Singa(GetParam() + " circle").err, {"circle: cannot write"}));
}

TEST_P(OutputFiles, PermissionsAreKeptAndANameMayBeLong) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions("plain", kPrivate);
  Write("plain");
  EXPECT_EQ(fs::status("plain").permissions(), kPrivate);
  Write(std::string(255, 'n'));
  EXPECT_EQ(ReadFile(std::string(255, 'n')), content);
}

TEST_P(OutputFiles, ALimitOnFileSizeIsAnErrorThatLeavesNothing) {
  const Strings before = NamesIn(".");
  ASSERT_GT(content.size(), 1024U);
  const Outcome outcome = Singa(GetParam() + " large", {.file_size_limit = 1024});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_EQ(NamesIn("."), before);
}

TEST_P(OutputFiles, ResultsThatCannotBePrintedAreAFailure) {
  const Outcome outcome = Singa(GetParam() + " other", InShell(R"("$@" >/dev/full)"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(Says(outcome.err, {"cannot write the output"}));
}

TEST_P(OutputFiles, APipeStaysAPipe) {
  Write("pipe", InShell(R"(mkfifo pipe; timeout 60 cat pipe >copy & "$@" && wait)"));
  EXPECT_TRUE(fs::is_fifo("pipe"));
  EXPECT_EQ(ReadFile("copy"), content);
}

TEST_P(OutputFiles, RedirectedOutputKeepsWhatComesBeforeAndAfter) {
  fs::create_symlink("/proc/self/fd/1", "stdout");
  Write("stdout", InShell(R"({ echo; "$@" && echo after; } >log)"));
  EXPECT_TRUE(ReadFile("log").starts_with("\n" + content));
  EXPECT_TRUE(ReadFile("log").ends_with("after\n"));
}

}  // namespace
}  // namespace singa::test
