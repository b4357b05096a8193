#pragma once

#include <cstdint>
#include <span>

#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/net/param.h"

namespace singa {

/// Random numbers that depend only on the job's seed, the parameter's name and a position. A plain
/// value, whose calls cannot fail.
class SINGA_API RandomNumbers {
 public:
  explicit RandomNumbers(uint64_t key) : key_(key) {}

  /// In (0, 1).
  double Uniform(uint64_t position) const;
  /// With mean 0 and variance 1.
  double Normal(uint64_t position) const;

 private:
  uint64_t key_;
};

/// A way of your own to give a parameter its first values. Register the class, and name it in
/// `param { init { user_type: ... } }`. Each parameter has an instance, which one thread calls.
class SINGA_API Initializer : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kInitializer;

  /// Fills `values`, in row-major order. An InputError reaches the user with the job's line.
  virtual void Fill(const ParamSpec& spec, const RandomNumbers& random,
                    std::span<float> values) const = 0;
};

}  // namespace singa
