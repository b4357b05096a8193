// Checks of attention's kernels. The layer would do without the fused one in silence, so here a GPU
// that has none fails.

#include <algorithm>

#include "ops/attention/method.h"
#include "ops/kernels/elementwise.h"
#include "ops/rows/rows.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

using Operands = ops::Attention::Operands;
using RowSizes = std::vector<int64_t>;

/// Heads of queries and of keys, of so many features each.
struct Heads {
  ops::Attention kernel;
  int64_t key_heads;
  int64_t size = 8;

  ops::AttentionProblem ProblemFor(int64_t rows, int64_t queries, int64_t keys) const {
    return {.kernel = kernel,
            .rows = rows,
            .queries = queries,
            .keys = keys,
            .width = kernel.heads * size,
            .key_width = key_heads * size,
            .backward = true};
  }
};

Device* FusingDevice(const Trial& trial) {
  return trial.device()->keeps_bfloat16() ? trial.device().get() : nullptr;
}

Workspace WorkspaceFor(const Trial& trial, const ops::AttentionMethod* method) {
  Require<Error>(method != nullptr,
                 "there is no fused kernel, so attention is slow; either the CUDA module was "
                 "built without cudnn-frontend, or CUDNN_FRONTEND_LOG_INFO=1 with "
                 "CUDNN_FRONTEND_LOG_FILE=stderr shows cuDNN's reason");
  return trial.WorkspaceFor(*method);
}

/// Makes the inputs, or with "d" before their names room for their gradients.
Operands OperandsFor(Trial& trial, const ops::AttentionProblem& problem, const Shape& queries,
                     int64_t keys, const std::string& prefix) {
  const auto make = [&](const char* name, int64_t positions, int64_t width) {
    const Shape shape{queries[0], positions, width};
    return prefix == "d" ? trial.Output(prefix + name, shape).tensor
                         : trial.Input(prefix + name, shape);
  };
  const int64_t width = problem.width;
  if (!problem.one_tensor) {
    return {make("q", queries[1], width), make("k", keys, problem.key_width),
            make("v", keys, problem.key_width)};
  }
  const Tensor all = make("qkv", keys, 3 * width);
  return {all.Slice(2, 0, width), all.Slice(2, width, 2 * width),
          all.Slice(2, 2 * width, 3 * width)};
}

/// Runs both passes. On the CPU, which leaves filler tokens alone, those get zeros.
void RunPasses(Trial& trial, const ops::AttentionProblem& problem, ops::AttentionMethod* method,
               const ops::Packing* packing) {
  const Shape queries = packing != nullptr ? Shape{1, problem.tokens, problem.width}
                                           : Shape{problem.rows, problem.queries, problem.width};
  const int64_t keys = packing != nullptr ? problem.tokens : problem.keys;
  const ops::AttentionMethod::Pass pass{
      problem.kernel, packing, OperandsFor(trial, problem, queries, keys, ""),
      trial.Output("y", queries).tensor, WorkspaceFor(trial, method)};
  const Operands dx = OperandsFor(trial, problem, queries, keys, "d");
  if (packing != nullptr && !trial.device()->asynchronous()) {
    for (const Tensor& result : {pass.y, dx.queries, dx.keys, dx.values})
      ops::Fill(result.Slice(1, packing->segments.back().end, problem.tokens), 0);
  }
  method->Forward(pass);
  method->Backward(pass, trial.Input("dy", queries), dx);
  trial.Keep("y", pass.y);
  trial.Keep("dq", dx.queries);
  trial.Keep("dk", dx.keys);
  trial.Keep("dv", dx.values);
}

void Attend(Trial& trial, ops::AttentionProblem problem, const std::vector<float>& lengths = {}) {
  trial.Begin("{} queries and {} keys in {} heads", problem.queries, problem.keys,
              problem.kernel.heads);
  problem.padded = !lengths.empty();
  if (problem.padded) {
    problem.kernel.padding =
        ops::Padding(trial.Upload("lengths", {problem.rows}, lengths, {.wide = true}));
  }
  RunPasses(trial, problem, ops::MakeDenseAttention(problem, FusingDevice(trial)).get(), nullptr);
}

/// Completes a packing that has its segments, with filler up to so many tokens.
void UploadLayout(Trial& trial, ops::Packing& packing, int64_t rows, int64_t shared,
                  int64_t tokens) {
  std::vector<float> owners(tokens, -1);
  std::vector<float> positions(tokens, 0);
  std::vector<float> starts(rows + 1, static_cast<float>(shared));
  for (const ops::Packing::Segment& segment : packing.segments) {
    for (int64_t i = 0; i < segment.size(); ++i) {
      owners[segment.begin + i] = static_cast<float>(segment.row);
      positions[segment.begin + i] = static_cast<float>(segment.position + i);
    }
    std::fill(starts.begin() + segment.row + 1, starts.end(), static_cast<float>(segment.end));
    packing.bucket.queries = std::max(packing.bucket.queries, segment.size());
    packing.bucket.keys =
        std::max(packing.bucket.keys, packing.BucketLengthFor(segment.position + segment.size()));
  }
  packing.rows = trial.Upload("rows", {tokens}, owners, {.wide = true});
  packing.positions = trial.Upload("positions", {tokens}, positions, {.wide = true});
  packing.starts = trial.Upload("starts", {rows + 1}, starts, {.wide = true});
}

/// Rows of these sizes after a shared prefix, of which a row could have `length` tokens.
void AttendPacked(Trial& trial, const Heads& heads, int64_t length, int64_t shared,
                  const RowSizes& sizes) {
  trial.Begin("{} rows after {} shared tokens", sizes.size(), shared);
  ops::Packing packing{.length = length};
  if (shared > 0) packing.segments.push_back({.end = shared});
  const int64_t rows = std::ssize(sizes);
  int64_t tokens = shared;
  for (int64_t row = 0; row < rows; tokens += sizes[row++])
    packing.segments.push_back({row, tokens, tokens + sizes[row], shared});
  packing.bucket.full = shared == 0 && tokens == rows * length;
  ops::AttentionProblem problem = heads.ProblemFor(rows, length, length);
  problem.tokens = packing.bucket.full ? tokens : tokens + 3;
  problem.most_padded_elements = 256 * problem.width;
  UploadLayout(trial, packing, rows, shared, problem.tokens);
  const auto method = trial.device()->asynchronous()
                          ? ops::MakePaddedAttention(problem, packing, FusingDevice(trial))
                          : ops::MakePackedAttention(problem);
  RunPasses(trial, problem, method.get(), &packing);
}

/// In each pass, each row gets so many more tokens.
void AttendCached(Trial& trial, const Heads& heads, int64_t capacity,
                  const std::vector<RowSizes>& passes) {
  trial.Begin("a cache of {} positions", capacity);
  const int64_t rows = std::ssize(passes.front());
  ops::AttentionProblem problem = heads.ProblemFor(rows, capacity, capacity);
  problem.tokens = 96;
  problem.backward = false;
  problem.cache = trial.Output("cache", {rows, capacity, 2 * problem.key_width}).tensor;
  ops::Fill(problem.cache, 0);
  const auto method = trial.device()->asynchronous()
                          ? ops::MakeCachedAttention(problem, FusingDevice(trial))
                          : ops::MakePackedAttention(problem);
  const Workspace workspace = WorkspaceFor(trial, method.get());
  RowSizes cached(rows, 0);
  for (size_t number = 0; number < passes.size(); ++number) {
    ops::Packing packing{.length = capacity};
    int64_t tokens = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t size = passes[number][row];
      if (size > 0) packing.segments.push_back({row, tokens, tokens + size, cached[row]});
      tokens += size;
      cached[row] += size;
    }
    const Shape queries{1, std::max(tokens, rows), problem.width};
    UploadLayout(trial, packing, rows, 0, queries[1]);
    const std::string pass = fmt::format("pass {}: ", number);
    const Tensor y = trial.Output(pass + "y", queries).tensor;
    method->Forward({problem.kernel, &packing,
                     OperandsFor(trial, problem, queries, queries[1], pass), y, workspace});
    trial.Keep(pass + "y", y.Slice(1, 0, tokens));
  }
}

ops::AttentionProblem InOneTensor(ops::AttentionProblem problem) {
  problem.one_tensor = true;
  return problem;
}

}  // namespace

void AddAttentionChecks(Catalog& catalog) {
  const auto add = [&](const std::string& name, const Trial::Body& body) {
    catalog.AgainstCpu(name, Precisions::kStorage, Rounding, body);
  };
  const Heads plain{{.heads = 3}, 3};
  const Heads causal{{.heads = 2, .causal = true}, 2, 16};
  const Heads grouped{{.heads = 6, .causal = true}, 2};
  const Heads sliding{{.heads = 2, .causal = true, .window = 4}, 1};
  add("Attention", [=](Trial& trial) {
    Attend(trial, InOneTensor(plain.ProblemFor(3, 21, 21)));
    Attend(trial, InOneTensor(causal.ProblemFor(2, 70, 70)));
    Attend(trial, plain.ProblemFor(2, 5, 19));
  });
  add("Attention, grouped heads and a window", [=](Trial& trial) {
    Attend(trial, grouped.ProblemFor(2, 37, 37));
    Attend(trial, sliding.ProblemFor(3, 21, 21));
  });
  add("Attention, padded", [=](Trial& trial) {
    Attend(trial, InOneTensor(plain.ProblemFor(4, 21, 21)), {21, 0, 1, 13});
    Attend(trial, grouped.ProblemFor(2, 37, 37), {9, 37});
  });
  add("Attention, packed", [=](Trial& trial) {
    AttendPacked(trial, grouped, 200, 5, {3, 140, 1, 17});
    AttendPacked(trial, sliding, 9, 0, {9, 2, 6});
    AttendPacked(trial, grouped, 24, 0, {24, 24});
    // These make several batches, of which the last lacks a row.
    AttendPacked(trial, plain, 100, 0, {3, 1, 60, 3, 2, 5, 9});
    AttendPacked(trial, causal, 100, 40, {2, 1, 3, 2, 2, 4, 1});
  });
  add("Attention, cached", [=](Trial& trial) {
    AttendCached(trial, grouped, 150, {{70, 3, 9}, {0, 20, 1}, {1, 1, 1}, {1, 0, 1}, {0, 1, 0}});
    AttendCached(trial, sliding, 20, {{6, 2}, {1, 1}, {3, 1}, {1, 1}});
  });
  if (!catalog.large()) return;
  add("Attention, large", [](Trial& trial) {
    const Heads heads{{.heads = 4, .causal = true}, 4, 64};
    Attend(trial, InOneTensor(heads.ProblemFor(4, 512, 512)));
    AttendPacked(trial, {heads.kernel, 2, 64}, 512, 30, {400, 129, 17});
  });
}

}  // namespace singa::self_test
