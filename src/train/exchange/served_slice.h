#pragma once

#include <memory>
#include <vector>

#include "train/exchange/server_protocol.h"
#include "train/update/update_recipe.h"

namespace singa {

/// The arithmetic of one slice on its server.
class ServedSlice {
 public:
  /// The recipe must outlive this. `updates` is how many the value has had. A `copy` has a master.
  ServedSlice(const ParamSlice& slice, const UpdateRecipe& recipe,
              const std::shared_ptr<Device>& cpu, int64_t updates, bool copy);

  int64_t size() const { return value_.size(); }
  size_t bytes() const { return value_.bytes(); }
  size_t num_slots() const { return slots_.size(); }
  /// Rises with every change of the value.
  int64_t version() const { return version_; }

  /// Takes the value from the first frame, and the slots from any others.
  void Load(Msg& msg);
  /// Appends a frame with the value, and optionally one per slot.
  void Store(Msg& msg, bool with_slots) const;
  /// `squared_norm` is that of the whole gradient, and only matters with clip_norm.
  void Update(const Tensor& gradient, int64_t step, double squared_norm);

  /// For a copy: appends a frame with its change since the last call.
  void StoreChange(Msg& msg);
  /// For a copy: takes the master's value, and keeps what has changed here since StoreChange.
  void Adopt(const Msg& merged);
  /// For a master.
  void AddChange(const Msg& change);

 private:
  const UpdateRecipe& recipe_;
  std::unique_ptr<ops::UpdatePlan> plan_;
  Tensor value_;
  Tensor base_;  // The value as far as the master knows of it.
  std::vector<Tensor> slots_;
  Tensor clock_, squared_norm_, zero_;
  int64_t updates_;
  int64_t version_ = 0;
};

}  // namespace singa
