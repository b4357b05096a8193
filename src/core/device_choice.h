#pragma once

#include <string>
#include <vector>

#include "singa/core/device.h"

namespace singa {

/// What a value of DeviceOptions::name means on this machine.
struct DeviceChoice {
  std::vector<std::string> names;  ///< Registered ones, and at least one.
  bool automatic = false;          ///< Nobody asked for this one in particular.

  /// Throws InputError, saying what is missing.
  static DeviceChoice Of(const std::string& name, const NoticeCallback& on_notice);
  /// Throws InputError if there are several.
  std::string Single() const;
};

}  // namespace singa
