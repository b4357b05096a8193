#include <cmath>
#include <numeric>

#include "support/command.h"
#include "tools/onnx_files.h"

namespace singa::test {
namespace {

using OnnxImportTest = OnnxTest;

/// y = x W, for an initializer "w" [2, 1] that the test adds.
std::string WithWeight(int type, const std::string& values) {
  return GraphBytes({2}, {{"MatMul", "product", {"x", "w"}, {"y"}}}) +
         Initializer("w", NumberField(1, 2) + NumberField(1, 1) + NumberField(2, type) + values);
}

std::string WithWeightIn(const std::string& location, const std::string& offset = "4") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return BytesField(13, BytesField(1, key) + BytesField(2, value));
  };
  return WithWeight(1, entry("location", location) + entry("offset", offset) + NumberField(14, 1));
}

const std::string float_bytes("skip\0\0\0\x40\0\0\x40\x40", 12);  // 2 and 3

std::string SmallCnn() {
  return GraphBytes({1, 1, 2},
                    {{"Conv", "/body/body.0/Conv", {"x", "onnx::Conv_7"}, {"image"}},
                     {"Shape", "", {"image"}, {"shape"}},
                     {"Gather", "", {"shape", "zero"}, {"batch"}},
                     {"Unsqueeze", "", {"batch", "axes"}, {"first"}},
                     {"Concat", "", {"first", "rest"}, {"flat"}, {{"axis", int64_t{0}}}},
                     {"Reshape", "", {"image", "flat"}, {"features"}},
                     {"Gemm", "", {"features", "fc.weight"}, {"y"}}},
                    {{"onnx::Conv_7", Constant::Of({1, 1, 1, 1}, {2})},
                     {"zero", Constant::OfIntegers({}, {0})},
                     {"axes", List({0})},
                     {"rest", List({-1})},
                     {"fc.weight", Constant::Of({2, 2}, {1, 0, 1, 1})}});
}

TEST_F(OnnxImportTest, AddsASoftmaxOnlyIfItIsAskedFor) {
  const float likelier = 1 / (1 + std::exp(-2.0F));
  EXPECT_THAT(Predict(SmallCnn(), {1, 2}), IsNear({6, 4}));
  EXPECT_TRUE(
      Says(ReadFile("net.safetensors"), {"kArrayInput", "\"body.0.weight\"", "\"fc.weight\""}));
  EXPECT_THAT(Predict(SmallCnn(), {1, 2}, {.classifies = true}), IsNear({likelier, 1 - likelier}));
  EXPECT_TRUE(Import(GraphBytes({2}, {{"Softmax", "", {"x"}, {"y"}}})).classifies);
  EXPECT_THAT(Predict(GraphBytes({2}, {{"LogSoftmax", "", {"x"}, {"y"}}}), {6, 4}),
              IsNear({std::log(likelier), std::log(1 - likelier)}));
  EXPECT_THAT(Predict(SmallCnn(), {1, 2}, {.until = "image"}), IsNear({2, 4}));
  EXPECT_TRUE(IsRefused(SmallCnn(), {"did you mean \"image\""}, {.until = "imag"}));
}

TEST_F(OnnxImportTest, AScaleLeavesWeightsAloneThatOthersRead) {
  const std::string graph =
      GraphBytes({1},
                 {{"MatMul", "", {"x", "two"}, {"h"}},
                  {"Identity", "", {"h"}, {"same"}},
                  {"Mul", "", {"same", "three"}, {"scaled"}},
                  {"Sub", "", {"scaled", "h"}, {"y"}}},
                 {{"two", Constant::Of({1, 1}, {2})}, {"three", Constant::Of({}, {3})}});
  EXPECT_THAT(Predict(graph, {1, -2}), IsNear({4, -8}));
}

TEST_F(OnnxImportTest, ARemainderIsExactWhereTheQuotientRoundsUp) {
  const std::string graph =
      GraphBytes({3}, {{"Mod", "", {"x", "tenth"}, {"y"}, {{"fmod", int64_t{1}}}}},
                 {{"tenth", Constant::Of({}, {0.1F})}});
  EXPECT_THAT(Predict(graph, {1, -1, 0.25F}), IsNear({0.1F, -0.1F, 0.05F}));
}

TEST_F(OnnxImportTest, ClipsAndPadsUnevenly) {
  const std::string graph =
      GraphBytes({1, 3},
                 {{"Clip", "", {"x"}, {"clipped"}, {{"min", -1.0F}, {"max", 6.0F}}},
                  {"Pad", "", {"clipped"}, {"y"}, {{"pads", Ints{0, 0, 2, 0, 0, 1}}}}},
                 {}, 6);
  EXPECT_THAT(Predict(graph, {-3, 2, 9}), IsNear({0, 0, -1, 2, 6, 0}));
}

TEST_F(OnnxImportTest, FindsALayerNormThatIsSpelledOut) {
  const onnx::Attributes last = {{"axes", Ints{-1}}};
  const std::string graph = GraphBytes({2},
                                       {{"ReduceMean", "", {"x"}, {"mean"}, last},
                                        {"Sub", "", {"x", "mean"}, {"d"}},
                                        {"Pow", "", {"d", "two"}, {"square"}},
                                        {"ReduceMean", "", {"square"}, {"variance"}, last},
                                        {"Add", "", {"variance", "epsilon"}, {"sum"}},
                                        {"Sqrt", "", {"sum"}, {"root"}},
                                        {"Div", "", {"d", "root"}, {"unit"}},
                                        {"Mul", "", {"unit", "w"}, {"scaled"}},
                                        {"Add", "", {"scaled", "w"}, {"y"}}},
                                       {{"two", Constant::Of({}, {2})},
                                        {"epsilon", Constant::Of({}, {3})},
                                        {"w", Constant::Of({2}, {2, 4})}},
                                       11);
  EXPECT_THAT(Predict(graph, {1, 3}), IsNear({1, 6}));
  EXPECT_EQ(Import(graph).layers, 3);
}

TEST_F(OnnxImportTest, ListsAllThatItLacksAtOnce) {
  Import(GraphBytes({2}, {{"Relu", "", {"x"}, {"y"}}}));
  const std::string earlier = ReadFile("net.safetensors");
  const Nodes nodes = {{"Det", "first", {"x"}, {"a"}},
                       {"Relu", "fine", {"a"}, {"b"}},
                       {"Det", "second", {"b"}, {"c"}},
                       {"Einsum", "trace", {"x"}, {"d"}, {{"equation", std::string("bii->b")}}},
                       {"Unique", "", {"c", "d"}, {"y"}}};
  EXPECT_TRUE(IsRefused(GraphBytes({3, 3}, nodes),
                        {"net.onnx: ", "Det, at the nodes \"first\", \"second\"\n",
                         "Unique, at the node that makes \"y\"",
                         "Einsum, at the node \"trace\": singa lacks the equation"}));
  EXPECT_TRUE(IsRefused(GraphBytes({3, kFree}, nodes), {"Det", "Unique"}));
  EXPECT_EQ(ReadFile("net.safetensors"), earlier);
}

TEST_F(OnnxImportTest, AsksForAShapeThatIsOpen) {
  const std::string graph =
      GraphBytes({1, onnx::Port::kFree}, {{"GlobalMaxPool", "", {"x"}, {"y"}}});
  EXPECT_TRUE(IsRefused(graph, {"--shape"}));
  EXPECT_TRUE(IsRefused(graph, {"[2, 3] do not fit"}, {.input_shape = {2, 3}}));
  EXPECT_THAT(Predict(graph, {1, 5, 2}, {.input_shape = {1, 3}}), IsNear({5}));
}

TEST_F(OnnxImportTest, ReadsHalfPrecision) {
  EXPECT_THAT(
      Predict(WithWeight(10, BytesField(9, std::string("\x00\xC1\x00\x02", 4))), {1, 0, 0, 32768}),
      IsNear({-2.5, 1}));
  EXPECT_THAT(Predict(WithWeight(16, NumberField(5, 0x4040) + NumberField(5, 0xBF80)), {1, 1}),
              IsNear({2}));
  EXPECT_TRUE(
      IsRefused(WithWeight(10, NumberField(5, 0x7C00) + NumberField(5, 0)), {"not finite"}));
  EXPECT_TRUE(IsRefused(WithWeight(1, BytesField(9, "short")), {"\"w\"", "5 bytes", "needs 8"}));
}

TEST_F(OnnxImportTest, ReadsWeightsOnlyFromItsOwnFolder) {
  WriteFile("in/net.data", float_bytes);
  WriteFile("outside.data", float_bytes);
  fs::create_symlink("../outside.data", "in/link.data");
  const auto import = [](const std::string& bytes, const char* model = "net.safetensors") {
    return [=] {
      WriteFile("in/net.onnx", bytes);
      ImportOnnx("in/net.onnx", model);
    };
  };
  import(WithWeightIn("net.data"))();
  EXPECT_THAT(OnCpu("net.safetensors").Predict(Floats{1, 10}), IsNear({32}));
  for (const std::string& location :
       Strings{"../outside.data", fs::absolute("outside.data"), "link.data", ""})
    EXPECT_TRUE(Refuses(import(WithWeightIn(location)), {"outside the ONNX file's folder"}));
  EXPECT_TRUE(Refuses(import(WithWeightIn("lost.data")), {"lost.data", "missing"}));
  EXPECT_TRUE(Refuses(import(WithWeightIn("net.data", "5")), {"cut off"}));
  EXPECT_TRUE(Refuses(import(WithWeightIn("net.data", "-1")), {"no number"}));
  for (const char* input : {"in/net.data", "in/net.onnx", "in/new/../net.onnx"})
    EXPECT_TRUE(Refuses(import(WithWeightIn("net.data"), input), {"its own input"}));
  EXPECT_EQ(ReadFile("in/net.data"), float_bytes);
}

TEST_F(OnnxImportTest, ADamagedFileIsRefusedOrGivesAModelThatLoads) {
  const std::string whole = SmallCnn();
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_TRUE(IsRefused(whole.substr(0, size), {"net.onnx: "})) << size;
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << at % 3));
    try {
      Import(bytes);
    } catch (const InputError&) {
      ++refused;
      continue;
    }
    EXPECT_GT(OnCpu("net.safetensors").output_size(), 0) << at;
  }
  EXPECT_GT(refused, whole.size() / 2);
  EXPECT_TRUE(IsRefused("PK\3\4", {"torch.onnx.export"}));
}

TEST_F(OnnxImportTest, TheCommandReportsAndBlames) {
  WriteFile("net.onnx", SmallCnn());
  const Outcome done = Singa("import net.onnx -o new/net.safetensors --no-classifier --json");
  EXPECT_EQ(done.status, 0) << done.err;
  EXPECT_TRUE(Says(done.out, {"\"classifies\":false", "\"input_shape\":[1,1,2]"}));
  EXPECT_TRUE(
      Says(Singa("export new/net.safetensors -o back.onnx").out, {"data: float [batch, 1, 1, 2]"}));
  EXPECT_EQ(Singa("import new/net.safetensors -o other").status, 2);
  EXPECT_EQ(Singa("export net.onnx -o other").status, 2);
  EXPECT_FALSE(fs::exists("other"));
}

TEST_F(OnnxImportTest, IntegersStayIntegers) {
  const auto by_two = [](const char* type) {
    return BytesOfGraph({{"x", {kFree, 4}, onnx::kInt64Type}}, {{"y"}},
                        {{type, "", {"x", "two"}, {"y"}}}, {{"two", List({2})}});
  };
  EXPECT_THAT(Predict(by_two("Div"), {1, 3, 5, -3}), IsNear({0, 1, 2, -1}));
  EXPECT_THAT(Predict(by_two("Mod"), {1, 4, 5, -3}), IsNear({1, 0, 1, 1}));
  EXPECT_TRUE(IsRefused(
      GraphBytes({1}, {{"Mul", "", {"n", "n"}, {"square"}}, {"Add", "", {"x", "square"}, {"y"}}},
                 {{"n", List({5001})}}),
      {"beyond 2^24"}));
}

TEST_F(OnnxImportTest, NoWindowStartsInThePadding) {
  const onnx::Attributes window = {{"kernel_shape", Ints{2}},
                                   {"strides", Ints{2}},
                                   {"pads", Ints{0, 1}},
                                   {"ceil_mode", int64_t{1}},
                                   {"count_include_pad", int64_t{1}}};
  EXPECT_THAT(
      Predict(GraphBytes({1, 4}, {{"AveragePool", "", {"x"}, {"y"}, window}}), {1, 2, 3, 4}),
      IsNear({1.5, 3.5}));
}

TEST_F(OnnxImportTest, FreesABatchThatIsWrittenIntoTheGraph) {
  const auto graph = [](const char* last, const onnx::Attributes& attributes) {
    return BytesOfGraph({{"x", {1, 4}}}, {{"y"}},
                        {{"Reshape", "", {"x", "shape"}, {"rows"}},
                         {"Concat", "", {"token", "rows"}, {"all"}, {{"axis", int64_t{1}}}},
                         {last, "", {"all"}, {"y"}, attributes}},
                        {{"shape", List({1, 2, 2})}, {"token", Constant::Of({1, 1, 2}, {9, 0})}});
  };
  const Floats samples = {1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_FALSE(Import(graph("ReduceMax", {{"axes", Ints{1}}})).per_sample);
  EXPECT_THAT(OnCpu("net.safetensors").Predict(samples), IsNear({9, 4, 9, 8}));
  // Over all axes, a larger batch would give each sample the others' values too.
  EXPECT_TRUE(Import(graph("ReduceMean", {})).per_sample);
  const Model model = Model::Load("net.safetensors", {.batch_size = 2});
  EXPECT_THAT(model.Predict(samples), IsNear({19.0F / 6, 35.0F / 6}));
}

TEST_F(OnnxImportTest, AMeanOverAllAxesNeverMixesSamples) {
  // On random rows of this size, it would be the same for any batch.
  const Nodes nodes = {{"Abs", "", {"x"}, {"a"}},
                       {"ReduceMax", "", {"a"}, {"peak"}},
                       {"Div", "", {"x", "peak"}, {"y"}}};
  EXPECT_TRUE(Import(BytesOfGraph({{"x", {1, 20000}}}, {{"y"}}, nodes)).per_sample);
  Floats samples(40000, 1);
  std::fill_n(samples.begin(), 20000, 5);
  EXPECT_EQ(Model::Load("net.safetensors", {.batch_size = 2}).Predict(samples), Floats(40000, 1));
}

TEST_F(OnnxImportTest, AnIntegerThatWouldBeRoundedIsNoId) {
  Import(BytesOfGraph(
      {{"x", {kFree, 1}, onnx::kInt64Type}}, {{"y"}},
      {{"Mul", "", {"x", "prime"}, {"a"}},
       {"Mod", "", {"a", "two"}, {"id"}},
       {"Gather", "", {"table", "id"}, {"y"}}},
      {{"prime", List({30011})}, {"two", List({2})}, {"table", Constant::Of({2, 1}, {5, 7})}}));
  EXPECT_THAT(OnCpu("net.safetensors").Predict(Floats{3}), IsNear({7}));
  EXPECT_TRUE(Refuses([] { OnCpu("net.safetensors").Predict(Floats{2999}); }, {"nan"}));
}

TEST_F(OnnxImportTest, ALengthIsNotTakenForTheBatchAndMayBeShort) {
  const onnx::Attributes pool = {{"kernel_shape", Ints{8}}, {"strides", Ints{8}}};
  Import(GraphBytes(
      {kFree, 1},
      {{"Transpose", "", {"x"}, {"a"}, {{"perm", Ints{0, 2, 1}}}},
       {"MaxPool", "", {"a"}, {"b"}, pool},
       {"Transpose", "", {"b"}, {"c"}, {{"perm", Ints{2, 0, 1}}}},
       {"ReduceMean", "", {"c"}, {"y"}, {{"axes", Ints{0}}, {"keepdims", int64_t{0}}}}}));
  EXPECT_THAT(OnCpu("net.safetensors")
                  .PredictFields({{"data:x", {.reals = Floats(24, 3), .lengths = {24}}}})
                  .begin()
                  ->second.reals,
              IsNear({3}));
  EXPECT_FALSE(
      Import(GraphBytes({kFree, 1},
                        {{"Shape", "", {"x"}, {"n"}, {{"start", int64_t{1}}, {"end", int64_t{2}}}},
                         {"Slice", "", {"positions", "zero", "n"}, {"some"}},
                         {"Add", "", {"x", "some"}, {"y"}}},
                        {{"positions", RandomWeight({10, 1}, "p")}, {"zero", List({0})}}))
          .per_sample);
}

TEST_F(OnnxImportTest, ResizesToTheNearestPixelsAsOnnxDoes) {
  Floats row(52);
  std::iota(row.begin(), row.end(), 0.0F);
  const onnx::Attributes nearest = {{"coordinate_transformation_mode", std::string("asymmetric")},
                                    {"nearest_mode", std::string("floor")}};
  const Floats picked =
      Predict(BytesOfGraph({{"x", {1, 1, 2, 26}}}, {{"y"}},
                           {{"Resize", "", {"x", "", "", "sizes"}, {"y"}, nearest}},
                           {{"sizes", List({1, 1, 2, 22})}}),
              row);
  for (int i = 0; i < 22; ++i)
    EXPECT_EQ(picked.at(i), std::floor(static_cast<float>(i) / (22.0F / 26))) << i;
}

TEST_F(OnnxImportTest, RefusesAFreeAxisWhoseRowsDependOnOneAnother) {
  EXPECT_TRUE(IsRefused(GraphBytes({3}, {{"Softmax", "", {"x"}, {"y"}, {{"axis", int64_t{0}}}}}),
                        {"is no batch"}));
  for (const int64_t reverse : {0, 1}) {
    const Nodes nodes = {{"CumSum", "", {"x", "axis"}, {"y"}, {{"reverse", reverse}}}};
    EXPECT_TRUE(IsRefused(GraphBytes({3}, nodes, {{"axis", List({0})}}), {"is no batch"}))
        << reverse;
  }
}

TEST_F(OnnxImportTest, ComputesEachRowAtItsOwnLength) {
  const ImportSummary made = Import(BytesOfGraph(
      {{"x", {kFree, kFree}}, {"gain:0", {kFree}, onnx::kInt64Type}}, {{"centred"}, {"mean"}},
      {{"ReduceMean", "", {"x"}, {"level"}, {{"axes", Ints{1}}}},
       {"Transpose", "", {"level"}, {"mean"}},
       {"Cast", "", {"gain:0"}, {"real"}, {{"to", onnx::kFloatType}}},
       {"Flatten", "", {"real"}, {"column"}},
       {"Sub", "", {"x", "level"}, {"rest"}},
       {"Mul", "", {"rest", "column"}, {"centred"}}}));
  EXPECT_EQ(made.inputs, (Strings{"x: float [batch, ?]", "gain: int64 [batch]"}));
  EXPECT_EQ(made.outputs, (Strings{"centred: float [batch, ?]", "mean: float [batch, 1]"}));
  const auto results =
      Model::Load("net.safetensors", {.outputs = {"centred", "mean"}})
          .PredictFields({{"data:x", {.reals = {1, 3, 2, 2, 8, 0, 10}, .lengths = {2, 3, 2}}},
                          {"data:gain", {.integers = {1, 2, 3}}}});
  EXPECT_THAT(results.at("centred").reals, IsNear({-1, 1, -4, -4, 8, -15, 15}));
  EXPECT_EQ(results.at("centred").lengths, (Ints{2, 3, 2}));
  EXPECT_THAT(results.at("mean").reals, IsNear({2, 4, 5}));

  WriteFile("rows.jsonl", R"({"x": [1, 3], "gain": 2}
                             {"x": [2, 2, 8], "gain": 1})");
  EXPECT_TRUE(Says(Singa("predict net.safetensors rows.jsonl --jsonl").out,
                   {"[-2.0,2.0]", "[-2.0,-2.0,4.0]"}));
}

}  // namespace
}  // namespace singa::test
