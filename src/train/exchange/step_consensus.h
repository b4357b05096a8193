#pragma once

#include <cstdint>
#include <map>

namespace singa {

/// Lets workers that are at different steps agree on one at which to save or stop, without any of
/// them waiting: each asks before every step, and a wish is granted at the first step that nobody
/// has asked about. Wishes are bits.
class StepConsensus {
 public:
  /// Whether a worker that asks before every step can have come to this one.
  bool Expects(int64_t step) const { return furthest_ < 0 || step <= furthest_ + 1; }

  int Decide(int64_t step, int wishes) {
    // Whoever has yet to come to a step that grants a wish keeps repeating it until then.
    for (auto granted = granted_.lower_bound(step); granted != granted_.end(); ++granted) {
      wishes &= ~granted->second;
    }
    pending_ |= wishes;
    if (step > furthest_) {
      furthest_ = step;
      if (pending_ != 0) granted_[step] = pending_;
      pending_ = 0;
      // All the workers meet at such a step, so none can still ask about the one before the last.
      if (granted_.size() > 2) granted_.erase(granted_.begin());
    }
    const auto granted = granted_.find(step);
    return granted == granted_.end() ? 0 : granted->second;
  }

 private:
  std::map<int64_t, int> granted_;
  int64_t furthest_ = -1;
  int pending_ = 0;
};

}  // namespace singa
