// Each row of ops/catalog.cc, through a kOp layer. test/tools/op_export_test.cc exports them.

#include "backend/gpu_test.h"
#include "layers/layer_check.h"
#include "net/layer_state.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"
#include "support/op_examples.h"

namespace singa::test {
namespace {

using OperandKind = ops::ExampleOperand::Kind;

const ops::CatalogEntry* eager_entry = nullptr;

/// Computes that entry's example in ComputeFeature.
class EagerExample final : public Layer {
 public:
  static constexpr LayerTraits kTraits = {.max_sources = LayerTraits::kAny};

  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    for (size_t i = srclayers().size(); i < entry_.example.size(); ++i) {
      DeclareParam({.role = fmt::format("w{}", i),
                    .shape = entry_.example[i].shape,
                    .statistic = entry_.example[i].kind == OperandKind::kStatistic});
    }
    const auto& sizes = proto.reshape_conf().shape();
    DeclareOutput(Shape(std::vector<int64_t>(sizes.begin(), sizes.end())));
  }
  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    std::vector<Tensor> operands;
    operands.reserve(srclayers.size());
    for (size_t i = 0; i < srclayers.size(); ++i) operands.push_back(input(i));
    for (const Param* param : GetParams()) operands.push_back(param->data());
    Store(entry_.Call(operands, entry_.example_attributes), {output()});
  }

 private:
  const ops::CatalogEntry& entry_ = *eager_entry;
};
SINGA_REGISTER(EagerExample);

/// Puts out its source in bfloat16, where the device has that precision.
class Narrow final : public Layer {
 public:
  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return DType::kBFloat16; }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override { Store(output_grad(), input_grad()); }
};
SINGA_REGISTER(Narrow);

struct ExampleOptions {
  Layout layout = Layout::kRowMajor;
  /// With 2, one of the layers overwrites each gradient, and the other adds to it.
  int copies = 1;
  std::string layer = {};  ///< In the place of the kOp.
};

std::string ExampleNet(const ops::CatalogEntry& entry, const ExampleOptions& options = {}) {
  std::string text = RandomInput(4, {1});
  Names sources;
  for (size_t i = 0; i < entry.example.size() && IsSource(entry.example[i]); ++i) {
    const std::string source =
        Source(fmt::format("x{}", i), entry.example[i].shape, options.layout);
    const bool ids = entry.example[i].kind == OperandKind::kIds;
    text += ids ? source.substr(0, source.rfind('}')) + " frozen: true }" : source;
    text += fmt::format("layer {{ name: 'in{}' user_type: 'Narrow' }}", i);
    sources.push_back(fmt::format("'in{}'", i));
  }
  for (int copy = 0; copy < options.copies; ++copy) {
    text += fmt::format("layer {{ name: 'op{}' srclayers: [{}] {} ", copy, fmt::join(sources, ", "),
                        options.layer.empty() ? "type: kOp " + ExampleConf(entry) : options.layer);
    for (size_t i = sources.size(); copy > 0 && i < entry.example.size(); ++i)
      text += fmt::format("param {{ share_from: 'op0.w{}' }}", i);
    text += fmt::format("}} layer {{ name: 'dot{}' user_type: 'Dot' }}", copy);
  }
  return text;
}

/// Returns the output and every gradient.
NamedValues RunExample(const ops::CatalogEntry& entry, NeuralNet& net) {
  for (size_t i = 0; i < entry.example.size(); ++i) {
    const std::string name =
        IsSource(entry.example[i]) ? fmt::format("x{}.value", i) : fmt::format("op0.w{}", i);
    ParamOf(net, name).data().Assign(ExampleValues(entry.example[i], i));
  }
  Propagate(net);
  NamedValues results = GradientsOf(net);
  results["output"] = SeenBy(net, "dot0").values;
  return results;
}

bool HasGradient(const NeuralNet& net) { return net.layer("op0").state().runs_backward(); }

using OpCatalogTest = DeviceTest;
SINGA_ON_EVERY_DEVICE(OpCatalogTest);

TEST_P(OpCatalogTest, EachOpHasItsGradientAndGivesTheCpusResults) {
  Names constant;
  for (const ops::CatalogEntry& entry : ops::Catalog()) {
    for (const ExampleOptions& options : {ExampleOptions(), {Layout::kChannelsLast, 2}}) {
      const std::string text = ExampleNet(entry, options);
      SCOPED_TRACE(text);
      const auto net = Build(text);
      const auto plain = Build(text, {.device = Device::Open({.name = "cpu", .threads = 1}),
                                      .fuse = false,
                                      .reuse_memory = false});
      EXPECT_TRUE(Near(RunExample(entry, *net), RunExample(entry, *plain)));
      if (!HasGradient(*net)) {
        if (options.copies == 1) constant.emplace_back(entry.name);
      } else if (entry.name != "Floor") {  // Its slope is 0 wherever it has one.
        EXPECT_TRUE(MatchesFiniteDifferences(*net));
      }
    }
  }
  EXPECT_EQ(constant,
            (Names{"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "Detach",
                   "Sign", "ArgMax", "ArgMin", "OneHot", "UniformLike", "NormalLike"}));
}

TEST_P(OpCatalogTest, EachOpGivesTheSameInComputeFeature) {
  for (const ops::CatalogEntry& entry : ops::Catalog()) {
    SCOPED_TRACE(ExampleConf(entry));
    const auto defined = Build(ExampleNet(entry));
    eager_entry = &entry;
    const auto eager = Build(ExampleNet(
        entry, {.layer = fmt::format("user_type: 'EagerExample' reshape_conf {{ shape: {} }}",
                                     defined->layer("op0").shape().ToString())}));
    const NamedValues expected = RunExample(entry, *defined);
    EXPECT_TRUE(Near(RunExample(entry, *eager), expected));
  }
}

TEST_P(OpCatalogTest, AMisfitOfAKOpIsNamed) {
  const auto refuses = [&](const std::string& conf, const std::string& message) {
    return Refuses(
        [&] { Build(RandomInput(4, {3}) + "layer { type: kOp op_conf {" + conf + "} }"); },
        message);
  };
  EXPECT_TRUE(
      refuses("name: 'Sofplus'", "op_conf.name: layer \"op1\": there is no op \"Sofplus\"; did"));
  EXPECT_TRUE(
      refuses("name: 'Sum' attribute { name: 'axes' value: 1 }", "no attribute \"axes\"; did"));
  EXPECT_TRUE(
      refuses("name: 'Sum' attribute { name: 'axis' value: 0.5 }", "must be a whole number"));
  EXPECT_TRUE(
      refuses("name: 'Sum' attribute { name: 'axis' value: 0 }", "must stay the batch of 4"));
  EXPECT_TRUE(refuses("name: 'OneHot'", "needs attribute { name: \"classes\""));
  EXPECT_TRUE(refuses("name: 'Linear'", "Linear takes at least 2 sources and weights, and has 1"));
  EXPECT_TRUE(refuses("name: 'Exp' weight { name: 'w' shape: 3 }", "takes at most 1"));
  EXPECT_TRUE(refuses("name: 'Linear' weight { name: 'w' shape: [2, 4] }", "must be [outputs, 3]"));
}

using OpCatalogGpuTest = GpuTest;
SINGA_ON_EVERY_GPU(OpCatalogGpuTest);

TEST_P(OpCatalogGpuTest, EachOpInBfloat16IsWithinAFewRoundings) {
  constexpr double kRounding = 0x1p-8;
  const std::shared_ptr<Device> narrow = Open({.precision = Precision::kBF16});
  for (const ops::CatalogEntry& entry : ops::Catalog()) {
    const std::string text = ExampleNet(entry, {Layout::kChannelsLast, 2});
    SCOPED_TRACE(text);
    const auto net = Build(text, {.device = narrow});
    ASSERT_EQ(net->layer("in0").state().output(0).format.dtype, DType::kBFloat16);
    const NamedValues found = RunExample(entry, *net);
    for (const auto& [name, expected] :
         RunExample(entry, *Build(text, {.device = Device::Open({.name = "cpu"})})))
      EXPECT_TRUE(Near(found.at(name), expected, 6 * kRounding)) << name;
  }
}

}  // namespace
}  // namespace singa::test
