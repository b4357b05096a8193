// What the commands make of the files that a trained model is given.

#include <fmt/core.h>

#include "support/assertions.h"
#include "support/command.h"

namespace singa::test {
namespace {

class GivenFiles : public testing::Test {
  ScratchFolder folder_;
};

TEST_F(GivenFiles, AreUtf8UnlessTheCommandNamesAnotherEncoding) {
  std::string table = "x,place,kind\n";
  for (int i = 0; i < 120; ++i)
    table += fmt::format("{},{}\n", i % 60 * 7 % 61, i % 2 == 0 ? "K\xF6ln,s\xFC\xDF" : "Rome,dry");
  WriteFile("t.csv", table);
  const std::string init = "init --data t.csv --target kind --categorical place -o t.conf";
  EXPECT_TRUE(Says(Singa(init).err, {"t.csv:2: this is not UTF-8", "--encoding"}));
  EXPECT_TRUE(Says(Singa(init + " --encoding windows-1252").out,
                   {"Köln", "60 of the 120 samples are duplicates"}));
  ASSERT_EQ(Singa("train t.conf").status, 0);
  EXPECT_TRUE(Says(Singa("test runs/t").out, {"accuracy = 1.0"}));
  EXPECT_TRUE(Says(Singa("test runs/t t.csv --encoding cp1252").out, {"accuracy = 1.0"}));
  EXPECT_EQ(Singa("predict runs/t t.csv").status, 2);
  WriteFile("new.csv", "x,place\n1,Köln\n");
  const Outcome clean = Singa("predict runs/t new.csv");
  EXPECT_TRUE(Says(clean.out, {"new.csv,1,süß,"}));
  WriteFile("new.csv", "x,place\n1,K\xF6ln\n");
  EXPECT_EQ(Singa("predict runs/t new.csv --encoding latin1").out, clean.out);
}

TEST_F(GivenFiles, ARowOfNumbersIsNeverShiftedByOneColumn) {
  WriteFile("t.csv", "0,-1,0,0\n1,1,0,0\n");
  WriteFile("t.conf", R"(train_steps: 50 updater { learning_rate { base_lr: 0.5 } }
    neuralnet { layer { type: kCSVInput store_conf { path: "t.csv" batchsize: 2 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { type: kSoftmaxLoss } })");
  ASSERT_EQ(Singa("train t.conf").status, 0);
  const auto predict = [](const std::string& rows) {
    WriteFile("new.csv", rows);
    return Singa("predict runs/t new.csv");
  };
  for (const char* row : {"-2,0,0", "1,-2,0,0", "1,-2,0,0,"})
    EXPECT_TRUE(Says(predict(row).out, {"new.csv,1,0,"})) << row;
  EXPECT_TRUE(Says(predict("1,-2,0,").err, {"new.csv: row 1, column 4 is empty"}));
  const Outcome last = predict("1,2,0,1\n-2,2,0,0\n");
  EXPECT_TRUE(Says(last.err, {"new.csv: row 2", "-2, is no class"}));
  EXPECT_EQ(last.out, "");
}

}  // namespace
}  // namespace singa::test
