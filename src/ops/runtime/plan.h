#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include "singa/core/tensor.h"

namespace singa::ops {

/// An operation that a back end has prepared for fixed shapes. Running it allocates nothing: the
/// caller lends it a Workspace of the sizes that it asks for. One thread at a time may run it.
class Plan {
 public:
  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  virtual size_t scratch_bytes() const { return 0; }
  virtual size_t saved_bytes() const { return 0; }
  /// Names the kernels that the back end has chosen by rule, if it had a choice.
  virtual std::string kernels() const { return {}; }

  /// How many plans this process has made.
  static size_t made() { return total_made; }

 protected:
  /// Counts here and not in the constructor, of which a module has its own copy.
  template <typename Kind>
  static std::unique_ptr<Kind> Counted(std::unique_ptr<Kind> plan) {
    ++total_made;
    return plan;
  }

 private:
  static inline std::atomic<size_t> total_made = 0;
};

}  // namespace singa::ops
