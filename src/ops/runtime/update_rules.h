#pragma once

// How one element of a parameter moves, written once for every back end.
//
// A rule is called with the value p, its gradient g, the learning rate, and kSlots numbers of
// state h and u that start at zero. Clipping and weight decay come before it.

#include <cmath>
#include <cstdint>
#include <variant>

#include "core/host_device.h"

namespace singa::ops {

/// What changes from one update to the next. It lies in device memory, so that a recorded step can
/// be replayed.
struct UpdateClock {
  float rate = 0;
  float first_correction = 1;   ///< 1 / (1 - beta1^t) for the t-th update.
  float second_correction = 1;  ///< 1 / sqrt(1 - beta2^t)
  int64_t count = 1;            ///< t
};

struct Sgd {
  static constexpr int kSlots = 0;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now) const {
    p -= now.rate * g;
  }
};

/// The velocity includes the rate, so a change of rate takes effect gradually.
struct Momentum {
  static constexpr int kSlots = 1;
  float momentum;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h) const {
    h = momentum * h - now.rate * g;
    p += h;
  }
};

struct Nesterov {
  static constexpr int kSlots = 1;
  float momentum;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h) const {
    h = momentum * h + now.rate * g;
    p -= momentum * h + now.rate * g;
  }
};

struct AdaGrad {
  static constexpr int kSlots = 1;
  float delta;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h) const {
    h += g * g;
    p -= now.rate * g / std::sqrt(h + delta);
  }
};

struct RmsProp {
  static constexpr int kSlots = 1;
  float rho, delta;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h) const {
    h = rho * h + (1 - rho) * g * g;
    p -= now.rate * g / std::sqrt(h + delta);
  }
};

struct AdaDelta {
  static constexpr int kSlots = 2;
  float rho, delta;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h,
                                    float& u) const {
    h = rho * h + (1 - rho) * g * g;
    const float change = g * std::sqrt((u + delta) / (h + delta));
    u = rho * u + (1 - rho) * change * change;
    p -= now.rate * change;
  }
};

struct Adam {
  static constexpr int kSlots = 2;
  float beta1, beta2, delta;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h,
                                    float& u) const {
    h = beta1 * h + (1 - beta1) * g;
    u = beta2 * u + (1 - beta2) * g * g;
    p -= now.rate * now.first_correction * h / (std::sqrt(u) * now.second_correction + delta);
  }
};

struct AdaMax {
  static constexpr int kSlots = 2;
  float beta1, beta2, delta;
  SINGA_HOST_DEVICE void operator()(float& p, float g, const UpdateClock& now, float& h,
                                    float& u) const {
    h = beta1 * h + (1 - beta1) * g;
    const float size = std::fabs(g) + delta;
    u = beta2 * u > size ? beta2 * u : size;
    p -= now.rate * now.first_correction * h / u;
  }
};

using UpdateRule = std::variant<Sgd, Momentum, Nesterov, AdaGrad, RmsProp, AdaDelta, Adam, AdaMax>;

/// What happens to a gradient before the rule sees it.
struct UpdateLimits {
  float clip_norm = 0;  ///< 0 means none. Applied before the clamp.
  float clamp_low = -INFINITY;
  float clamp_high = INFINITY;
  /// Shrinks values by rate * decay, instead of adding decay * value to the gradient.
  bool decoupled_decay = false;

  /// What clip_norm multiplies a gradient by.
  SINGA_HOST_DEVICE float Fit(float squared_norm) const {
    const float fit = clip_norm / (std::sqrt(squared_norm) + 1e-6F);
    return fit < 1 ? fit : 1;
  }
};

/// One parameter's place in the flat buffers, or a part of it.
struct UpdateSegment {
  int64_t begin = 0;
  int64_t end = 0;
  float rate_scale = 1;
  float decay = 0;
};

/// The addresses of UpdateTensors.
struct UpdateBuffers {
  float* p;
  const float* g;
  float *h, *u;
  const UpdateClock* clock;
  const float *squared_norm, *halt;

  SINGA_HOST_DEVICE bool halted() const { return *halt != 0; }
};

/// The whole update of the elements of one segment.
template <typename Rule>
class SegmentUpdate {
 public:
  SINGA_HOST_DEVICE SegmentUpdate(Rule rule, const UpdateLimits& limits,
                                  const UpdateSegment& segment, const UpdateBuffers& buffers)
      : rule_(rule), now_(*buffers.clock), low_(limits.clamp_low), high_(limits.clamp_high) {
    now_.rate *= segment.rate_scale;
    coupled_ = limits.decoupled_decay ? 0 : segment.decay;
    shrink_ = limits.decoupled_decay ? 1 - now_.rate * segment.decay : 1;
    if (limits.clip_norm > 0) clip_ = limits.Fit(*buffers.squared_norm);
  }

  /// The rule leaves alone those of `h` and `u` that it has no slot for.
  SINGA_HOST_DEVICE void operator()(float& p, float g, [[maybe_unused]] float& h,
                                    [[maybe_unused]] float& u) const {
    g *= clip_;
    g = g < low_ ? low_ : g;
    g = g > high_ ? high_ : g;
    g += coupled_ * p;
    p *= shrink_;
    if constexpr (Rule::kSlots == 0) {
      rule_(p, g, now_);
    } else if constexpr (Rule::kSlots == 1) {
      rule_(p, g, now_, h);
    } else {
      rule_(p, g, now_, h, u);
    }
  }

 private:
  Rule rule_;
  UpdateClock now_;
  float low_, high_, coupled_, shrink_;
  float clip_ = 1;
};

}  // namespace singa::ops
