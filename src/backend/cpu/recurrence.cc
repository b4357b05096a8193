// The samples of a batch do not depend on each other, so a thread takes its own through all the
// steps, and never waits for another.

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/gemm/gemm.h"
#include "backend/cpu/vector_loop.h"
#include "ops/rows/recurrent_pass.h"

namespace singa::cpu {
namespace {

using ops::CellBackwardRows;
using ops::CellForwardRows;
using ops::Lines;

/// One thread's share of a pass.
class Sweep {
 public:
  Sweep(InstructionSet set, const ops::RecurrentPass& pass, const float* packed, Part rows)
      : set_(set),
        pass_(pass),
        rows_(rows),
        k_(pass.weights.matrix().shape()[0]),
        n_(pass.weights.matrix().shape()[1]),
        weights_{packed, kPanel, k_ * kPanel} {}

  void Run(CellForwardRows cell) const {
    const bool apart = cell.cell == ops::Cell::kGru;
    for (int64_t step = 0; step < pass_.steps; ++step) {
      if (step > 0) Advance(cell, cell.y);
      const Product terms = apart ? Product{Own(cell.recurrent), n_, false, pass_.bias}
                                  : Product{Own(cell.gates), n_, true};
      MultiplyAndFetch(step, Own(cell.hidden_before), terms,
                       {cell.hidden_after, cell.memory_after, cell.y});
      for (int64_t row = rows_.begin; row < rows_.end; ++row) cell(row, VectorLoop{set_});
    }
  }

  void Run(CellBackwardRows cell) const {
    for (int64_t step = 0; step < pass_.steps; ++step) {
      if (step > 0) {
        const float* const later = Own(cell.recurrent);
        Advance(cell, cell.dy);
        AdvanceDense(cell.recurrent, cell.rows);
        MultiplyAndFetch(step, later, {Own(cell.dhidden), n_, true},
                         {cell.gates, cell.memory_before, cell.dy});
      }
      for (int64_t row = rows_.begin; row < rows_.end; ++row) cell(row, VectorLoop{set_});
    }
  }

 private:
  float* Own(const Lines& lines) const { return lines.At(rows_.begin); }

  void AdvanceDense(Lines& lines, int64_t rows) const {
    if (lines.data != nullptr) lines.data += pass_.direction * rows * lines.outer;
  }

  void Advance(ops::CellRows& cell, Lines& output) const {
    cell.time += pass_.direction;
    for (Lines* lines : {&cell.gates, &cell.hidden_before, &cell.hidden_after, &cell.memory_before,
                         &cell.memory_after})
      AdvanceDense(*lines, cell.rows);
    if (output.data != nullptr) output.data += pass_.direction * pass_.output_pitch;
  }

  /// The product needs little from memory, and the cell after it much, so it fetches that
  /// meanwhile.
  void MultiplyAndFetch(int64_t step, const float* a, const Product& c,
                        const std::array<Lines, 3>& wanted) const {
    const int64_t rows = rows_.end - rows_.begin;
    const int64_t width = TileColumns(set_);
    const int64_t tiles = CeilDivide(n_, width);
    const int64_t turns = tiles * CeilDivide(k_, kBlockDepth);
    std::array<Fetcher, 3> fetchers;
    for (size_t i = 0; i < wanted.size(); ++i) {
      // Rows that lie far apart are in a tensor that has the batch first.
      if (wanted[i].data != nullptr && wanted[i].outer <= std::max(k_, n_))
        fetchers[i] = {Own(wanted[i]), 0, rows * wanted[i].outer, turns};
    }
    for (int64_t i = 0; i < tiles; ++i) {
      // Going to and fro starts each step with the weights that are still in the cache.
      const int64_t j = (step % 2 == 0 ? i : tiles - 1 - i) * width;
      ForEachDepth(k_, c.From(0, j), [&](int64_t p, int64_t terms, const Product& part) {
        for (Fetcher& fetcher : fetchers) fetcher.Advance();
        Multiply(set_, {rows, std::min(width, n_ - j), terms}, {a + p, k_, 1}, weights_.From(p, j),
                 part);
      });
    }
  }

  InstructionSet set_;
  const ops::RecurrentPass& pass_;
  Part rows_;
  int64_t k_, n_;
  Panels weights_;
};

}  // namespace

bool CpuBackend::RunRecurrence(const ops::RecurrentPass& pass) {
  const Tensor& packed = pass.weights.packed();
  if (!packed.defined()) return false;
  const int64_t rows = std::visit([](const ops::CellRows& cell) { return cell.rows; }, pass.first);
  const int64_t floats = pass.weights.matrix().size();
  const int64_t cost = pass.steps * floats / kLanes;
  // Each thread reads all the weights in every step. For a few rows that takes longer than their
  // arithmetic, unless the weights stay in its cache.
  constexpr int64_t kCachedFloats = 1 << 16;
  if (loops_.threads() > 1 && rows < 2 * kTileRows * loops_.threads() && floats > kCachedFloats)
    return false;
  std::visit(
      [&, weights = packed.data()](const auto& first) {
        loops_.For(rows, cost,
                   [&](Part part) { Sweep(loops_.set(), pass, weights, part).Run(first); });
      },
      pass.first);
  return true;
}

}  // namespace singa::cpu
