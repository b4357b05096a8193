#pragma once

#include <cstdint>

#include "singa/core/export.h"

namespace singa {

enum class LogTo : uint8_t {
  kNowhere,  ///< The default: the library never calls glog.
  kGlog,     ///< Wherever the program, which initialises glog itself, has it write.
  /// As the `singa` command: the library initialises glog, and each process of a training run keeps
  /// a file in the folder logs/ of that run.
  kRunFolder,
};

/// Has the library log a run's placement, plans, checkpoints, restarts and failures. It never logs
/// at FATAL, so it never aborts. Call it at the start of main, before RunIfSupervised.
SINGA_API void SetLogging(LogTo destination);

}  // namespace singa
