#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/text.h"
#include "singa/core/allocation_mode.h"

namespace singa {

/// Fills the registries with the built-in devices and layers, once. It is defined at the top of
/// the library and is the only way up from the rows below, so a static link keeps every built-in.
void RegisterBuiltins();

/// Entries by name. Any thread may call it, and entries stay where they are for good.
template <typename Entry>
class Registry {
 public:
  /// `kind` is what messages call an entry, such as "layer type".
  explicit Registry(std::string kind) : kind_(std::move(kind)) {}

  /// Throws InputError if the name is taken.
  Entry& Add(const std::string& name, Entry entry) {
    const std::scoped_lock lock(mutex_);
    const auto [place, fresh] = entries_.emplace(name, std::move(entry));
    Require(fresh, "the {} \"{}\" is already registered", kind_, name);
    return place->second;
  }

  bool Contains(const std::string& name) const {
    RegisterBuiltins();
    const std::scoped_lock lock(mutex_);
    return entries_.contains(name);
  }

  /// Throws InputError, with the nearest name, if there is no such entry.
  const Entry& Find(const std::string& name) const {
    RegisterBuiltins();
    const std::scoped_lock lock(mutex_);
    if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& entry : entries_) names.push_back(entry.first);
    Fail("this installation has no {} \"{}\"; {}", kind_, name, Suggest(name, names));
  }

 private:
  const std::string kind_;
  mutable std::mutex mutex_;  // Guards entries_.
  std::map<std::string, Entry> entries_;
};

enum class SurveyDepth : uint8_t {
  kQuick,          ///< Loads no library on a machine without a driver.
  kEveryObstacle,  ///< Goes on to find what else is missing.
  kFull,           ///< Also looks for what only several GPUs need.
};

struct DeviceKind {
  std::function<std::shared_ptr<Device>(const DeviceOptions&)> open;
  std::function<std::shared_ptr<DeviceMemPool>(const std::string&)> memory;  ///< By name.
  std::function<GpuSurvey(SurveyDepth)> survey = {};                         ///< Of a kind of GPU.
};

/// Keyed by the part of a device's name before any colon.
Registry<DeviceKind>& DeviceRegistry();

}  // namespace singa
