#include "net/user/user_types.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/check.h"
#include "core/system/module_path.h"
#include "core/text.h"
#include "io/file.h"

namespace singa {
namespace {

namespace fs = std::filesystem;

struct Enrolment {
  int major, minor;
  void (*describe)(UserType&);
};

/// What SINGA_REGISTER has asked for. That runs while a program or a library is being loaded, where
/// an exception would end the process, so the checks come later.
class WaitingList {
 public:
  void Add(const Enrolment& enrolment) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(enrolment);
  }

  std::vector<Enrolment> Take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(waiting_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Enrolment> waiting_;
};

WaitingList& Waiting() {
  static WaitingList list;
  return list;
}

std::vector<UserType> Describe(const std::vector<Enrolment>& enrolments) {
  std::vector<UserType> types;
  for (const auto& [major, minor, describe] : enrolments) {
    Require(major == SINGA_VERSION_MAJOR && minor == SINGA_VERSION_MINOR,
            "it was built for singa {}.{}, and this is {}; build it again", major, minor,
            Version());
    describe(types.emplace_back());
  }
  return types;
}

class Types {
 public:
  /// Runs `work` on the one instance, once all that the program has enrolled is in it.
  template <typename Work>
  static decltype(auto) With(const Work& work) {
    Types& types = Instance();
    const std::scoped_lock lock(types.mutex_);
    if (types.loading_.empty()) types.AdmitProgram();
    return work(types);
  }

  const std::map<std::string, RegisteredType>& by_name() const { return by_name_; }
  const std::vector<fs::path>& plugins() const { return plugins_; }

  /// All of them or none.
  void Add(const std::vector<UserType>& types) {
    std::set<std::string> names;
    for (const UserType& type : types) {
      Require(!type.name.empty() && type.create, "registering a type takes a name and a class");
      Require(!JobProto::descriptor()->file()->FindEnumValueByName(type.name),
              "the type name \"{}\" is one of singa's own", type.name);
      Require(names.insert(type.name).second, "the type \"{}\" is registered twice", type.name);
      const auto known = by_name_.find(type.name);
      if (known == by_name_.end()) continue;
      const fs::path& owner = known->second.plugin;
      Fail("the type \"{}\" is already registered, by {}", type.name,
           owner.empty() ? "the program" : owner.string());
    }
    for (const UserType& type : types) by_name_[type.name] = {type, loading_};
  }

  /// While a plug-in is loaded, an exception would end the process, and its version is not known.
  void AddOne(const UserType& type) {
    called_register_ = !loading_.empty();
    if (!called_register_) Add({type});
  }

  void Load(const fs::path& file) {
    if (void* const known = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
      if (refusals_.contains(known)) throw InputError(refusals_.at(known));
      return;
    }
    const size_t before = by_name_.size();
    const fs::path outer = std::exchange(loading_, file);
    void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    try {
      const std::vector<Enrolment> enrolments = Waiting().Take();
      if (library == nullptr) Fail("it cannot be opened: {}", dlerror());
      Require(!std::exchange(called_register_, false),
              "it calls Register; use SINGA_REGISTER there");
      Add(Describe(enrolments));
      Require(
          by_name_.size() > before,
          "it registers nothing with this libsinga; it needs a SINGA_REGISTER line, and must be "
          "built for singa {}",
          Version());
    } catch (const InputError& error) {
      loading_ = outer;
      refusals_[library] = error.what();  // Its registrations will not run again.
      throw;
    }
    loading_ = outer;
    plugins_.push_back(file);
  }

 private:
  static Types& Instance() {
    static Types& types = *new Types;  // Its functions may be in a library that is gone at exit.
    return types;
  }

  void AdmitProgram() {
    const std::vector<Enrolment> enrolments = Waiting().Take();
    try {
      Add(Describe(enrolments));
    } catch (const InputError& error) {
      for (const Enrolment& enrolment : enrolments) Waiting().Add(enrolment);
      Fail("a SINGA_REGISTER line of this program is refused: {}", error.what());
    }
  }

  std::recursive_mutex mutex_;  // Guards what follows. A plug-in may call in as it is loaded.
  std::map<std::string, RegisteredType> by_name_;
  std::vector<fs::path> plugins_;
  std::map<void*, std::string> refusals_;
  fs::path loading_;
  bool called_register_ = false;  // The plug-in that is being loaded.
};

}  // namespace

const char* NameOf(Extension extension) {
  constexpr std::array kNames = {"layer",  "updater",     "schedule",   "initialiser",
                                 "worker", "data source", "memory pool"};
  return kNames.at(static_cast<size_t>(extension));
}

void Register(const UserType& type) {
  Types::With([&](Types& types) { types.AddOne(type); });
}

bool CanLoadPlugins() { return IsSharedLibsinga(); }

void LoadPlugin(const fs::path& path) {
  Types::With([&](Types& types) {
    try {
      Require(
          CanLoadPlugins(),
          "this program has libsinga linked in statically; compile the plug-in's source into it");
      Require(io::Exists(path), "there is no such file");
      types.Load(fs::absolute(path));
    } catch (const InputError& error) {
      Fail("plug-in {}: {}", path.string(), error.what());
    }
  });
}

std::vector<fs::path> LoadedPlugins() {
  return Types::With([](const Types& types) { return types.plugins(); });
}

const RegisteredType* FindUserType(const std::string& name) {
  return Types::With([&](const Types& types) {
    const auto found = types.by_name().find(name);
    return found == types.by_name().end() ? nullptr : &found->second;
  });
}

std::vector<const RegisteredType*> UserTypes() {
  return Types::With([](const Types& types) {
    std::vector<const RegisteredType*> all;
    for (const auto& entry : types.by_name()) all.push_back(&entry.second);
    return all;
  });
}

const RegisteredType& RequireUserType(const std::string& name, Extension extends) {
  if (const RegisteredType* type = FindUserType(name)) {
    Require(type->extends == extends, "\"{}\" is registered as a type of {}, not of {}", name,
            NameOf(type->extends), NameOf(extends));
    return *type;
  }
  std::vector<std::string> names;
  for (const RegisteredType* type : UserTypes()) {
    const bool input = extends == Extension::kLayer && type->extends == Extension::kDataSource;
    if (type->extends == extends || input) names.push_back(type->name);
  }
  Fail("no {} type \"{}\" is registered; {}{}", NameOf(extends), name,
       names.empty() ? "" : Suggest(name, names) + "\n",
       CanLoadPlugins() ? "if a plug-in has it, name that with --plugin, or in the job's `plugin`"
                        : "its class must be compiled into this program, with SINGA_REGISTER");
}

std::unique_ptr<Configurable> CreateUserObject(Extension extends, const std::string& type,
                                               const UserConfProto& conf,
                                               const UserType::Arguments& arguments,
                                               std::string_view type_field) {
  std::unique_ptr<Configurable> object = WithinField(type_field, "", [&] {
    Require(!type.empty(), "{} is missing; it names the registered class", type_field);
    return RequireUserType(type, extends).create(arguments);
  });
  Configure(*object, type, conf);
  return object;
}

}  // namespace singa

bool SingaEnroll(int major, int minor, void (*describe)(singa::UserType&)) noexcept {
  singa::Waiting().Add({major, minor, describe});
  return true;
}
