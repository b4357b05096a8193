#pragma once

// How one element of a parameter moves, written once for every back end.
//
// A rule is called with the value p, its gradient g, the learning rate, and kSlots numbers of
// state h and u that start at zero. Clipping and weight decay come before it.

#include <cmath>
#include <variant>

#include "core/host_device.h"

namespace singa::ops {

/// What changes from one update to the next. It lies in device memory, so that a recorded step can
/// be replayed.
struct UpdateClock {
  float rate = 0;
  float first_correction = 1;   ///< 1 / (1 - beta1^t) for the t-th update.
  float second_correction = 1;  ///< 1 / sqrt(1 - beta2^t)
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

}  // namespace singa::ops
