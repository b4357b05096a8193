// ONNX's own cases, which Debian's libonnx-testdata has. Each is imported and then predicted.

#include <fmt/ranges.h>

#include <cmath>
#include <regex>

#include "ops/onnx/interpreter.h"
#include "tools/onnx_files.h"

namespace singa::test {
namespace {

class OnnxConformanceTest : public OnnxTest {
 protected:
  void SetUp() override {
    if (!fs::exists(kCases)) GTEST_SKIP() << "it needs the package libonnx-testdata";
  }

  /// Returns the cases of that kind that are refused. Any other must give the right numbers.
  static Strings RefusedAmong(const char* kind, size_t& passed) {
    Strings refused;
    for (const std::string& name : NamesIn(fs::path(kCases) / kind)) {
      SCOPED_TRACE(name);
      try {
        passed += Run(fs::path(kCases) / kind / name) ? 1 : 0;
      } catch (const InputError& error) {
        refused.push_back(name + ": " + error.what());
      }
    }
    return refused;
  }

 private:
  static constexpr const char* kCases = "/usr/share/libonnx-testdata/data";

  static std::string TensorBytes(const fs::path& folder, const char* role, size_t index) {
    return ReadFile(folder / "test_data_set_0" / fmt::format("{}_{}.pb", role, index));
  }
  static Constant TensorIn(const std::string& bytes) {
    return onnx::ParseGraph({GraphBytes({}, {}) + Initializer("t", bytes), ""}).constants.at("t");
  }

  /// An input that decides a shape becomes a constant.
  static void ImportCase(const fs::path& folder, const onnx::Graph& graph) {
    std::string bytes = ReadFile(folder / "model.onnx");
    for (size_t tries = 0;; ++tries) {
      try {
        Import(bytes);
        return;
      } catch (const InputError& error) {
        std::cmatch match;
        if (!std::regex_search(error.what(), match, std::regex("input \"(.*)\" decides a shape")))
          throw;
        const auto port = std::ranges::find(graph.inputs, match.str(1), &onnx::Port::name);
        if (port == graph.inputs.end() || tries == graph.inputs.size()) throw;
        bytes += Initializer(port->name, TensorBytes(folder, "input", port - graph.inputs.begin()));
      }
    }
  }

  /// Returns false for a case whose results are random, or that stores bfloat16 as integers.
  static bool Run(const fs::path& folder) {
    const onnx::Graph graph = ReadOnnx(folder / "model.onnx");
    const std::string name = folder.filename();
    if (name.find("bernoulli") != std::string::npos || name.find("BFLOAT16") != std::string::npos)
      return false;
    ImportCase(folder, graph);
    ModelOptions options{.device = {.name = "cpu", .threads = 1}};
    for (size_t i = 0; graph.outputs.size() > 1 && i < graph.outputs.size(); ++i)
      options.outputs.push_back(graph.outputs[i].name);
    const Model model = Model::Load("net.safetensors", options);
    onnx::Graph used = ReadOnnx("net.onnx");
    used.Prune();
    std::map<std::string, FieldValues> inputs;
    for (size_t i = 0; i < used.inputs.size(); ++i) {
      const size_t place = std::ranges::find(graph.inputs, used.inputs[i].name, &onnx::Port::name) -
                           graph.inputs.begin();
      const Constant x = TensorIn(TensorBytes(folder, "input", place));
      const FieldSpec& spec = model.inputs().at(i);
      inputs[spec.name] =
          spec.integer ? FieldValues{.integers = x.integers} : FieldValues{x.ToFloats()};
    }
    const std::map<std::string, FieldValues> results = model.PredictFields(inputs);
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      EXPECT_TRUE(Agree(results.at(model.outputs()[i].name).reals,
                        TensorIn(TensorBytes(folder, "output", i)).ToFloats()))
          << i;
    return true;
  }

  /// Within the relative tolerance of ONNX's own runner, or the rounding of terms of about 1.
  static testing::AssertionResult Agree(const Floats& found, const Floats& wanted) {
    if (found.size() != wanted.size())
      return testing::AssertionFailure() << found.size() << " values";
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
      if (!(std::fabs(found[i] - wanted[i]) <= 1e-6F + 1e-3F * std::fabs(wanted[i])))
        return testing::AssertionFailure()
               << "value " << i << " is " << found[i] << ", not " << wanted[i];
    }
    return testing::AssertionSuccess();
  }
};

TEST(OnnxOperators, AreAllInTheManual) {
  const std::string manual = ReadFile(SINGA_SOURCE_DIR "/docs/onnx.md");
  for (const std::string& name : onnx::KnownOperators())
    EXPECT_TRUE(std::regex_search(manual, std::regex("[|,] " + name + "(,| \\|)"))) << name;
}

// These counts may only rise.

TEST_F(OnnxConformanceTest, TheCasesOfSingleOperators) {
  size_t passed = 0;
  const Strings refused = RefusedAmong("node", passed);
  EXPECT_GE(passed, 656U) << fmt::format("{}", fmt::join(refused, "\n"));
  EXPECT_GE(onnx::KnownOperators().size(), 134U);
}

TEST_F(OnnxConformanceTest, TheCasesFromPyTorch) {
  size_t passed = 0;
  EXPECT_THAT(RefusedAmong("pytorch-converted", passed),
              testing::Each(testing::StartsWith("test_Conv3d")));
  const Strings refused = RefusedAmong("pytorch-operator", passed);
  EXPECT_GE(passed, 110U) << fmt::format("{}", fmt::join(refused, "\n"));
}

}  // namespace
}  // namespace singa::test
