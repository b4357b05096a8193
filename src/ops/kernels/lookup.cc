#include "ops/kernels/lookup.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/ceil_divide.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

void RequireIds(const Tensor& ids, int64_t entries) {
  RequireShape("the ids", ids, {ids.size()});
  if (ids.device()->asynchronous()) return;
  const StoredElements values(ids);
  for (int64_t i = 0; i < ids.size(); ++i) {
    const int64_t place = i * ids.strides()[0];
    if (values.EntryAt(place, entries) >= 0) continue;
    Require(
        values.integers != nullptr || entries <= kExactFloats ||
            !(values.floats[place] >= kExactFloats),
        "it got an id of {} or more as a float32, which may have rounded it; read such ids from a "
        "field, as in srclayers: \"data:ids\"",
        kExactFloats);
    Fail("it got the id {}, and with a vocab_size of {} an id is a whole number from 0 to {}",
         values.integers != nullptr ? fmt::to_string(values.integers[place])
                                    : fmt::to_string(values.floats[place]),
         entries, entries - 1);
  }
}

void Widen(const Tensor& x, const Tensor& y) {
  constexpr int kWidth = 4096;
  BackendOf(x, y).RunRows({WidenRows{CeilDivide(x.size(), kWidth), kWidth, x.size(),
                                     StoredElements(x), y.device_data()}});
}

void LookUp(const Tensor& table, const Tensor& ids, const Tensor& y) {
  const int64_t width = table.defined() ? table.shape()[1] : y.shape()[1];
  RequireDense("what is looked up", y, {ids.size(), width});
  BackendOf(ids, y).RunRows(
      {LookUpRows{ids.size(), static_cast<int>(width), table.defined() ? table.shape()[0] : width,
                  ids.strides()[0], StoredElements(table), StoredElements(ids), y.device_data()}});
}

void LookUpBackward(const Tensor& ids, const Tensor& dy, const Sink& dtable) {
  if (!dtable) return;
  const Shape& table = dtable.tensor.shape();
  RequireDense("the gradient of what was looked up", dy, {ids.size(), table[1]});
  if (!dtable.adds()) Fill(dtable.tensor, 0);
  Backend& backend = BackendOf(ids, dy, dtable.tensor);
  if (backend.TryLookUpBackward(ids, dy, dtable.tensor)) return;
  backend.RunRows({LookUpBackwardRows{LookUpBackwardRows::kOwners, static_cast<int>(table[1]),
                                      table[0], ids.size(), ids.strides()[0], StoredElements(ids),
                                      dy.device_data(), dtable.tensor.device_data()}});
}

void NoteUsedRows(const Tensor& ids, const Sink& dtable, UsedRows& used) {
  if (!dtable.adds()) {
    float* const table = dtable.tensor.device_data();
    for (const int64_t row : used.rows())
      std::fill_n(table + row * used.width(), used.width(), 0.0F);
    used.Clear();
  }
  const StoredElements values(ids);
  for (int64_t i = 0; i < ids.size(); ++i)
    used.Add(values.EntryAt(i * ids.strides()[0], dtable.tensor.shape()[0]));
}

void RankLargest(const Tensor& x, const Tensor& indices) {
  RequireDense("what is ranked", x, {indices.shape()[0], x.shape()[1]});
  Require(indices.shape()[1] <= x.shape()[1], "{} has too few values to rank {}", x.shape(),
          indices.shape()[1]);
  BackendOf(x, indices)
      .RunRows(
          {RankRows{x.shape()[0], static_cast<int>(x.shape()[1]),
                    static_cast<int>(indices.shape()[1]), x.device_data(), indices.device_data()}});
}

}  // namespace singa::ops
