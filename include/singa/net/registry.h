#pragma once

// Lets a job name a class of your own: a Layer, UpdateRule, Schedule, Initializer, Worker,
// DataSource or DeviceMemPool. Any thread may call these, and a type stays registered for good.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/core/mem_pool.h"
#include "singa/core/version.h"
#include "singa/net/layer.h"

/// At namespace scope in a source file of a program or a plug-in, registers a class under its own
/// name. A name that is taken is an InputError from LoadPlugin, or else from reading any job.
#define SINGA_REGISTER(Class) SINGA_REGISTER_AS(Class, #Class)
#define SINGA_REGISTER_AS(Class, name)                                       \
  [[maybe_unused]] static const bool SINGA_JOIN(singa_enrolled_, __LINE__) = \
      SingaEnroll(SINGA_VERSION_MAJOR, SINGA_VERSION_MINOR,                  \
                  [](singa::UserType& type) { type = singa::UserType::Of<Class>(name); })

#define SINGA_JOIN(a, b) SINGA_JOIN_EXPANDED(a, b)
#define SINGA_JOIN_EXPANDED(a, b) a##b

namespace singa {

/// How to make instances of a class.
struct UserType {
  struct Arguments {
    int group_id = 0, worker_id = 0;             ///< For a Worker.
    std::shared_ptr<DeviceMemPool> memory = {};  ///< For a DeviceMemPool.
  };

  std::string name;
  Extension extends = Extension::kLayer;
  LayerTraits traits = {};  ///< Of a layer.
  std::function<std::unique_ptr<Configurable>(const Arguments&)> create = {};

  template <typename Class>
  static UserType Of(std::string name) {
    UserType type{std::move(name), Class::kExtends};
    if constexpr (Class::kExtends == Extension::kLayer) type.traits = Class::kTraits;
    type.create = []([[maybe_unused]] const Arguments& arguments) {
      if constexpr (Class::kExtends == Extension::kWorker) {
        return std::make_unique<Class>(arguments.group_id, arguments.worker_id);
      } else if constexpr (std::is_constructible_v<Class, std::shared_ptr<DeviceMemPool>>) {
        return std::make_unique<Class>(arguments.memory);
      } else {
        return std::make_unique<Class>();
      }
    };
    return type;
  }
};

/// What SINGA_REGISTER does, for a call from a program's function; a plug-in must use the macro.
/// Throws InputError if the name is taken.
SINGA_API void Register(const UserType& type);

template <typename Class>
void Register(const std::string& name) {
  Register(UserType::Of<Class>(name));
}

/// Opens a shared library, which runs its code, and adds all the types that it registers or none.
/// It stays open, and opening it again does nothing. Throws InputError if it is missing, was built
/// for another version, or takes a name twice, and where libsinga is linked statically.
SINGA_API void LoadPlugin(const std::filesystem::path& path);

}  // namespace singa

/// For SINGA_REGISTER. It is the same in every version, and `describe` is called only if they
/// match.
extern "C" SINGA_API bool SingaEnroll(int major, int minor,
                                      void (*describe)(singa::UserType&)) noexcept;
