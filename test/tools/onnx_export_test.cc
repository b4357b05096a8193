// scripts/check_onnx.py runs the graphs in ONNX Runtime. These tests need nothing but singa.

#include "io/formats/safetensors.h"
#include "onnx/read_back.h"
#include "support/command.h"
#include "tools/onnx_files.h"

namespace singa::test {
namespace {

constexpr const char* kModel = "run/model.safetensors";
constexpr const char* kImages = R"(
  layer { name: "data" type: kRandomInput random_conf { num_classes: 3 num_samples: 8 }
          store_conf { batchsize: 4 shape: [2, 6, 6] mean_value: [100, 140] std_value: 70
                       class_name: ["cat", "a \"dog\"", "émeu"] } })";
constexpr const char* kHead = R"(
  layer { type: kInnerProduct innerproduct_conf { num_output: 3 } } layer { type: kSoftmaxLoss })";

class OnnxExportTest : public OnnxTest {
 protected:
  static void Train(const std::string& layers, const std::string& more = "") {
    WriteFile("job.conf", more + " train_steps: 2 neuralnet { " + layers + " }");
    const Outcome outcome = Singa("train job.conf --out run --overwrite --device cpu --threads 1");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  static onnx::Graph Export(const fs::path& model = "run") {
    ExportOnnx(model, "net.onnx");
    return ReadOnnx("net.onnx");
  }

  static void ExpectRoundTrip() {
    Export();
    const Model model = OnCpu(kModel);
    Floats samples(3 * model.input_shape().elements());
    for (size_t i = 0; i < samples.size(); ++i) samples[i] = static_cast<float>(i * 37 % 256);
    EXPECT_THAT(Predict(ReadFile("net.onnx"), samples), IsNear(model.Predict(samples)));
  }
};

TEST_F(OnnxExportTest, LayersComeBackWithTheSameResults) {
  for (const char* layers : {
           R"(layer { residual: true
                layer { type: kConvolution convolution_conf { num_filters: 2 pad: 2 dilation: 2 } }
                layer { type: kBatchNorm } layer { type: kSiLU } }
              layer { type: kPooling pooling_conf { ceil_mode: true } } layer { type: kLRN })",
           R"(layer { type: kImagePreprocess rgbimage_conf { cropsize: 3 scale: 2 } }
              layer { type: kPooling pooling_conf { pool: AVG kernel: 2 pad: 1 } })",
           R"(layer { type: kPooling pooling_conf { pool: AVG pad: 1 ceil_mode: true } })",
           R"(layer { type: kOp op_conf { name: "Resize" attribute { name: "size" value: 26 } } }
              layer { type: kOp op_conf { name: "Resize" attribute { name: "size" value: 22 } attribute { name: "nearest" value: 1 } } }
              layer { type: kPooling pooling_conf { pool: AVG global: true } })",
           R"(layer { type: kReshape reshape_conf { shape: [8, 9] } }
              layer { type: kDense innerproduct_conf { num_output: 4 } } layer { type: kGELU }
              layer { type: kLayerNorm } layer { type: kGELU gelu_conf { approximate: true } }
              layer { type: kSTanh } layer { type: kDropout } layer { type: kLeakyReLU })",
           R"(layer { name: "cut" type: kSlice slice_conf { slice_dim: 2 size: [2, 4] } }
              layer { type: kConcate srclayers: ["cut:1", "cut:0"] concate_conf { concate_dim: 2 } })"}) {
    SCOPED_TRACE(layers);
    Train(std::string(kImages) + layers + kHead);
    ExpectRoundTrip();
  }
}

TEST_F(OnnxExportTest, HasAFreeBatchAndTheNamesOfTheClasses) {
  Train(std::string(kImages) + kHead);
  const onnx::Graph graph = Export();
  EXPECT_EQ(graph.inputs.at(0).shape, (Ints{onnx::Port::kFree, 2, 6, 6}));
  EXPECT_EQ(graph.outputs.at(0).shape, (Ints{onnx::Port::kFree, 3}));
  const std::string names = R"(["cat","a \"dog\"","émeu"])";
  EXPECT_EQ(graph.metadata.at("singa.class_names"), names);
  ImportOnnx("net.onnx", "back.safetensors");
  EXPECT_EQ(Export("back.safetensors").metadata.at("singa.class_names"), names);
}

TEST_F(OnnxExportTest, PredictsATablesTargetsInTheirOwnUnits) {
  io::TensorFile file;
  file.metadata = {{"singa.format_version", "1"}, {"singa.step", "0"}, {"singa.job", R"(neuralnet {
    layer { type: kTableInput store_conf { batchsize: 4 shape: 1 }
            table_conf { target: ["a", "b"] feature { name: "x" }
                         target_scale { name: "a" mean: 10 std: 2 }
                         target_scale { name: "b" mean: -1 std: 3 } } }
    layer { name: "fit" type: kInnerProduct innerproduct_conf { num_output: 2 bias_term: false } }
    layer { type: kEuclideanLoss } })"}};
  file.tensors["fit.weight"] = io::StoredTensor::FromFloats(Ints{2, 1}, Floats{1, 2});
  WriteFile("table.safetensors", io::SerializeTensors(file));
  EXPECT_TRUE(Says(Export("table.safetensors").metadata.at("singa.table_conf"), {"std: 3"}));
  EXPECT_THAT(Predict(ReadFile("net.onnx"), {1}), IsNear({12, 5}));
}

TEST_F(OnnxExportTest, ATableTakesItsColumnsAndComesBackAsOne) {
  std::string table = "when,serial,colour,price\n";
  for (int i = 0; i < 200; ++i) {
    table += fmt::format("2024-02-{} {:02}:30,{},{},{}.5\n", 21 + i / 24, i % 24,
                         i % 9 == 0 ? "" : std::to_string(1700000000.5 + i * 37 % 100),
                         Strings{"red", "green", "blue"}[i % 3], i % 3 * 10 + i * 37 % 100);
  }
  WriteFile("t.csv", table);
  for (const std::string task : {"regression", "forecast --horizon 2"}) {
    ASSERT_EQ(
        Singa("init --data t.csv --target price -o " + task.substr(0, 3) + ".conf --task " + task)
            .status,
        0);
    ASSERT_EQ(Singa("train " + task.substr(0, 3) +
                    ".conf --out run --overwrite --device cpu --set train_steps=20")
                  .status,
              0);
    const ExportSummary made = ExportOnnx("run", "net.onnx");
    EXPECT_THAT(made.inputs,
                testing::IsSupersetOf({"when: float64 [batch, 4]", "serial: float64 [batch, 1]",
                                       "colour: string [batch, 1]"}));
    EXPECT_LT(made.difference, 1e-5);
    ImportOnnx("net.onnx", "back.safetensors");
    const Strings theirs = Split(Singa("predict back.safetensors t.csv").out);
    const Strings ours = Split(Singa("predict run t.csv").out);
    ASSERT_EQ(theirs.size(), ours.size());
    const auto last_number = [](const std::string& line) {
      return std::stod(line.substr(line.rfind(',') + 1));
    };
    EXPECT_NEAR(last_number(theirs.back()), last_number(ours.back()), 1e-3) << task;
  }
}

TEST_F(OnnxExportTest, AnImportedNetTrainsFurther) {
  Train(std::string(kImages) + "layer { type: kConvolution convolution_conf { num_filters: 2 } }" +
        kHead);
  Export();
  ImportOnnx("net.onnx", "back.safetensors");
  const io::TensorFile before = io::ReadTensors("back.safetensors");
  WriteFile("more.conf", Replaced(before.metadata.at("singa.job"), "kArrayInput",
                                  "kRandomInput random_conf { num_classes: 3 }"));
  const Outcome outcome = Singa(
      "train more.conf --weights back.safetensors --set train_steps=1 --out more --device cpu");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const io::TensorFile after = io::ReadTensors("more/model.safetensors");
  ASSERT_EQ(before.tensors.size(), 4U);
  for (const auto& [name, tensor] : before.tensors) {
    EXPECT_NE(after.tensors.at(name).bytes, tensor.bytes) << name;
    EXPECT_THAT(after.tensors.at(name).ToFloats(),
                testing::Pointwise(testing::FloatNear(0.02F), tensor.ToFloats()))
        << name;
  }
}

TEST_F(OnnxExportTest, ExportsAUsersDefineAndRefusesAComputeFeatureByName) {
  const std::string plugin = SINGA_PLUGIN_DIR "/libmy_layers.so";
  const auto train = [&](const std::string& layers) {
    Train(kImages + layers + kHead, "plugin: \"" + plugin + "\"");
  };
  train(R"(layer { name: "mine" user_type: "Softsign" })");
  EXPECT_TRUE(
      Says(Singa("export run -o net.onnx").err, {"plug-in must be loaded", "\"mine\" (Softsign)"}));
  const Outcome outcome = Singa("export run -o net.onnx --plugin " + plugin);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_TRUE(
      Says(outcome.err, {"ONNX has no operator", "\"mine\" (Softsign)", "overrides Define"}));
  EXPECT_FALSE(fs::exists("net.onnx"));

  train(R"(layer { user_type: "Swish" } layer { type: kFlatten } layer { user_type: "SwiGLU" })");
  ASSERT_EQ(Singa("export run -o net.onnx --plugin " + plugin).status, 0);
  std::vector<fs::path> others;
  Strings types;
  for (const onnx::Operation& each : onnx::ReadGraph("net.onnx", others).operations)
    types.push_back(each.type);
  EXPECT_EQ(types, (Strings{"Sub", "Div", "Mul", "Sigmoid", "Mul", "Flatten", "Gemm", "Sigmoid",
                            "Mul", "Gemm", "Mul", "Gemm", "Gemm", "Softmax"}));
}

TEST_F(OnnxExportTest, TheBatchStaysFreeOnALaterAxis) {
  io::TensorFile file;
  file.metadata = {{"singa.format_version", "2"}, {"singa.step", "0"}, {"singa.job", R"(neuralnet {
    layer { type: kArrayInput store_conf { batchsize: 2 shape: [2, 3] } }
    layer { type: kOnnx onnx_conf { source { name: "x" } output: "y"
      constant { name: "sizes" shape: 3 type: 7 values: "1 6 -1" }
      node { op: "Transpose" input: "x" output: "a" }
      node { op: "Reshape" input: ["a", "sizes"] output: "b" }
      node { op: "Transpose" input: "b" output: "y" } } } })"}};
  WriteFile("moved.safetensors", io::SerializeTensors(file));
  const onnx::Graph graph = Export("moved.safetensors");
  EXPECT_EQ(graph.inputs.at(0).shape, (Ints{kFree, 2, 3}));
  EXPECT_THAT(
      onnx::Evaluate(graph, {{graph.inputs[0].name, Constant::Of({1, 2, 3}, {1, 2, 3, 4, 5, 6})}})
          .at(0)
          .reals,
      IsNear({1, 4, 2, 5, 3, 6}));
}

TEST_F(OnnxExportTest, ReadingBackFindsAGraphThatDiffersAlsoWithItsWeightsApart) {
  const Constant weight = RandomWeight({2000}, "w");
  const onnx::Graph graph{.opset = 17,
                          .inputs = {{"x", {1}}},
                          .outputs = {{"y"}},
                          .constants = {{"w", weight}},
                          .operations = {{"Mul", "", {"x", "w"}, {"y"}}}};
  const onnx::SerializedGraph bytes = onnx::SerializeGraph(graph, "net.onnx.data");
  EXPECT_EQ(onnx::ReadBack(bytes, {{{"x", Constant::Of({1}, {1})}}, {}, weight.reals}), 0);
  EXPECT_TRUE(
      Fails([&] { onnx::ReadBack(bytes, {{{"x", Constant::Of({1}, {1.01F})}}, {}, weight.reals}); },
            {"differ", "not written"}));
  EXPECT_LT(bytes.graph.size(), 1000U);
  WriteFile("net.onnx", bytes.graph);
  WriteFile("net.onnx.data", bytes.data);
  EXPECT_EQ(ReadOnnx("net.onnx").constants.at("w"), weight);
}

TEST_F(OnnxExportTest, LosesNothing) {
  Train(std::string(kImages) + kHead);
  Export();
  fs::copy("net.onnx", "other.onnx");
  const auto before = Fingerprint(".");
  for (const char* other : {"job.conf", "other.onnx", "run/checkpoint/step2/updater.safetensors"})
    EXPECT_TRUE(Refuses([&] { ImportOnnx("net.onnx", other); }, {other, "would be lost"}));
  EXPECT_TRUE(Refuses([] { ExportOnnx("run", kModel); }, {"its own input"}));
  EXPECT_TRUE(Refuses([] { ExportOnnx(kModel, "run"); }, {"this is a folder"}));
  // No lower, as LLVM's OpenMP runtime writes a file of that size before main.
  EXPECT_EQ(Singa("export run -o net.onnx", {.file_size_limit = 1024}).status, 1);
  EXPECT_EQ(Fingerprint("."), before);
  Damage(kModel);
  EXPECT_TRUE(Refuses([] { Export(); }, {kModel}));
}

}  // namespace
}  // namespace singa::test
