// From a job's text and its overrides to a job that can run, or to an error that says where.

#include "singa/job.pb.h"
#include "singa/job/inspect.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

class JobFile : public TinyJob {
 protected:
  /// Changes the job, and expects an error at `place` in the changed text that says `parts`.
  void ExpectError(const std::string& from, const std::string& to, const std::string& place,
                   Strings parts) {
    const std::string sound = ReadFile("job.conf");
    Edit(from, to);
    parts.push_back(PlaceOf(place));
    EXPECT_TRUE(Refused({}, parts)) << to;
    EXPECT_FALSE(fs::exists("run")) << to;
    WriteFile("job.conf", sound);
  }
};

TEST_F(JobFile, MisspellingsGetTheirPlaceAndTheNearestName) {
  ExpectError("train_steps", "trian_steps", "trian_steps", {"did you mean \"train_steps\"?"});
  ExpectError("num_filters", "num_filter", "num_filter", {"did you mean \"num_filters\"?"});
  ExpectError("kAdam", "kAdan", "kAdan", {"did you mean \"kAdam\"?"});
  ExpectError("kReLU", "kRelu", "kRelu", {"did you mean \"kReLU\"?"});
  ExpectError("kReLU", "\"kReLU\"", "\"kReLU\"", {"write kReLU without quotes"});
  ExpectError("kVal", "[kVal, kTset]", "kTset", {"did you mean \"kTest\"?"});
  ExpectError("kBatchNorm", "kBatchNorm srclayers: \"covn\"", "srclayers",
              {"\"covn\"", "did you mean \"conv\"?"});
}

TEST_F(JobFile, SyntaxErrorsGetTheirPlace) {
  ExpectError("kernel: 3", "kernel: 3.5", "3.5", {"integer"});
  ExpectError("seed: 7", "seed: 7 }", "}", {"closes nothing"});
  ExpectError("seed: 7", "seed: 7 seed: 8", ": 8", {"\"seed\"", "multiple times"});
}

TEST_F(JobFile, UnclosedBraceIsFoundWhereItOpens) {
  ExpectError("kSoftmaxLoss }\n}", "kSoftmaxLoss }", "{\n  layer", {"never closed"});
  ExpectError("kReLU }", "kReLU", "{ type: kReLU", {"never closed"});
  ExpectError("change_freq: 8 } }", "change_freq: 8 }", "{ type: kStep", {"never closed"});
  ExpectError("kernel: 3 } }", "kernel: 3 }", "{ name: \"conv", {"never closed"});
}

TEST_F(JobFile, CycleIsSpelledOut) {
  ExpectError(
      "kConvolution", "kConvolution srclayers: \"relu1\"", "srclayers",
      {"cycle", "\"conv\" reads \"relu1\", which reads \"batchnorm1\", which reads \"conv\""});
}

TEST_F(JobFile, ShapesThatDoNotFitAreShown) {
  ExpectError("kernel: 3", "kernel: 7", "layer { name: \"conv",
              {"\"conv\"", "7x7", "[8, 1, 6, 6]"});
  ExpectError("type: kReLU", "type: kAdd srclayers: [\"conv\", \"data\"]", "layer { type: kAdd",
              {"[8, 4, 4, 4]", "[8, 1, 6, 6]"});
  ExpectError("batchsize: 8", "batchsize: 8 shape: [5, 5]", "shape", {"[5, 5]", "[6, 6]"});
}

TEST_F(JobFile, MissingFilesAreNamed) {
  ExpectError("\"test-images", "\"absent", "path: \"absent", {"no file \"absent\""});
  ExpectError("mean_value: 128", "mean_file: \"absent\"", "mean_file", {"no file \"absent\""});
  fs::remove("train-labels");
  EXPECT_TRUE(Refused({}, {PlaceOf("layer { name: \"loss"), "needs labels", "label_path"}));
}

TEST_F(JobFile, ValuesOutOfRangeSayTheRange) {
  ExpectError("0.25", "1", "dropout_ratio", {"is 1, and must be at least 0 and less than 1"});
  ExpectError("batchsize: 8", "batchsize: 0", "batchsize", {"must be at least 1"});
  ExpectError("std_value: 64", "std_value: 0", "std_value", {"must be more than 0"});
  ExpectError("0.02", "nan", "base_lr", {"must be finite"});
  ExpectError("seed: 7", "step: 21", "step: 21", {"after its end at step 20"});
}

TEST_F(JobFile, WhatIsMissingIsAskedFor) {
  EXPECT_TRUE(Refused({"train_steps="}, {"job.conf: ", "train_epochs or train_steps"}));
  EXPECT_TRUE(Refused({"layer.loss.type=kSoftmax"}, {"job.conf:", "needs a loss"}));
  WriteFile("job.conf", "# nothing\n");
  EXPECT_TRUE(Refused({}, {"job.conf: ", "no layers"}));
}

TEST_F(JobFile, FieldWithoutEffectGetsASingleNotice) {
  EXPECT_EQ(Read().notices(), Strings{});
  Edit("kReLU", "kReLU share_src_blobs: true");
  Edit("kBatchNorm", "kBatchNorm share_src_blobs: true");
  Edit("kAdam", "kAdam momentum: 0.9");
  Edit("seed: 7", "test_after: 3");
  Train();
  EXPECT_EQ(Split(notices),
            (Strings{PlaceOf("share_src") + "share_src_blobs has no effect in this singa",
                     PlaceOf("momentum") + "momentum has no effect with kAdam",
                     PlaceOf("test_after") + "test_after has no effect without test_freq"}));
}

TEST_F(JobFile, RecomputingGetsANoticeWhereItCannotAct) {
  Edit("neuralnet {", "neuralnet { recompute: true");
  EXPECT_TRUE(Says(Read().notices().at(0), {"recompute has no effect without residual blocks"}));
  Edit("layer { type: kReLU }", "layer { residual: true layer { type: kReLU } }");
  EXPECT_EQ(Read().notices(), Strings{});
  EXPECT_TRUE(Says(Read({"debug=true"}).notices().at(0), {"recompute has no effect with debug"}));
}

TEST_F(JobFile, OldSpellingsTrainAsTheNewOnes) {
  Edit("layer { type: kReLU }", R"(layer { name: "act" type: kTanh }
      layer { name: "pool" type: kPooling pooling_conf { pool: AVG pad: 1 count_padding: false } })");
  Train({}, {.folder = "new"});
  Edit("kConvolution", "kCConvolution");
  Edit("kTanh", "kActivation activation_conf { type: TANH }");
  Edit("kPooling", "kCudnnPool");
  Edit("count_padding: false", "");
  Train({}, {.folder = "old"});
  EXPECT_EQ(notices, "");
  EXPECT_TRUE(SameResults("old", "new"));

  Train({"layer.pool.type=kCPooling"}, {.folder = "padding counted"});
  EXPECT_NE(WeightsOf("padding counted/model.safetensors"), WeightsOf("new/model.safetensors"));
}

TEST_F(JobFile, ShareFromMayCarryTheOldPrefix) {
  Edit("layer { type: kReLU }", R"(
      layer { type: kCudnnConv convolution_conf { num_filters: 4 pad: 1 } param { name: "w" } }
      layer { type: kCudnnConv convolution_conf { num_filters: 4 pad: 1 }
              param { name: "w2" share_from: "0#w" } })");
  EXPECT_EQ(CheckJob(Read()).params, 243 + (4 * 4 * 3 * 3) + 4 + 4);
}

TEST_F(JobFile, RelativePathIsTriedInTheWorkingDirectoryThenBesideTheJob) {
  WriteFile("jobs/job.conf", ReadFile("job.conf"));
  Images("beside", 11).WriteIdx("jobs/train");
  EXPECT_EQ(CheckJob(Job::FromFile("jobs/job.conf")).train_samples, 50);
  fs::remove("train-images");
  EXPECT_EQ(CheckJob(Job::FromFile("jobs/job.conf")).train_samples, 11);
}

TEST_F(JobFile, CrlfTrailingSpacesAndBomReadAsTheCleanFileAndUtf16IsRefused) {
  const std::string expected = Read().ToString();
  std::string crlf;
  for (const std::string& line : Split(ReadFile("job.conf"))) crlf += line + " \t \r\n";
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : crlf) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  std::string cr = "# A comment must end with its line.\n" + ReadFile("job.conf");
  std::ranges::replace(cr, '\n', '\r');
  for (const std::string& text : {crlf, cr, "\xEF\xBB\xBF" + crlf}) {
    WriteFile("job.conf", text);
    EXPECT_EQ(Read().ToString(), expected);
  }
  for (const std::string& text : {little, big, little.substr(2)}) {
    WriteFile("job.conf", text);
    EXPECT_TRUE(Refused({}, {"job.conf:1: ", "save it as UTF-8"}));
  }
}

TEST_F(JobFile, ANoBreakSpaceIsNamed) {
  Edit("seed: 7", "seed:\u00A07");
  EXPECT_TRUE(Refused({}, {"job.conf:2:6: ", "no-break space"}));
}

TEST_F(JobFile, LikelyMistakesInTheNetGetANotice) {
  Train({"train_steps=0"});
  EXPECT_EQ(notices, "");
  Train({"train_steps=0", "layer.data@test.store_conf.std_value=1", "layer.head.srclayers=relu1",
         "layer.relu1.frozen=true"},
        {.folder = "other"});
  EXPECT_TRUE(
      Says(notices, {"its mean and std are not those of the training input",
                     "\"dropout1\": nothing reads its output", "frozen has no effect with kReLU"}));
}

TEST_F(JobFile, AnEvaluationThatReportsNothingIsRefused) {
  EXPECT_TRUE(Refused({"layer.loss.include=kTrain"}, {"nothing to report", "kVal"}));
}

TEST_F(JobFile, TheReadersOfASliceGetTheSamePartsInEveryPhase) {
  Edit("  layer { type: kBatchNorm }", R"(
    layer { name: "cut" type: kSlice slice_conf { slice_dim: 1 num_slices: 2 } }
    layer { name: "aux" type: kInnerProduct include: kTrain innerproduct_conf { num_output: 3 } }
    layer { type: kSoftmaxLoss include: kTrain }
    layer { name: "body" srclayers: "cut" residual: true layer { type: kTanh } })");
  EXPECT_TRUE(Refused({}, {"\"aux\" is only in some phases", "\"cut:0\""}));
  // A residual block reads its source twice, and that is one part.
  Train({"layer.aux.srclayers=cut:1"}, {.folder = "dealt"});
  Train({"layer.aux.srclayers=cut:1", "layer.body.srclayers=cut:0"}, {.folder = "named"});
  EXPECT_EQ(WeightsOf("dealt/model.safetensors"), WeightsOf("named/model.safetensors"));
}

TEST_F(JobFile, SeveralClassesPerSampleAreRefused) {
  WriteFile("train-labels", Idx(kIdxByte, {50, 3}, std::string(150, '\0')));
  EXPECT_TRUE(Refused({}, {"one label for each sample", "[8, 3]"}));
}

class Override : public TinyJob {
 protected:
  /// Expects the overrides to do what changing `from` to `to` in the file does.
  static void ExpectAsEdit(const Strings& overrides, const std::string& from,
                           const std::string& to) {
    const std::string sound = ReadFile("job.conf");
    const std::string overridden = Read(overrides).ToString();
    Edit(from, to);
    EXPECT_EQ(overridden, Read().ToString());
    WriteFile("job.conf", sound);
  }
};

TEST_F(Override, SetsScalarsEnumsStringsAndMessages) {
  ExpectAsEdit({"seed=1", "seed=9"}, "seed: 7", "seed: 9");
  ExpectAsEdit({"updater.learning_rate.base_lr=5e-3"}, "0.02", "0.005");
  ExpectAsEdit({"updater.type=kAdamW"}, "kAdam", "kAdamW");
  ExpectAsEdit({"name=a b=c"}, "tiny", "a b=c");
  ExpectAsEdit({"name=\"a\\tb\""}, "tiny", "a\\tb");
  ExpectAsEdit({"optimize.fuse=false"}, "seed", "optimize { fuse: false } seed");
  ExpectAsEdit({"updater.learning_rate.step_conf={change_freq: 3}"}, "gamma: 0.5 change_freq: 8",
               "change_freq: 3");
}

TEST_F(Override, ReplacesAWholeList) {
  for (const char* list : {"1,6,6", "[1, 6, 6]"}) {
    ExpectAsEdit({"layer.data@train.store_conf.shape=36",
                  std::string("layer.data@train.store_conf.shape=") + list},
                 "batchsize", "shape: [1, 6, 6] batchsize");
  }
  ExpectAsEdit({"layer.loss.srclayers=[\"head\", \"data\"]"}, "kSoftmaxLoss",
               R"(kSoftmaxLoss srclayers: "head" srclayers: "data")");
}

TEST_F(Override, FindsLayersByWrittenOrAutomaticName) {
  ExpectAsEdit({"layer.conv.convolution_conf.num_filters=9"}, "num_filters: 4", "num_filters: 9");
  ExpectAsEdit({"neuralnet.layer.conv.frozen=true"}, "kConvolution", "kConvolution frozen: true");
  ExpectAsEdit({"layer.dropout1.dropout_conf.dropout_ratio=0.1"}, "0.25", "0.1");
}

TEST_F(Override, ReachesEveryLayerOfANameUnlessAPhaseIsGiven) {
  const Job job =
      Read({"layer.data.store_conf.batchsize=2", "layer.data@val.store_conf.batchsize=3",
            "layer.data@train.store_conf.batchsize=4"});
  const auto& layers = job.proto().neuralnet().layer();
  EXPECT_EQ(layers[0].store_conf().batchsize(0), 4);
  EXPECT_EQ(layers[1].store_conf().batchsize(0), 3);
  EXPECT_EQ(layers[2].store_conf().batchsize(0), 2);
}

TEST_F(Override, ReachesIntoBlocks) {
  Edit("layer { type: kReLU }", R"(layer { name: "outer" repeat: 2
      layer { layer { type: kGELU } } shortcut { name: "side" type: kSiLU } })");
  ExpectAsEdit({"layer.outer.repeat=3"}, "repeat: 2", "repeat: 3");
  ExpectAsEdit({"layer.outer.side.frozen=true"}, "kSiLU", "kSiLU frozen: true");
  for (const char* path : {"layer.outer.block1.gelu1", "layer.outer.layer.block1.layer.gelu1"}) {
    ExpectAsEdit({path + std::string(".gelu_conf.approximate=true")}, "kGELU",
                 "kGELU gelu_conf { approximate: true }");
  }
}

TEST_F(Override, PicksAParamByItsNumber) {
  ExpectAsEdit({"layer.head.param.0.lr_scale=2"}, "kInnerProduct",
               "kInnerProduct param { lr_scale: 2 }");
  ExpectAsEdit({"layer.head.param[1].wd_scale=0"}, "kInnerProduct",
               "kInnerProduct param { } param { wd_scale: 0 }");
}

TEST_F(Override, EmptyValueClears) {
  ExpectAsEdit({"seed="}, "seed: 7", "");
  ExpectAsEdit({"layer.dropout1.dropout_conf="}, "dropout_conf { dropout_ratio: 0.25 }", "");
}

TEST_F(Override, StepsAndEpochsReplaceEachOther) {
  ExpectAsEdit({"train_epochs=2"}, "train_steps: 20", "train_epochs: 2");
  Edit("train_steps: 20", "train_epochs: 2");
  ExpectAsEdit({"train_steps=5"}, "train_epochs: 2", "train_steps: 5");
}

TEST_F(Override, ErrorsQuoteTheOverride) {
  const std::map<std::string, std::string> cases = {
      {"seed", "FIELD=VALUE"},
      {"updater.momentun=1", "did you mean \"momentum\"?"},
      {"updater.type=adam", "did you mean \"kAdam\"?"},
      {"updater.weight_decay=lots", "lots"},
      {"updater.weight_decay=0,5", "one value"},
      {"seed=1 train_steps: 3", "one value"},
      {"train_steps=-1", "must be at least 0"},
      {"seed.low=1", "no fields of its own"},
      {"layer.haed.frozen=true", "did you mean \"head\"?"},
      {"layer.head=1", "name a field"},
      {"layer.head.param.lr_scale=1", "param.0"},
      {"layer.data@validation.store_conf.batchsize=1", "@train, @val or @test"},
      {"layer.data.store_conf.path=absent", "no file \"absent\""}};
  for (const auto& [assignment, reason] : cases) {
    EXPECT_TRUE(Refused({assignment}, {"--set " + assignment + ": ", reason}));
  }
}

}  // namespace
}  // namespace singa::test
