// What a run shows: its events, its worst mistakes and its report.

#include "singa/tools/run_report.h"

#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "cluster/cluster_job.h"
#include "io/formats/event_file.h"
#include "io/formats/image.h"
#include "io/formats/safetensors.h"
#include "singa/job/model.h"
#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using google::protobuf::UnknownFieldSet;

class SeeingARun : public TinyJob {
 protected:
  using Series = std::map<int64_t, float>;

  /// By tag, as TensorBoard keeps them: a start drops the steps from its own on.
  /// scripts/check_report.py has TensorBoard's own reader do the same, with the checksums.
  static std::map<std::string, Series> Scalars() {
    std::map<std::string, Series> scalars;
    for (const fs::path& path : io::EventFile::In("run")) {
      for (std::string rest = ReadFile(path); !rest.empty();) {
        uint64_t size = 0;
        std::memcpy(&size, rest.data(), sizeof(size));
        ReadEvent(rest.substr(12, size), scalars);
        rest.erase(0, size + 16);
      }
    }
    return scalars;
  }

  static std::string Page(const std::vector<fs::path>& runs) {
    return ReportRuns(runs, {.device = {.name = "cpu", .threads = 1}});
  }
  static size_t Count(const std::string& text, const std::string& part) {
    size_t count = 0;
    for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
      ++count;
    return count;
  }

 private:
  static void ReadEvent(const std::string& bytes, std::map<std::string, Series>& scalars) {
    UnknownFieldSet event;
    ASSERT_TRUE(event.ParseFromString(bytes));
    const auto step = static_cast<int64_t>(event.field(1).varint());
    if (event.field(2).number() == 7) {
      for (auto& [tag, series] : scalars) series.erase(series.lower_bound(step), series.end());
    }
    if (event.field(2).number() != 5) return;
    UnknownFieldSet summary;
    ASSERT_TRUE(summary.ParseFromString(std::string(event.field(2).length_delimited())));
    for (int i = 0; i < summary.field_count(); ++i) {
      UnknownFieldSet value;
      ASSERT_TRUE(value.ParseFromString(std::string(summary.field(i).length_delimited())));
      Series& series = scalars[std::string(value.field(0).length_delimited())];
      EXPECT_TRUE(series.emplace(step, std::bit_cast<float>(value.field(1).fixed32())).second);
    }
  }
};

TEST_F(SeeingARun, EventsHaveEveryReportAndTheNorms) {
  // With plain SGD, the last step moves a weight by its rate times its gradient.
  const Strings plain = {"updater={ type: kSGD learning_rate { base_lr: 0.5 } }", "disp_freq=1"};
  Train({plain[0], plain[1], "train_steps=3"}, {.folder = "before"});
  std::vector<Report> reports;
  Train({plain[0], plain[1], "train_steps=4"},
        {.on_report = [&](const Report& each) { reports.push_back(each); }});
  const auto scalars = Scalars();
  for (const Report& report : reports) {
    for (const auto& [name, value] : report.metrics)
      EXPECT_EQ(scalars.at(name + "/" + report.phase).at(report.step), static_cast<float>(value));
  }
  EXPECT_EQ(scalars.at("lr/train").size(), 4U);
  EXPECT_EQ(scalars.at("speed/samples_per_second").size(), 3U);
  EXPECT_GT(scalars.at("memory/process_mib").at(3), scalars.at("memory/tensors_mib").at(3));

  for (const std::string name : {"conv.weight", "head.weight", "head.bias"}) {
    const auto before = io::ReadTensors("before/model.safetensors").tensors.at(name).ToFloats();
    const auto after = io::ReadTensors("run/model.safetensors").tensors.at(name).ToFloats();
    double size = 0;
    double moved = 0;
    for (size_t i = 0; i < after.size(); ++i) {
      size = std::hypot(size, after[i]);
      moved = std::hypot(moved, after[i] - before[i]);
    }
    EXPECT_NEAR(scalars.at("weight_norm/" + name).at(3), size, 1e-5 * size);
    EXPECT_NEAR(scalars.at("gradient_norm/" + name).at(3), moved / 0.5, 1e-4 * moved);
  }
}

TEST_F(SeeingARun, AResumedRunsEventsAreThoseOfAWholeOne) {
  Edit("seed: 7", "seed: 7 checkpoint_freq: 6");
  const auto steady = [] {
    auto scalars = Scalars();
    std::erase_if(scalars, [](const auto& each) {
      return each.first.starts_with("speed") || each.first.starts_with("memory");
    });
    return scalars;
  };
  Train();
  const auto whole = steady();
  fs::remove("run/model.safetensors");
  for (const char* step : {"step12", "step18", "step20"})
    fs::remove_all(fs::path("run/checkpoint") / step);
  Resume();
  EXPECT_EQ(io::EventFile::In("run").size(), 2U);
  EXPECT_EQ(steady(), whole);

  WriteFile("run/events.out.tfevents.1.other", "somebody else's");
  Train({}, {.existing = ExistingRun::kOverwrite});
  EXPECT_EQ(io::EventFile::In("run").size(), 1U);
  EXPECT_TRUE(fs::exists("run/events.out.tfevents.1.other"));
}

TEST_F(SeeingARun, TheWorstMistakesAreTheSamplesWithWrongLabels) {
  Images images("test", 30);
  for (const int row : {4, 29}) images.labels[row] = 0;  // The second is in the short last batch.
  images.WriteIdx("test");
  Train();
  const Model model = Model::Load("run", {.device = {.name = "cpu"}});
  const std::vector<Mistake> mistakes = model.Test().mistakes;
  ASSERT_EQ(mistakes.size(), 2U);
  const std::vector<float> all = images.ToFloats();
  for (const Mistake& mistake : mistakes) {
    const int64_t row = mistake.taken_for == 1 ? 4 : 29;
    EXPECT_EQ(mistake.label, 0);
    EXPECT_TRUE(Says(mistake.source, {"test-", std::to_string(row + 1)}));
    EXPECT_EQ(mistake.sample, std::vector(all.begin() + row * 36, all.begin() + (row + 1) * 36));
    EXPECT_NEAR(mistake.probability, model.Predict(mistake.sample)[mistake.taken_for], 1e-5);
  }
  EXPECT_EQ(Count(Page({"run"}), "data:image/png;base64,iVBORw0KGgo"), 2U);
}

TEST_F(SeeingARun, AnImageSurvivesItsEncoding) {
  io::Image image(1, 2, 3);
  image.bytes = {1, 2, 3, 250, 251, 252};
  EXPECT_EQ(io::DecodeImage(io::EncodePng(image)).bytes, image.bytes);
}

TEST_F(SeeingARun, AReportComparesRunsByWhatDiffers) {
  Train();
  Train({"layer.conv.convolution_conf.num_filters=6", "updater.clip_norm=2"}, {.folder = "wide"});
  const auto before = Fingerprint(".");
  const std::string page = Page({"run", "wide"});
  EXPECT_EQ(Fingerprint("."), before);
  EXPECT_EQ(Count(page, "class=\"plot\""), 3U + 2) << "loss, accuracy, lr and calibrations";
  EXPECT_EQ(Count(page.substr(0, page.find("class=\"confusion\"")), "<circle"), 2U * (3 + 3 + 1));
  EXPECT_EQ(Count(page, "class=\"confusion\""), 2U);
  EXPECT_EQ(Count(page, ">Finished<"), 2U);
  EXPECT_TRUE(Says(page, {"<th>layer.conv.convolution_conf.num_filters</th><td>4</td><td>6</td>",
                          "<th>updater.clip_norm</th><td><small>left out</small></td><td>2</td>",
                          "[6, 4, 4]", "243 parameters"}));
  EXPECT_FALSE(Says(page, {"base_lr"}));
  EXPECT_FALSE(Says(page, {"http:"}) || Says(page, {"https:"}) || Says(page, {"<script"}));
}

TEST_F(SeeingARun, AReportWorksAtAnyMomentAndWithoutTheData) {
  Edit("seed: 7", "seed: 7 checkpoint_after: 10 checkpoint_freq: 10");
  std::map<int64_t, std::string> pages;
  Train({}, {.on_step = [&](const RunProgress& now) {
          if (now.step == 1 || now.step == 6 || now.step == 15) pages[now.step] = Page({"run"});
        }});
  EXPECT_TRUE(Says(pages[1], {"Not finished", "There are no metrics yet", "kConvolution"}));
  EXPECT_TRUE(Says(pages[6], {"<polyline", "has not saved a checkpoint yet"}));
  EXPECT_TRUE(Says(pages[15], {"Not finished", "Test @ step 10 ", "Confusion matrix"}));

  WriteFile("run/metrics.jsonl", ReadFile("run/metrics.jsonl") + R"({"step": "x"})"
                                                                 "\n[1]\n"
                                                                 R"({"step": 21, "lo)");
  for (const char* data : {"train-images", "test-images"}) fs::remove(data);
  EXPECT_TRUE(
      Says(Page({"run"}), {"<polyline", "There is no test: ", "test-images", "kConvolution"}));
}

TEST_F(SeeingARun, AReportTellsWhetherTheRunHasFinishedAndWhatIsDamaged) {
  Train();
  fs::last_write_time("run/checkpoint/step20/model.safetensors",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  EXPECT_TRUE(Says(Page({"run"}), {">Finished<"}));
  TrainUntil(21, {"train_steps=30"}, ExistingRun::kResume);
  fs::remove_all("run/checkpoint/step21");
  EXPECT_TRUE(Says(Page({"run"}), {"Not finished"}));

  WriteFile("run/metrics.jsonl",
            R"({"step":100000,"phase":"train","tiny":5e-324,"near":0.9991,"deep":)" +
                std::string(200000, '[') + std::string(200000, ']') +
                R"(,"a":1,"b":2})"
                "\nrubbish\n"
                R"({"step":100100,"phase":"train","tiny":0,"near":0.99915})"
                "\n");
  EXPECT_TRUE(Says(Page({"run"}), {"run/metrics.jsonl:2: this line is no report; 1 such",
                                   ">100100<", ">0.99914<"}));
}

TEST_F(SeeingARun, TheOrderOfLayersIsASetting) {
  Train();
  Edit("layer { type: kReLU }", "");
  Edit("layer { type: kBatchNorm }", "layer { type: kReLU } layer { type: kBatchNorm }");
  Train({}, {.folder = "swapped"});
  EXPECT_TRUE(Says(Page({"run", "swapped"}), {"batchnorm1, relu1", "relu1, batchnorm1"}));
}

TEST_F(SeeingARun, NamesFromFilesStayText) {
  WriteFile("t.csv", "x,kind\n1,<b>a\n2,<b>a\n3,<b>a\n1,&c\n2,&c\n3,&c\n");
  WriteFile("job.conf", R"(train_steps: 2 updater { learning_rate { base_lr: 0.1 } } neuralnet {
      layer { type: kTableInput table_conf { target: "kind" }
              store_conf { path: "t.csv" batchsize: 2 validation_fraction: 0.5 } }
      layer { name: "<b>{0}" type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { type: kSoftmaxLoss } })");
  Train({}, {.folder = "\"><b>"});
  Train({"name=<b>"});
  const std::string page = Page({"\"><b>", "run"});
  EXPECT_TRUE(Says(page, {"<th>&#60;b&#62;a</th>", "<th>&#38;c</th>", "&#60;b&#62;{0}",
                          "&#34;&#62;&#60;b&#62;"}));
  EXPECT_EQ(Count(page, "<b>"), Count(page, "</b>"));
}

TEST_F(SeeingARun, TheCommandReplacesOnlyAReport) {
  Train();
  for (int time = 0; time < 2; ++time)
    EXPECT_TRUE(Ended(Singa("report run -o page.html --device cpu --no-test"), 0));
  EXPECT_FALSE(Says(ReadFile("page.html"), {"Confusion matrix"}));
  WriteFile("mine.html", "<!DOCTYPE html>");
  EXPECT_TRUE(Ended(Singa("report run -o mine.html"), 2, {"mine.html: this file is no report"}));
  EXPECT_TRUE(
      Ended(Singa("report run nowhere -o page.html"), 2, {"nowhere: this is no run folder"}));
  EXPECT_TRUE(Says(ReadFile("page.html"), {"<polyline"}));
}

}  // namespace
}  // namespace singa::test
