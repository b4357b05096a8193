// From pictures and masks, through `singa init`, to predicted masks.

#include <gmock/gmock.h>

#include "encoders/tiny_encoders.h"
#include "io/formats/image.h"
#include "support/command.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

class Segmentation : public TinyEncoders {
 protected:
  /// Diagonal stripes of three classes, each with a colour of its own.
  static int ClassAt(int y, int x, int seed) { return (y + x + 5 * seed) / (9 + seed % 4) % 3; }

  static void WritePair(const std::string& part, int height, int width, int seed) {
    WriteFile(fmt::format("set/{}/images/{}.png", part, seed),
              Png({height, width, 3, [&](int y, int x, int c) {
                     return (ClassAt(y, x, seed) == c ? 200 : 20) + (seed * 7 + y * x) % 31;
                   }}));
    WriteFile(
        fmt::format("set/{}/masks/{}.png", part, seed),
        Png({height, width, 1, [&](int y, int x, int) { return 100 * ClassAt(y, x, seed); }}));
  }

  /// Trains one step of the fixture's net, and compares the loss and each weight with PyTorch's.
  void ExpectPyTorchsStep() {
    const fs::path fixture = SINGA_SOURCE_DIR "/test/fixtures/segmentation";
    WriteFile("job.conf", fmt::format(R"(train_steps: 1 checkpoint_path: "{0}/before.safetensors"
      updater {{ type: kSGD learning_rate {{ base_lr: 1 }} }}
      neuralnet {{
        layer {{ name: "data" type: kArrayInput store_conf {{ path: "{0}/batch.npz" batchsize: 6 }} }}
        layer {{ name: "down" type: kConvolution convolution_conf {{ num_filters: 4 kernel: 3 stride: 2 pad: 1 }} }}
        layer {{ name: "up" type: kConvolutionTranspose convolution_conf {{
                 num_filters: 6 kernel: 3 stride: 2 pad: 1 output_pad: 1 groups: 2 dilation: 2 }} }}
        layer {{ name: "norm" type: kGroupNorm norm_conf {{ groups: 3 }} }}
        layer {{ type: kResize resize_conf {{ size: [5, 13] }} }} layer {{ type: kTanh }}
        layer {{ type: kResize resize_conf {{ size: [7, 4] align_corners: true }} }}
        layer {{ type: kResize resize_conf {{ size: [4, 5] method: kNearest }} }}
        layer {{ name: "head" type: kConvolutionTranspose convolution_conf {{ num_filters: 3 kernel: 2 stride: 2 }} }}
        layer {{ type: kDiceLoss dice_conf {{ ignore_label: 9 }} }}
        layer {{ type: kPixelSoftmaxLoss softmaxloss_conf {{ ignore_label: 9 class_weight: [0.5, 1, 2] }} }} }})",
                                      fixture.string()));
    double loss = NAN;
    RunOptions options{.folder = "run", .existing = ExistingRun::kOverwrite};
    options.on_report = [&](const Report& report) { loss = report.Find("loss").value_or(NAN); };
    Train({"precision=kFloat32"}, options);
    const io::TensorFile expected = io::ReadTensors(fixture / "after.safetensors");
    EXPECT_NEAR(loss, expected.tensors.at("loss").ToFloats().front(), 1e-5);
    for (const auto& [name, tensor] : io::ReadTensors("run/model.safetensors").tensors)
      EXPECT_TRUE(AllNear(tensor.ToFloats(), expected.tensors.at(name).ToFloats(), 1e-5)) << name;
    Train({"train_steps=0"});
    EXPECT_TRUE(AllNear(ResultsOf("run", fixture / "batch.npz", {.outputs = {"head"}}),
                        expected.tensors.at("scores").ToFloats(), 1e-5));
  }
};

TEST_F(Segmentation, TheOpsTakePyTorchsStepWithAnyNumberOfWorkers) {
  for (const int count : {0, 4}) {
    workers = count;
    ExpectPyTorchsStep();
  }
}

TEST_F(Segmentation, TheOpsTakePyTorchsStepOnAGpu) {
  SINGA_NEED_DEVICE(device = "simulated:0");
  ExpectPyTorchsStep();
}

TEST_F(Segmentation, TheBenchmarksUNetHasTheLossesOfTheCpuInBf16) {
  SINGA_NEED_DEVICE("simulated:0");
  fs::copy_file(SINGA_SOURCE_DIR "/bench/jobs/unet.conf", "job.conf");
  const auto losses = [&](const char* on, const char* precision) {
    std::vector<float> all;
    RunOptions options{.folder = "run", .existing = ExistingRun::kOverwrite};
    options.on_report = [&](const Report& report) {
      all.push_back(static_cast<float>(report.Find("loss").value_or(NAN)));
    };
    device = on;
    Train({precision, "train_steps=2", "disp_freq=1", "layer.data.store_conf.batchsize=2",
           "layer.mask.store_conf.batchsize=2", "layer.data.store_conf.shape=[3,32,32]",
           "layer.mask.store_conf.shape=[32,32]"},
          options);
    return all;
  };
  const std::vector<float> on_cpu = losses("cpu", "precision=kFloat32");
  EXPECT_TRUE(AllNear(losses("simulated:0", "precision=kBF16"), on_cpu, 0x1p-8 * on_cpu.at(0)));
}

TEST_F(Segmentation, AUNetLearnsMasksAndPredictsThemAtAnySize) {
  for (int seed = 0; seed < 20; ++seed) WritePair("train", 16, 24, seed);
  WritePair("test", 53, 70, 21);
  WritePair("test", 9, 11, 22);
  EXPECT_TRUE(Says(Init({.data = "set"}),
                   {"a U-Net for masks of 3 classes", "shape: [3, 16, 24]", "tile_scale: 1"}));
  Train({"train_steps=100"});
  const nlohmann::json report = nlohmann::json::parse(Singa("test run --json").out);
  int64_t pixels = 0;
  for (const nlohmann::json& each : report.at("classes")) {
    EXPECT_GT(each.at("iou").get<double>(), 0.9);
    pixels += each.at("samples").get<int64_t>();
  }
  EXPECT_EQ(pixels, 53 * 70 + 9 * 11);

  EXPECT_TRUE(Says(Singa("predict run set/test").err, {"-o predicted"}));
  EXPECT_TRUE(Says(Singa("predict run set/test -o set/test/masks").err, {"not an empty folder"}));
  EXPECT_TRUE(
      Says(Singa("predict run set/test -o set/test/images --overwrite").err, {"would replace it"}));
  EXPECT_TRUE(Says(Singa("predict run set/test -o out").out,
                   {"input,mask,share_0,share_100,share_200", "out/22.png"}));
  for (const std::string name : {"21.png", "22.png"}) {
    const io::Image mask = io::DecodeImage(ReadFile("out/" + name));
    const io::Image truth = io::DecodeImage(ReadFile("set/test/masks/" + name));
    ASSERT_EQ(mask.full, truth.full);
    size_t right = 0;
    for (size_t i = 0; i < truth.bytes.size(); ++i)
      right += mask.bytes.at(i) == truth.bytes[i] ? 1 : 0;
    EXPECT_GT(right, truth.bytes.size() * 95 / 100) << name;
  }
  Singa("report run -o report.html");
  EXPECT_TRUE(Says(ReadFile("report.html"), {"<th>IoU</th>", "The worst masks", "data:image/png"}));
  EXPECT_EQ(ExportOnnx("run", "net.onnx").inputs.size(), 1U);

  Train({"train_steps=12"});
  TrainWithBreak(5, {"train_steps=12"});
  EXPECT_TRUE(SameResults("run", "resumed"));
}

TEST_F(Segmentation, AListOfPairsAndEachConvolutionalEncoderGiveAUNet) {
  std::string list = "mask;path\n";
  for (int seed = 0; seed < 10; ++seed) {
    WritePair("a", 20, 40, seed);
    list += fmt::format("set/a/masks/{0}.png;set/a/images/{0}.png\n", seed);
  }
  WriteFile("pairs.csv", list);
  for (const std::string model : {"resnet", "convnext", "mobilenetv3_small_050"}) {
    Make(model);
    EXPECT_TRUE(
        Says(Init({.data = "pairs.csv", .from = model}), {"a U-Net on", "shape: [3, 32, 64]"}));
    Train({"train_steps=2"});
    EXPECT_THAT(notices, testing::Not(testing::HasSubstr("no effect")));
    const std::string picture = ReadFile("set/a/images/0.png");
    EXPECT_EQ(Model::Load("run").PredictMask(std::as_bytes(std::span(picture))).classes.size(),
              800U);
  }
  Make("vit");
  EXPECT_TRUE(Refuses([] { Init({.data = "pairs.csv", .from = "vit"}); },
                      {"needs a convolutional encoder"}));
}

TEST_F(Segmentation, LargePicturesAreTiledOnlyIfTheirObjectsWouldVanish) {
  const auto job_for = [](int stripe) {
    for (int i = 0; i < 6; ++i) {
      const Drawing stripes{400 + 8 * i, 800, 1,
                            [&](int, int x, int) { return (x + i) / stripe % 2 * 255; }};
      for (const char* kind : {"images", "masks"})
        WriteFile(fmt::format("set/{}/{}.png", kind, i), Png(stripes));
    }
    return Init({.data = "set"});
  };
  EXPECT_TRUE(Says(job_for(4), {"tile_scale: 1 "}));
  EXPECT_TRUE(Says(job_for(100), {"scaled to fit the net whole"}));
}

TEST_F(Segmentation, ObjectsWithTheirOwnNumbersAreOneClass) {
  const auto init = [](const Strings& categorical, const std::function<int(int, int)>& number) {
    for (int i = 0; i < 12; ++i) {
      const auto value = [&](int y, int x, int) { return x < 8 ? number(i, y / 4) : 0; };
      WriteFile(fmt::format("set/masks/{}.png", i), Png({24, 16, 1, value}));
      WriteFile(fmt::format("set/images/{}.png", i), Png(Drawing::Plain(24, 16, {i})));
    }
    return Init({.data = "set", .categorical = categorical});
  };
  const auto counted = [](int mask, int place) { return place <= 2 + mask % 4 ? place : 0; };
  EXPECT_TRUE(Says(init({}, counted), {"its own number", "0 (70.8%), 255 (29.2%)"}));
  EXPECT_TRUE(Says(init({"masks"}, counted), {"masks of 6 classes"}));
  EXPECT_TRUE(
      Says(init({}, [](int mask, int place) { return 6 * mask + place; }), {"masks of 2 classes"}));
  EXPECT_TRUE(Says(init({}, [](int, int place) { return place; }), {"masks of 6 classes"}));
  EXPECT_TRUE(Says(init({}, [](int mask, int place) { return std::min(place, 1 + mask % 3); }),
                   {"masks of 4 classes"}));
}

}  // namespace
}  // namespace singa::test
