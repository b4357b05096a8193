// The singa command as a user meets it: its output and its exit status.

#include <nlohmann/json.hpp>

#include <cmath>
#include <csignal>

#include "cluster/cluster_job.h"
#include "singa/core/version.h"
#include "singa/job/model.h"
#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;
using Cli = TinyJob;

/// The stdout of a command that must succeed.
std::string Output(const std::string& arguments) {
  const Outcome outcome = Singa(arguments + " --threads 1");
  EXPECT_EQ(outcome.status, 0) << arguments << "\n" << outcome.err;
  return outcome.out;
}

Json JsonOutput(const std::string& arguments) {
  const std::string out = Output(arguments + " --json");
  EXPECT_EQ(Split(out).size(), 1U) << out;
  return Json::parse(out);
}

TEST_F(Cli, HelpAndVersion) {
  const Outcome version = Singa("--version");
  EXPECT_EQ(version.status, 0);
  EXPECT_EQ(version.out, "singa " + std::string(Version()) + "\n");
  const Outcome help = Singa("--help");
  EXPECT_EQ(help.status, 0);
  for (const std::string command : {"train", "test", "predict", "check", "bench"}) {
    EXPECT_TRUE(Says(help.out, {"\n  " + command + " "}));
    EXPECT_TRUE(Says(Output(command + " --help"), {"singa " + command, "--set", "--json"}));
  }
}

TEST_F(Cli, BadInputExitsWith2AndAFewLinesOnStderr) {
  const std::map<std::string, std::string> cases = {
      {"trian job.conf", "\"trian\" is not a command"},
      {"train", "JOB"},
      {"train job.conf --bogus", "--bogus"},
      {"train job.conf --resume --overwrite", "--overwrite"},
      {"train job.conf --threads 0", "--threads"},
      {"train job.conf --device abacus", "abacus"},
      {"train job.conf --device=", "--device"},
      {"train job.conf --set sede=1", "did you mean \"seed\"?"},
      {"train job.conf --weights absent", "absent: cannot open"},
      {"train absent.conf", "absent.conf: cannot open"},
      {"check train-images", "train-images:1: this is not UTF-8 text, as it has a zero byte"},
      {"bench job.conf --set layer.data.store_conf.path=job.conf", "not an IDX file"},
      {"test job.conf", "job.conf: this is a job"},
      {"test test-images", "test-images: the file is damaged, or is not in safetensors format"},
      {"predict absent test-images", "absent: cannot open"}};
  for (const auto& [arguments, reason] : cases) {
    const Outcome outcome = Singa(arguments);
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
    EXPECT_TRUE(Says(outcome.err, {"singa: error: ", reason}));
    EXPECT_LE(Split(outcome.err).size(), 3U) << outcome.err;
  }
  EXPECT_EQ(Singa("").status, 2);
}

TEST_F(Cli, FailedRunExitsWith1) {
  const Outcome outcome = Singa("train job.conf --set updater.learning_rate.base_lr=1e38");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(Says(outcome.err, {"singa: error: step 1: the loss is not finite"}));
}

TEST_F(Cli, TrainPrintsResultsOnStdoutAndPlainLogsOnStderr) {
  const Outcome outcome = Singa("train job.conf --set test_freq=10 --set id=1", {{"TERM=xterm"}});
  EXPECT_EQ(outcome.status, 0);
  const Strings results = Split(outcome.out);
  ASSERT_EQ(results.size(), 2U) << outcome.out;
  EXPECT_TRUE(Says(results[0], {"Validation @ step 20  loss = ", "(20 samples)"}));
  EXPECT_TRUE(Says(results[1], {"Test @ step 20  loss = ", "accuracy = ", "(30 samples)"}));
  EXPECT_TRUE(Says(outcome.err, {"id has no effect", "243 trainable parameters", "Train @ step 4 ",
                                 "Test @ step 10 ", "runs/tiny/model.safetensors"}));
  EXPECT_TRUE(std::ranges::none_of(outcome.err, [](char c) { return c < ' ' && c != '\n'; }));
  EXPECT_TRUE(
      Output("test runs/tiny").starts_with(results[1].substr(0, results[1].find(" (")) + ", auc"));
}

TEST_F(Cli, TrainDrawsABarOnATerminal) {
  Command train("train job.conf --threads 1 --set train_steps=1000000000",
                {.environment = {"TERM=xterm"}, .terminal = true});
  EXPECT_TRUE(train.WaitFor(" samples/s, "));
  train.Signal(SIGINT);
  const Outcome outcome = train.Finish();
  EXPECT_TRUE(Says(outcome.err, {"\r[", "/1000000000  loss ", " left", "\r\x1b[KStopped"}));
  EXPECT_FALSE(Says(outcome.err, {"Train @"}));

  const Outcome dumb = Singa("train job.conf --out dumb", {{"TERM=dumb"}, true});
  EXPECT_TRUE(Says(dumb.err, {"Train @ step 4"}));
  EXPECT_FALSE(Says(dumb.err, {"\x1b"}));
}

TEST_F(Cli, JsonOfTrainAndTestIsTheMetricsLine) {
  // Otherwise the model folds batch norm, and so rounds differently.
  const Json train = JsonOutput("train job.conf --out run --set optimize.fuse=false");
  EXPECT_EQ(train.at("finished"), true);
  EXPECT_EQ(train.at("model"), "run/model.safetensors");
  const Json line = Json::parse(Split(ReadFile("run/metrics.jsonl")).back());
  EXPECT_EQ(line.at("phase"), "test");
  EXPECT_EQ(train.at("test"), line);
  Json tested = JsonOutput("test run/model.safetensors");
  for (const char* key : {"classes", "confusion", "auc", "average_precision", "f1", "log_loss"})
    EXPECT_EQ(tested.erase(key), 1U) << key;
  EXPECT_EQ(tested, line);
  EXPECT_EQ(JsonOutput("test run val-images").at("loss"), train.at("val").at("loss"));

  const Json fused = JsonOutput("train job.conf --out fused").at("test");
  EXPECT_NEAR(JsonOutput("test fused").at("loss"), fused.at("loss"), 1e-6);
}

TEST_F(Cli, WeightsStartAtStepZero) {
  Train({"step=500", "train_steps=510"}, {.folder = "base"});
  Edit("seed: 7", "step: 500");
  Output("train job.conf --out run --weights base/model.safetensors --set train_steps=5");
  EXPECT_EQ(Reports(), "train 0, train 4, val 5, test 5");
}

TEST_F(Cli, TestPredictAndModelGiveTheSameScores) {
  Train({"train_steps=3"});
  const Images images("test", 30);
  const std::vector<float> scores =
      Model::Load("run", {.device = {.threads = 1}}).Predict(images.ToFloats());
  const Strings csv = Split(Output("predict run test-images val-images"));
  const Json json = JsonOutput("predict run test-images").at("predictions");
  ASSERT_EQ(csv.size(), 51U);
  ASSERT_EQ(json.size(), 30U);
  EXPECT_EQ(csv[0], "input,row,class,p0,p1,p2");
  EXPECT_TRUE(csv[31].starts_with("val-images,1,"));

  double loss = 0;
  int right = 0;
  for (size_t row = 0; row < 30; ++row) {
    const std::vector<float> expected(&scores[3 * row], &scores[3 * row] + 3);
    const Strings cells = Split(csv[row + 1], ',');
    ASSERT_EQ(cells.size(), 6U);
    EXPECT_EQ(cells[1], std::to_string(row + 1));
    EXPECT_EQ((std::vector{std::stof(cells[3]), std::stof(cells[4]), std::stof(cells[5])}),
              expected);
    EXPECT_EQ(json[row].at("probabilities").get<std::vector<float>>(), expected);
    EXPECT_EQ(json[row].at("class_index").get<int>(), std::stoi(cells[2]));
    loss -= std::log(expected[images.labels[row]]) / 30;
    right += static_cast<int>(std::stoi(cells[2]) == images.labels[row]);
  }
  const Json test = JsonOutput("test run test-images");
  EXPECT_NEAR(test.at("loss").get<double>(), loss, 1e-6);
  EXPECT_DOUBLE_EQ(test.at("accuracy").get<double>(), right / 30.0);
}

TEST_F(Cli, PredictQuotesNamesAndCallsRegressionOutputsValues) {
  Train({"layer.loss.type=kEuclideanLoss", "layer.head.innerproduct_conf.num_output=1"});
  fs::copy_file("val-images", "a, \"b\"");
  const Outcome outcome = Command(Strings{"predict", "run", "a, \"b\""}, {}).Finish();
  EXPECT_TRUE(outcome.out.starts_with("input,row,y0\n\"a, \"\"b\"\"\",1,")) << outcome.out;
  EXPECT_EQ(JsonOutput("predict run val-images").at("predictions").at(0).at("values").size(), 1U);
}

TEST_F(Cli, CheckAndBenchDescribeAJobAndWriteNothing) {
  const auto before = Fingerprint(".");
  EXPECT_TRUE(Says(Output("check job.conf"), {"batchnorm1", "[8, 4, 4, 4]", "243 trainable", "FLOP",
                                              "50 training, 20 validation, 30 test", "MiB"}));
  const Json check = JsonOutput("check job.conf");
  EXPECT_EQ(check.at("layers").size(), 7U);
  EXPECT_EQ(check.at("layers").at(1).at("flops"), 2 * (8 * 4 * 4 * 4) * (3 * 3));

  EXPECT_TRUE(Says(
      Output("bench job.conf --seconds 0 --layers"),
      {"conv", "(wait for data)", "(update)", "GFLOP/s", "Of peak", "ms per step", "samples/s"}));
  const Json bench = JsonOutput("bench job.conf --seconds 0");
  EXPECT_EQ(bench.at("params"), 243);
  EXPECT_EQ(bench.at("flops_per_step"), check.at("flops_per_step"));
  EXPECT_TRUE(bench.at("ms_per_step").is_number());
  EXPECT_TRUE(bench.at("peak_rss_mb").is_number());
  EXPECT_EQ(Fingerprint("."), before);
}

TEST_F(Cli, BenchTracesEveryPassOfEveryLayerWithinItsStep) {
  const Json bench = JsonOutput("bench job.conf --seconds 0 --trace steps.json");
  double flops = 0;
  for (const Json& layer : bench.at("layers")) flops += layer.at("flops").get<double>();
  EXPECT_EQ(flops, bench.at("flops_per_step"));
  EXPECT_GT(bench.at("peak_flops_per_second"), 0);
  EXPECT_GT(bench.at("data_wait_ms"), 0);

  // A step is listed after its parts.
  const Json events = Json::parse(ReadFile("steps.json")).at("traceEvents");
  const size_t each = 2 * bench.at("layers").size() + 3;
  ASSERT_EQ(events.size(), 1 + each * bench.at("steps_timed").get<size_t>());
  const auto end = [](const Json& event) {
    return event.at("ts").get<double>() + event.at("dur").get<double>();
  };
  for (size_t i = 1; i < events.size(); ++i) {
    const Json& step = events[(i + each - 1) / each * each];
    EXPECT_EQ(step.at("name"), "step");
    EXPECT_GE(events[i].at("ts"), step.at("ts"));
    EXPECT_LE(end(events[i]), end(step));
  }
  EXPECT_EQ(events[3].at("name"), bench.at("layers")[1].at("name"));

  const Json twice =
      JsonOutput("bench job.conf --seconds 0 --trace steps.json --set updater.accumulate=2");
  EXPECT_EQ(twice.at("layers")[1].at("flops"), 2 * bench.at("layers")[1].at("flops").get<double>());
  EXPECT_EQ(Json::parse(ReadFile("steps.json")).at("traceEvents").size(),
            1 + (2 * each - 2) * twice.at("steps_timed").get<size_t>());
  EXPECT_TRUE(Ended(Singa("bench job.conf --seconds 9999 --trace no/steps.json"), 2,
                    {"no/steps.json: cannot write"}));
  const std::string job = ReadFile("job.conf");
  EXPECT_TRUE(
      Says(Singa("bench job.conf --trace job.conf").err, {"job.conf: this file is no trace"}));
  EXPECT_EQ(ReadFile("job.conf"), job);
}

TEST_F(Cli, EveryBenchJobChecksWithItsParameterCount) {
  const std::string small_batch = "layer.data.store_conf.batchsize=2";  // Some are sized for a GPU.
  std::map<std::string, int> counts;
  for (const auto& job : fs::directory_iterator(SINGA_SOURCE_DIR "/bench/jobs")) {
    Strings words = {"check", job.path(), "--json"};
    if (job.path().stem() != "unet") words.insert(words.end(), {"--set", small_batch});
    const Outcome outcome = Command(words, {}).Finish();
    EXPECT_EQ(outcome.status, 0);
    if (job.path().stem() == "pipeline") {
      EXPECT_EQ(outcome.err,
                "singa: note: the job would split its model over the workers of a "
                "group, and has only one; give --workers\n");
    } else if (job.path().stem() == "smollm2_lora") {
      EXPECT_TRUE(Says(outcome.err, {"no weights are loaded"}));
    } else {
      EXPECT_EQ(outcome.err, "");
    }
    counts[job.path().stem()] = Json::parse(outcome.out).at("params");
  }
  EXPECT_EQ(counts,
            (std::map<std::string, int>{{"mlp", 247766},           {"cnn", 421738},
                                        {"cifar_lrn", 85098},      {"resnet20", 272474},
                                        {"lstm", 876929},          {"gpt", 809856},
                                        {"pipeline", 112586},      {"depthwise", 320420},
                                        {"odd", 786184},           {"resnet50", 25557032},
                                        {"smollm2_lora", 4884480}, {"smollm2", 134515008},
                                        {"gpt2_small", 124439808}, {"minilm", 22717066},
                                        {"vit_small", 21669514},   {"convnext_atto", 3377730},
                                        {"mobilenet_v2", 2236682}, {"resnet18", 11181642},
                                        {"unet", 482788},          {"gpt2", 124475904}}));
}

}  // namespace
}  // namespace singa::test
