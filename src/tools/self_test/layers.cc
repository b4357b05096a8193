// The built-in layers against unfused ones on the CPU, and against unfused ones on the device.

#include "tools/self_test/net.h"

namespace singa::self_test {
namespace {

using Cases = std::vector<LayerCase>;

// One for the scalar kernels, and one for those that move packs or use tensor cores.
const Shape odd_images{3, 5, 7, 9};
const Shape even_images{2, 16, 6, 8};

/// The mask is computed from the input's shape, on the host, and from its values, on the device.
constexpr const char* kMaskedAttention = R"(kOnnx onnx_conf { source { name: "x" } output: "y"
    constant { name: "one" type: 7 values: "1" }
    node { op: "Shape" input: "x" output: "shape" }
    node { op: "Gather" input: ["shape", "one"] output: "length" }
    node { op: "Einsum" input: ["x", "x"] output: "pairs" attribute { name: "equation" text: "bqf,bkf->bqk" } }
    node { op: "Div" input: ["pairs", "length"] output: "scaled" }
    node { op: "Unsqueeze" input: ["scaled", "one"] output: "mask" }
    node { op: "Attention" input: ["x", "x", "x", "mask"] output: "y" attribute { name: "q_num_heads" integer: 2 } } })";

std::string Text(const std::string& name, const std::string& rest) {
  return fmt::format("layer {{ name: '{}' type: {} }}\n", name, rest);
}

/// A case of one layer. `rest` starts with its type, which `variant` follows in the name.
LayerCase One(const std::string& variant, std::vector<Shape> inputs, const std::string& rest,
              Precisions precisions = Precisions::kStorage) {
  const std::string type = rest.substr(0, rest.find(' '));
  return {.name = variant.empty() ? type : type + ", " + variant,
          .inputs = std::move(inputs),
          .layers = Text("y", rest),
          .precisions = precisions,
          .limit = type == "kConvolution" ? ConvolutionRounding : Rounding};
}

LayerCase Convolution(const std::string& variant, const Shape& input, const std::string& conf) {
  return One(variant, {input}, "kConvolution convolution_conf { " + conf + " }", Precisions::kAll);
}

LayerCase InnerProduct(const std::string& variant, const Shape& input, const std::string& conf) {
  return One(variant, {input}, "kInnerProduct innerproduct_conf { " + conf + " }",
             Precisions::kAll);
}

LayerCase Pooling(const std::string& variant, const Shape& input, const std::string& conf) {
  return One(variant, {input}, "kPooling pooling_conf { " + conf + " }");
}

/// Puts a ReLU after the layer "y" of a case, and gives it that name.
LayerCase Rectified(LayerCase c, const std::string& type = "kReLU") {
  c.layers.replace(c.layers.find("'y'"), 3, "'kink'");
  c.layers += Text("y", type);
  c.name += ", " + type.substr(1);
  return c;
}

LayerCase Residual(const std::string& variant, const Shape& shape) {
  return {.name = "kBatchNorm, " + variant + ", residual",
          .inputs = {shape, shape},
          .layers = Text("norm", "kBatchNorm srclayers: 'a'") +
                    Text("y", "kAdd srclayers: ['norm', 'b']")};
}

/// A loss or a metric of the ten scores "flat", which has no output to probe.
LayerCase Scoring(const std::string& variant, const std::string& rest) {
  LayerCase c = One(variant, {{24, 10}}, rest, Precisions::kFloat32);
  c.layers = Text("data", "kRandomInput store_conf { batchsize: 24 shape: 10 std_value: 128 }") +
             Text("flat", "kFlatten srclayers: 'a'") + c.layers;
  c.outputs = {};
  return c;
}

LayerCase ScoringPixels(const std::string& rest) {
  LayerCase c = One("", {{3, 4, 5, 7}}, rest + " srclayers: ['a', 'data'] loss_weight: 40",
                    Precisions::kFloat32);
  c.layers = Text("data",
                  "kRandomInput store_conf { batchsize: 3 shape: [5, 7] } "
                  "random_conf { values: kTokens num_classes: 4 }") +
             c.layers;
  c.outputs = {};
  return c;
}

/// Random whole numbers stand for a row with each kind of column.
LayerCase OfColumns() {
  LayerCase c = One("", {}, "kColumnEmbedding srclayers: 'data'");
  c.layers = Text("data", R"(kRandomInput store_conf { batchsize: 12 shape: 9 }
      random_conf { values: kIntegers high: 4 }
      table_conf { embedded: true feature { knot: [-1, 0, 1, 2] } feature { word_buckets: 4 }
                   feature { category: ['a', 'b'] } feature { category: ['a', 'b'] as_id: true } })") +
             c.layers;
  return c;
}

template <typename Value>
LayerCase With(Value LayerCase::* field, std::type_identity_t<Value> value, LayerCase c) {
  c.*field = std::move(value);
  return c;
}

LayerCase RowMajor(LayerCase c) {
  c.name += ", row-major";
  return With(&LayerCase::layout, Layout::kRowMajor, std::move(c));
}

Cases FusedCases() {
  return {Rectified(Convolution("1 channel", {3, 1, 11, 9}, "num_filters: 6 kernel: 5 pad: 2")),
          Rectified(Convolution("3 channels", {2, 3, 13, 13},
                                "num_filters: 8 kernel: 7 pad: 3 stride: 2")),
          Rectified(Convolution("no bias", even_images, "num_filters: 8 pad: 1 bias_term: false")),
          Rectified(InnerProduct("odd sizes", {7, 19}, "num_output: 11")),
          Rectified(InnerProduct("multiples of 8", {16, 40}, "num_output: 24")),
          Rectified(One("odd sizes", {odd_images}, "kBatchNorm")),
          Rectified(One("multiples of 8", {even_images}, "kBatchNorm")),
          Residual("multiples of 8", even_images),
          Rectified(One("wide range", {odd_images},
                        "kBatchNorm param { init { type: kConstant value: 6 } }"),
                    "kReLU6"),
          Rectified(Residual("odd sizes", odd_images)),
          Rectified(Residual("multiples of 8", even_images))};
}

Cases ProductCases() {
  return {Convolution("odd sizes", odd_images, "num_filters: 7 pad: 1"),
          Convolution("multiples of 8", even_images, "num_filters: 24 pad: 1"),
          RowMajor(Convolution("1x1", even_images, "num_filters: 8 kernel: 1")),
          Convolution("1x1, strided", even_images,
                      "num_filters: 8 kernel: 1 stride: 2 bias_term: false"),
          Convolution("strided", even_images, "num_filters: 8 pad: 1 stride: 2"),
          Convolution("dilated", even_images, "num_filters: 8 pad: 2 dilation: 2"),
          Convolution("grouped", even_images, "num_filters: 8 pad: 1 groups: 2"),
          Convolution("grouped, odd sizes", {2, 6, 5, 7}, "num_filters: 9 groups: 3"),
          Convolution("depthwise", even_images, "num_filters: 16 pad: 1 groups: 16"),
          Convolution("depthwise, doubling", odd_images, "num_filters: 10 groups: 5 stride: 2"),
          Convolution("unequal axes", odd_images,
                      "num_filters: 4 kernel_x: 2 kernel_y: 3 pad_y: 1 stride_y: 2 dilation_x: 3"),
          // Filters that another layer owns stay row-major.
          With(&LayerCase::range, {-0.5, 0.5},
               One("shared filters", {odd_images, {4, 45}},
                   "kConvolution srclayers: 'a' convolution_conf { num_filters: 4 } "
                   "param { share_from: 'b.input' }",
                   Precisions::kAll)),
          InnerProduct("of images", odd_images, "num_output: 10"),
          InnerProduct("transposed", {16, 40}, "num_output: 24 transpose: true bias_term: false")};
}

Cases WindowCases() {
  return {Pooling("MAX, odd sizes", odd_images, "pad: 1"),
          Pooling("MAX, multiples of 8", even_images, "kernel: 2"),
          Pooling("MAX, ceil_mode", even_images, "ceil_mode: true"),
          // Too many cells to number with a byte.
          Pooling("MAX, global", {2, 4, 19, 17}, "global: true"),
          Pooling("MAX, global, odd sizes", {2, 3, 19, 17}, "global: true"),
          Pooling("AVG, padded", even_images, "pool: AVG pad: 1 ceil_mode: true"),
          Pooling("AVG, padding left out", odd_images, "pool: AVG pad: 1 count_padding: false"),
          Pooling("AVG, unequal axes", odd_images, "pool: AVG kernel_x: 2 stride_x: 3 stride_y: 1"),
          RowMajor(Pooling("AVG, global", even_images, "pool: AVG global: true")),
          One("odd sizes", {odd_images}, "kBatchNorm"),
          One("multiples of 8", {even_images},
              "kBatchNorm batchnorm_conf { momentum: 0.4 epsilon: 0.1 }"),
          One("two axes", {{37, 264}}, "kBatchNorm"),
          One("many rows", {{5, 8, 33, 31}}, "kBatchNorm"),
          One("frozen", {even_images}, "kBatchNorm frozen: true"),
          // A variance from the sums of x and x^2 would be off by a hundred times the limit.
          With(&LayerCase::range, {30, 32},
               One("large mean", {even_images}, "kBatchNorm", Precisions::kFloat32)),
          One("odd sizes", {odd_images}, "kLRN lrn_conf { local_size: 3 alpha: 0.7 knorm: 2 }"),
          RowMajor(One("multiples of 8", {even_images}, "kLRN"))};
}

Cases OtherCases() {
  const Shape channels{even_images[0], even_images[1], 1, 1};
  const std::string both = " srclayers: ['a', 'b']";
  Cases cases = {
      One("approximate", {odd_images}, "kGELU gelu_conf { approximate: true }"),
      One("", {{7, 13}}, "kSoftmax", Precisions::kFloat32),
      One("three sources", {even_images, channels, even_images}, "kAdd srclayers: ['a', 'b', 'c']"),
      One("", {odd_images, odd_images}, "kMultiply" + both),
      RowMajor(One("broadcast", {even_images, channels}, "kMultiply" + both)),
      One("channels", {odd_images, {3, 2, 7, 9}},
          "kConcate concate_conf { concate_dim: 1 }" + both),
      RowMajor(One("batch", {even_images, even_images}, "kConcate" + both)),
      With(&LayerCase::outputs, {"y:0", "y:1"},
           One("", {even_images}, "kSlice slice_conf { slice_dim: 1 size: [4, 12] }")),
      One("", {odd_images}, "kReshape reshape_conf { shape: [7, -1] }"),
      Scoring("", "kSoftmaxLoss srclayers: ['flat', 'data']"),
      Scoring(
          "every option",
          "kSoftmaxLoss srclayers: ['flat', 'data'] loss_weight: 8 softmaxloss_conf { topk: 3 "
          "label_smoothing: 0.1 ignore_label: 2 class_weight: [1, 2, 3, 1, 0, 2, 1, 1, 4, 1] }"),
      ScoringPixels("kPixelSoftmaxLoss softmaxloss_conf { ignore_label: 2 }"),
      ScoringPixels("kDiceLoss dice_conf { ignore_label: 2 }"),
      Scoring("from kRandomInput", "kEuclideanLoss srclayers: ['flat', 'data'] loss_weight: 8"),
      Scoring("", "kMSELoss srclayers: ['flat', 'data'] loss_weight: 8"),
      Scoring("", "kMAELoss srclayers: ['flat', 'data'] loss_weight: 80"),
      Scoring("", "kHuberLoss srclayers: ['flat', 'data'] loss_weight: 80"),
      Scoring("", "kBinaryCrossEntropyLoss srclayers: ['flat', 'data'] loss_weight: 80"),
      With(&LayerCase::outputs, {"flat"},
           Scoring("", "kAccuracy srclayers: ['flat', 'data'] accuracy_conf { topk: 4 }"))};
  for (const char* type : {"kReLU", "kReLU6", "kLeakyReLU", "kSigmoid", "kTanh", "kSTanh", "kGELU",
                           "kSiLU", "kHardSwish", "kHardSigmoid", "kDropout", "kFlatten"}) {
    cases.push_back(One("", {even_images}, type));
  }
  return cases;
}

/// The layer "y" reads "data", which has 3 sequences of ids.
LayerCase OfTokens(const std::string& variant, const std::string& rest, int64_t length = 5,
                   int64_t vocabulary = 11) {
  LayerCase c = One(variant, {{3, length, 4}}, rest, Precisions::kFloat32);
  c.layers = Text("data", fmt::format("kRandomInput store_conf {{ batchsize: 3 shape: {} }} "
                                      "random_conf {{ values: kTokens num_classes: {} }}",
                                      length, vocabulary)) +
             c.layers;
  return c;
}

/// For a layer that gives "a" no gradient, which then gets one from a probe of its own.
LayerCase Opaque(LayerCase c) {
  c.outputs.emplace_back("a");
  return c;
}

/// Several products in a row, each of which adds its rounding.
LayerCase Chain(LayerCase c) {
  c.precisions = Precisions::kAll;
  c.limit = ChainRounding;
  c.range = {-1, 1};
  return c;
}

Cases SequenceCases() {
  const Shape sequences{3, 5, 12};
  const std::string padded = "srclayers: ['a', 'data'] ";
  const std::string stack =
      "recurrent_conf { hidden_size: 6 num_layers: 2 dropout_ratio: 0.2 bidirectional: true }";
  LayerCase rbm = One("", {{9, 14}}, "kRBMHid rbm_conf { hdim: 5 cd_k: 2 gaussian: true }",
                      Precisions::kFloat32);
  rbm.layers = Text("visible", "kRBMVis") + rbm.layers;
  rbm.name = "kRBMVis, kRBMHid";
  return {
      One("", {sequences}, "kDense innerproduct_conf { num_output: 8 }", Precisions::kAll),
      One("", {{2, 3, 300}}, "kLayerNorm"),
      One("multiples of 8", {{3, 7, 264}}, "kLayerNorm"),
      One("many rows", {{7, 301, 24}}, "kLayerNorm"),
      One("", {sequences}, "kRMSNorm"),
      Chain({.name = "kDense and kGELU",
             .inputs = {{2, 9, 16}},
             .layers = Text("up", "kDense innerproduct_conf { num_output: 24 }") +
                       Text("y", "kGELU gelu_conf { approximate: true }")}),
      Chain(One("", {sequences, sequences}, "kSwiGLU srclayers: ['a', 'b']")),
      Chain(One("groups, norms and a window", {{2, 21, 24}},
                "kGroupedAttention attention_conf { num_heads: 4 num_kv_heads: 2 head_size: 8 "
                "causal: true window: 9 qk_norm_epsilon: 1e-5 }")),
      Chain(One("groups", {{3, 21, 24}},
                "kGroupedAttention attention_conf { num_heads: 4 num_kv_heads: 2 head_size: 8 "
                "causal: true }")),
      One("", {sequences}, "kPositionEmbedding embedding_conf { max_length: 9 }"),
      One("mean", {sequences}, "kSequencePooling sequence_pooling_conf { skip: 1 }"),
      One("first", {sequences}, "kSequencePooling sequence_pooling_conf { method: kFirst }"),
      One("max", {sequences}, "kSequencePooling sequence_pooling_conf { method: kMax }"),
      One("", {odd_images},
          "kConvolutionTranspose convolution_conf { num_filters: 6 kernel: 3 stride: 2 pad: 1 }"),
      One("linear", {odd_images}, "kResize resize_conf { size: [20, 3] }"),
      One("nearest", {odd_images}, "kResize resize_conf { method: kNearest }"),
      Chain(One("", {even_images}, "kGroupNorm norm_conf { groups: 2 }")),
      Chain(OfColumns()),
      Chain(One("", {{6, 11}}, "kEnsemble ensemble_conf { members: 3 }")),
      Chain(One("", {{6, 3, 11}}, "kEnsembleHead innerproduct_conf { num_output: 2 }")),
      Chain(One("resized", {{2, 8, 3, 5}}, "kPatchTokens embedding_conf { max_length: 17 }")),
      Opaque(OfTokens("", "kEmbedding embedding_conf { feature_dim: 40 }")),
      Opaque(OfTokens("many ids", "kEmbedding embedding_conf { feature_dim: 260 }", 700, 41)),
      Opaque(OfTokens("", "kOneHot")),
      Chain(One("causal, two blocks", {{1, 130, 4}},
                "kAttention attention_conf { num_heads: 2 causal: true }")),
      Chain(One("heads of 8", {{3, 21, 24}}, "kAttention attention_conf { num_heads: 3 }")),
      Chain(One("heads of 16, causal", {{2, 70, 32}},
                "kAttention attention_conf { num_heads: 2 causal: true }")),
      Chain(OfTokens(
          "padded", "kAttention " + padded + "attention_conf { num_heads: 2 dropout_ratio: 0.2 }")),
      Chain(OfTokens("padded", "kLSTM " + padded + stack)),
      Chain(OfTokens("padded", "kGRU " + padded + stack)),
      Chain(One("", {sequences}, "kRNN recurrent_conf { hidden_size: 7 last_state: true }")),
      Chain(One("", {{4, 9}, {4, 5}}, "kGRUCell srclayers: ['a', 'b'] gru_conf { dim_hidden: 5 }")),
      Chain(One("", {{3, 2, 5, 8}, {3, 1, 8, 4}},
                "kOp srclayers: ['a', 'b'] op_conf { name: 'MatMul' }")),
      Chain(One("attention of three sources", {{2, 9, 16}, {2, 9, 16}, {2, 9, 16}},
                "kOp srclayers: ['a', 'b', 'c'] op_conf { name: 'Attention' }")),
      Chain(One("padding", {odd_images},
                "kOp op_conf { name: 'Pad' attribute { name: 'before' value: [0, 1, 2, 0] } "
                "attribute { name: 'after' value: [0, 0, 1, 3] } }")),
      Chain(One("attention with a mask", {{2, 130, 16}}, kMaskedAttention)),
      OfTokens("cross-entropy", "kOp srclayers: ['a', 'data'] op_conf { name: 'CrossEntropy' }", 5,
               4),
      Opaque(One("", {{5, 40}}, "kArgSort argsort_conf { topk: 3 }", Precisions::kFloat32)),
      Opaque(One("", {odd_images},
                 "kImagePreprocess rgbimage_conf { cropsize: 4 mirror: true scale: 0.5 }")),
      With(&LayerCase::outputs, {}, One("", {sequences}, "kDummy", Precisions::kFloat32)),
      With(&LayerCase::outputs, {}, rbm)};
}

/// A diverged run is noticed only if NaN gets through to the loss.
Cases NanCases() {
  // Kernels may differ in how far they spread a NaN within an image, so this one gets a whole
  // image.
  Cases cases = {With(&LayerCase::nans, even_images.Sample().elements(),
                      Rectified(Convolution("NaN", even_images, "num_filters: 8")))};
  for (LayerCase c :
       {Rectified(InnerProduct("NaN", {16, 40}, "num_output: 24")),
        Rectified(One("NaN", {even_images}, "kBatchNorm")),
        Pooling("MAX, NaN", even_images, "kernel: 2"), One("NaN", {even_images}, "kLRN"),
        One("NaN", {{7, 13}}, "kSoftmax", Precisions::kFloat32), One("NaN", {even_images}, "kReLU"),
        One("NaN", {even_images}, "kSigmoid"), One("NaN", {even_images}, "kTanh"),
        One("NaN", {even_images}, "kGELU")}) {
    cases.push_back(With(&LayerCase::nans, 1, std::move(c)));
  }
  return cases;
}

/// Mostly from ResNet-50.
Cases LargeCases() {
  const Shape stage{12, 64, 56, 56};
  return {
      Rectified(Convolution("large, 7x7", {4, 3, 224, 224},
                            "num_filters: 64 kernel: 7 pad: 3 stride: 2")),
      Convolution("large, 3x3", stage, "num_filters: 64 pad: 1"),
      Convolution("large, 1x1", {8, 1024, 14, 14}, "num_filters: 256 kernel: 1 bias_term: false"),
      Convolution("large, strided", {8, 256, 28, 28}, "num_filters: 256 pad: 1 stride: 2"),
      Convolution("large, 1x1, narrowing", {32, 256, 56, 56},
                  "num_filters: 64 kernel: 1 bias_term: false"),
      Convolution("large, 1x1, strided", {32, 256, 56, 56},
                  "num_filters: 512 kernel: 1 stride: 2 bias_term: false"),
      InnerProduct("large", {128, 2048}, "num_output: 1000"),
      Pooling("MAX, large", stage, "pad: 1 stride: 1"),
      Pooling("AVG, large", {32, 2048, 7, 7}, "pool: AVG global: true"),
      Rectified(Residual("large", stage)),
      Rectified(One("large, wide", {{16, 2048, 7, 7}}, "kBatchNorm")),
      One("large, odd sizes", {{16, 27, 55, 55}}, "kBatchNorm"),
      One("large", {{16, 96, 27, 27}}, "kLRN"),
      One("large", {{8, 512, 768}}, "kLayerNorm"),
      Chain(
          One("large", {{4, 512, 256}}, "kAttention attention_conf { num_heads: 4 causal: true }")),
      Opaque(OfTokens("large", "kEmbedding embedding_conf { feature_dim: 768 }", 4096, 5003)),
      Chain(One("large", {{32, 64, 64}}, "kLSTM recurrent_conf { hidden_size: 256 }"))};
}

void AddAgainstCpu(Catalog& catalog, const Cases& cases) {
  for (const LayerCase& c : cases) {
    catalog.Add(c.name, c.precisions, c.limit, [c](Rig& rig, Precision precision) {
      const std::vector<bool> kinks = FindKinks(rig, precision, c);
      const auto run = [&](const std::shared_ptr<Device>& device, bool fuse) {
        return Trial::Run(device, precision, [&](Trial& trial) { RunCase(trial, c, kinks, fuse); });
      };
      const Observations expected = run(rig.Reference(), false);
      return Compare(run(rig.Shared(precision), true), expected, c.nans > 0);
    });
  }
}

}  // namespace

void AddLayerChecks(Catalog& catalog) {
  for (const auto cases :
       {ProductCases, WindowCases, FusedCases, OtherCases, SequenceCases, NanCases}) {
    AddAgainstCpu(catalog, cases());
  }
  if (catalog.large()) AddAgainstCpu(catalog, LargeCases());
}

void AddFusionChecks(Catalog& catalog) {
  for (const LayerCase& c : FusedCases()) {
    catalog.Add(c.name, c.precisions, c.limit, [c](Rig& rig, Precision precision) {
      const std::vector<bool> kinks = FindKinks(rig, precision, c);
      const auto run = [&](bool fuse) {
        return Trial::Run(rig.Shared(precision), precision, [&](Trial& trial) {
          Require<Error>((RunCase(trial, c, kinks, fuse) > 0) == fuse, "fuse: {} had no effect",
                         fuse);
        });
      };
      const Observations expected = run(false);
      return Compare(run(true), expected);
    });
  }
}

}  // namespace singa::self_test
