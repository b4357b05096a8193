#pragma once

// The classes that programs and plug-ins have registered.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "singa/job.pb.h"
#include "singa/net/registry.h"

namespace singa {

struct RegisteredType : UserType {
  std::filesystem::path plugin;  ///< Empty if the program itself registered it.
};

/// As in "data source".
const char* NameOf(Extension extension);

// These three throw InputError if the program has registered a name twice.
/// Null if there is none.
const RegisteredType* FindUserType(const std::string& name);
std::vector<const RegisteredType*> UserTypes();
/// Also throws it if there is no such type, or it extends something else.
const RegisteredType& RequireUserType(const std::string& name, Extension extends);

/// Whether LoadPlugin can work, which takes libsinga as a shared library.
bool CanLoadPlugins();
/// The files that it has opened, in their order.
std::vector<std::filesystem::path> LoadedPlugins();

/// Sets the object's options. Throws FieldError, with a path that starts with "user_conf".
void Configure(Configurable& object, const std::string& type, const UserConfProto& conf);

/// An instance with its options set. Throws FieldError within the message that has `type_field`.
std::unique_ptr<Configurable> CreateUserObject(Extension extends, const std::string& type,
                                               const UserConfProto& conf,
                                               const UserType::Arguments& arguments,
                                               std::string_view type_field);

template <typename Base>
std::unique_ptr<Base> Create(const std::string& type, const UserConfProto& conf,
                             const UserType::Arguments& arguments = {},
                             std::string_view type_field = "user_type") {
  return std::unique_ptr<Base>(static_cast<Base*>(
      CreateUserObject(Base::kExtends, type, conf, arguments, type_field).release()));
}

/// Such as "number" or "list of strings", and the present value as a job would write it.
std::string TypeTextOf(const Option& option);
std::string ValueTextOf(const Option& option);

}  // namespace singa
