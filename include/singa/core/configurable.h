#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "singa/core/export.h"

namespace singa {

/// One setting that a job may write in `user_conf { ... }`. A plain value, which points into the
/// object that declares it.
struct Option {
  /// A path is tried in the working directory, then beside the job file.
  using Target =
      std::variant<bool*, int*, int64_t*, float*, double*, std::string*, std::filesystem::path*,
                   std::vector<int64_t>*, std::vector<float>*, std::vector<std::string>*>;

  /// "a.b" stands for `a { b: ... }` too.
  std::string name;
  /// The member that receives it. What that holds beforehand is the default.
  Target value;
  /// For `singa layers`.
  std::string help = {};
  /// The range of a number, with both ends.
  double min = -HUGE_VAL;
  double max = HUGE_VAL;
  /// The values that a string may have, if not any.
  std::vector<std::string> choices = {};
  bool required = false;
};

/// What a class of your own extends.
enum class Extension : uint8_t {
  kLayer,
  kUpdater,
  kSchedule,
  kInitializer,
  kWorker,
  kDataSource,
  kMemoryPool,
};

/// The base of every class that a job can name; see singa/net/registry.h. singa makes and owns the
/// instances, and sets their options before any other call. It also makes some only to look at, on
/// any thread, so a constructor should be cheap and have no effects.
class SINGA_API Configurable {
 public:
  virtual ~Configurable() = default;

  /// An option that is not among these, or that has a bad value, is an InputError with its line.
  virtual std::vector<Option> options() { return {}; }
};

}  // namespace singa
