// Checks of matrix products.

#include "ops/kernels/matmul.h"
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
  if (!catalog.large()) return;
  // The second has a sum long enough to be split between blocks.
  add("MatMul, large", Plain, {{128, 512, 1000}, {32, 8192, 64}});
  add("MatMul with epilogue, large", WithEpilogue, {{128, 512, 1000}, {32, 8192, 64}});
}

}  // namespace singa::self_test
