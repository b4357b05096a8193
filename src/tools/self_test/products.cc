// Checks of matrix products and of convolutions, below their layers.

#include "ops/kernels/affine.h"
#include "ops/kernels/matmul.h"
#include "ops/kernels/sliding.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

/// Of a [m, k] times b [k, n].
struct Sizes {
  int64_t m, k, n;
};

Tensor Factor(Trial& trial, const std::string& name, int64_t rows, int64_t columns, bool by_rows) {
  if (by_rows) return trial.Input(name, {rows, columns});
  return trial.Input(name, {columns, rows}).Transpose();
}

void Plain(Trial& trial, Sizes sizes) {
  const auto order = [](bool by_rows) { return by_rows ? "rows" : "columns"; };
  for (const bool a_by_rows : {true, false}) {
    for (const bool b_by_rows : {true, false}) {
      for (const Write write : kWrites) {
        trial.Begin("k = {}, a by {}, b by {}, {}", sizes.k, order(a_by_rows), order(b_by_rows),
                    NameOf(write));
        // As in a layer, where that product is the gradient of the weights.
        const Sink c = trial.Output("c", {sizes.m, sizes.n}, write, {.wide = !a_by_rows});
        ops::MatMul(Factor(trial, "a", sizes.m, sizes.k, a_by_rows),
                    Factor(trial, "b", sizes.k, sizes.n, b_by_rows), c);
        trial.Keep("c", c.tensor);
      }
    }
  }
}

/// Factors that are parts of wider matrices, and a result, all at odd addresses.
void OfViews(Trial& trial, Sizes sizes) {
  const auto [m, k, n] = sizes;
  for (const bool relu : {false, true}) {
    trial.Begin("k = {}{}", k, relu ? ", ReLU" : "");
    const Sink c = trial.Output("c", {m, n}, Write::kOverwrite, {.misaligned = true});
    ops::MatMul(trial.Input("a", {m, k + 3}).Slice(1, 1, k + 1),
                trial.Input("b", {k, n + 5}).Slice(1, 3, n + 3), c, {.relu = relu});
    trial.Keep("c", c.tensor);
  }
}

void WithEpilogue(Trial& trial, Sizes sizes) {
  struct Variant {
    const char* name;
    bool bias, relu;
    Write write = Write::kOverwrite;
    bool misaligned = false;  ///< Such a bias is added by a kernel of its own.
  };
  for (const Variant& variant :
       {Variant{"bias", true, false}, Variant{"ReLU", false, true},
        Variant{"bias and ReLU", true, true}, Variant{"bias and ReLU", true, true, Write::kAdd},
        Variant{"misaligned bias and ReLU", true, true, {}, true}}) {
    trial.Begin("k = {}, {}, {}", sizes.k, variant.name, NameOf(variant.write));
    const Sink c = trial.Output("c", {sizes.m, sizes.n}, variant.write);
    const Tensor bias = trial.Input("bias", {sizes.n}, {.misaligned = variant.misaligned});
    ops::MatMul(Factor(trial, "a", sizes.m, sizes.k, true),
                Factor(trial, "b", sizes.k, sizes.n, false), c,
                {.bias = variant.bias ? bias : Tensor(), .relu = variant.relu});
    trial.Keep("c", c.tensor);
  }
}

/// A linear map with its gradients, which in bf16 pads many outputs and finds the bias's gradient
/// in the weight's product.
void OfAffine(Trial& trial, Sizes sizes) {
  const auto [m, k, n] = sizes;
  for (const bool transposed : {false, true}) {
    trial.Begin("{} outputs{}", n, transposed ? ", transposed" : "");
    const Shape shape = transposed ? Shape{k, n} : Shape{n, k};
    const ops::Affine affine{trial.Input("weight", shape), trial.Input("bias", {n}), transposed,
                             nullptr, true};
    const Tensor x = trial.Input("x", {m, k});
    ops::WorkspaceAllocator room(trial.Output("y", {m * (n + 128)}).tensor);
    const Tensor y = ops::Affine::TakeOutputs(room, m, n, x.dtype());
    affine.Forward(x, y);
    trial.Keep("y", y);
    ops::Copy(trial.Input("dy", {m, n}), {y});
    const ops::Affine::Gradients params{
        trial.Output("dweight", shape, Write::kOverwrite, {.wide = true}),
        trial.Output("dbias", {n}, Write::kOverwrite, {.wide = true})};
    const Sink dx = trial.Output("dx", x.shape());
    affine.Backward(x, y, params, dx);
    trial.Keep("dweight", params.weight.tensor);
    trial.Keep("dbias", params.bias.tensor);
    trial.Keep("dx", dx.tensor);
  }
}

void WithGelu(Trial& trial, Sizes sizes) {
  const auto [m, k, n] = sizes;
  for (const bool biased : {false, true}) {
    for (const bool saves : {false, true}) {
      trial.Begin("k = {}{}{}", k, biased ? ", bias" : "", saves ? ", saving its input" : "");
      const ops::Affine affine{trial.Input("weight", {n, k}),
                               biased ? trial.Input("bias", {n}) : Tensor()};
      const Tensor y = trial.Output("y", {m, n}).tensor;
      const Tensor before = saves ? trial.Output("input", {m, n}).tensor : Tensor();
      affine.ForwardWithGelu(trial.Input("x", {m, k}), y, before);
      trial.Keep("y", y);
      if (saves) trial.Keep("input", before);
    }
  }
}

/// A GPU takes its 11 samples in parts of 4, 4 and 3.
void ConvolveInParts(Trial& trial) {
  const Form image{Layout::kChannelsLast};
  const Form filters{Layout::kChannelsLast, true};
  const Tensor x = trial.Input("x", {11, 8, 5, 6}, image);
  const ops::ConvolutionSpec spec{.input = x.shape(),
                                  .filters = 8,
                                  .window = {.y = {.kernel = 3}, .x = {.kernel = 3}},
                                  .dtype = x.dtype(),
                                  .most_elements = 1000,
                                  .input_grad = true,
                                  .param_grads = true};
  const auto plan = ops::ConvolutionPlan::Make(*trial.device(), spec);
  const Workspace workspace = trial.WorkspaceFor(*plan);
  const Tensor filter = trial.Input("filter", spec.FilterShape(), filters);
  const Tensor dy = trial.Input("dy", spec.OutputShape(), image);
  const Sink y = trial.Output("y", dy.shape(), Write::kOverwrite, image);
  const Sink dx = trial.Output("dx", x.shape(), Write::kOverwrite, image);
  const Sink dfilter = trial.Output("dfilter", filter.shape(), Write::kOverwrite, filters);
  plan->Forward(x, filter, {}, y.tensor, workspace);
  plan->BackwardParams(x, dy, dfilter, {}, workspace);
  plan->BackwardInput(filter, dy, dx, workspace);
  trial.Keep("y", y.tensor);
  trial.Keep("dx", dx.tensor);
  trial.Keep("dfilter", dfilter.tensor);
}

}  // namespace

void AddProductChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, void (*work)(Trial&, Sizes),
                       const std::vector<Sizes>& all) {
    catalog.AgainstCpu(name, Precisions::kAll, Rounding, [=](Trial& trial) {
      for (const Sizes& sizes : all) work(trial, sizes);
    });
  };
  const Sizes odd{5, 19, 7};
  const Sizes even{16, 40, 24};
  add("MatMul, odd sizes", Plain, {odd});
  add("MatMul, multiples of 8", Plain, {even});
  add("MatMul, thin", Plain, {{1, 33, 9}, {9, 17, 1}, {7, 1, 5}, {3, 0, 4}});
  add("MatMul of views", OfViews, {odd, even});
  add("MatMul with epilogue", WithEpilogue, {odd, even});
  add("MatMul with GELU", WithGelu, {odd, even});
  add("MatMul with a bias's gradient", OfAffine, {odd, even});
  add("MatMul of a padded vocabulary", OfAffine, {{9, 16, 1157}});
  catalog.AgainstCpu("Convolution in parts", Precisions::kAll, ConvolutionRounding,
                     ConvolveInParts);
  if (!catalog.large()) return;
  add("MatMul with GELU, large", WithGelu, {{512, 256, 1024}});
  add("MatMul with a bias's gradient, large", OfAffine, {{4096, 128, 256}, {256, 64, 5003}});
  // The second has a sum long enough to be split between blocks.
  add("MatMul, large", Plain, {{128, 512, 1000}, {32, 8192, 64}});
  add("MatMul with epilogue, large", WithEpilogue, {{128, 512, 1000}, {32, 8192, 64}});
}

}  // namespace singa::self_test
