#pragma once

// A user's layer whose code a test writes in place.

#include <functional>
#include <string>

#include "singa/net/registry.h"

namespace singa::test {

class ScriptedLayer final : public Layer {
 public:
  using Script = std::function<void(ScriptedLayer&)>;

  struct Scripts {
    Script forward;
    Script backward = {};  ///< Empty means derived.
    Script setup = {};     ///< Empty means an output like input 0.
    LayerTraits traits = {.max_sources = LayerTraits::kAny};
    MemoryUse memory = {};
  };

  /// Registers a new type, and returns the fields of a layer that has it.
  static std::string Describe(const Scripts& scripts) {
    static int count = 0;
    const std::string name = "Scripted" + std::to_string(++count);
    Register({name, Extension::kLayer, scripts.traits, [scripts](const UserType::Arguments&) {
                return std::make_unique<ScriptedLayer>(scripts);
              }});
    return " user_type: '" + name + "' ";
  }

  explicit ScriptedLayer(Scripts scripts) : scripts_(std::move(scripts)) {}

  void Setup(const LayerProto& proto, Sources sources) override {
    scripts_.setup ? scripts_.setup(*this) : Layer::Setup(proto, sources);
  }
  MemoryUse Prepare() override { return scripts_.memory; }
  void ComputeFeature(bool /*training*/, Sources /*sources*/) override { scripts_.forward(*this); }
  void ComputeGradient(Sources sources) override {
    scripts_.backward ? scripts_.backward(*this) : Layer::ComputeGradient(sources);
  }

  using Layer::DeclareMetric, Layer::DeclareOutput, Layer::DeclareParam, Layer::DeclareSubLayer;
  using Layer::device, Layer::input, Layer::input_grad, Layer::input_shape, Layer::loss_scale;
  using Layer::output, Layer::output_grad, Layer::SetMean, Layer::workspace;

  Tensor kept;  ///< For a script to use.

 private:
  Scripts scripts_;
};

}  // namespace singa::test
