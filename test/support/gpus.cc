#include "support/gpus.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/modules/cuda_loader.h"

namespace singa::test {
namespace {

void SetVariable(const char* name, const char* value) {
  if (value != nullptr) {
    setenv(name, value, 1);
  } else {
    unsetenv(name);
  }
}

class Devices final : public testing::Environment {
 public:
  void SetUp() override {
    SetVariable("SINGA_DEVICE", "cpu");
    if (DeviceRegistry().Contains("simulated")) return;
    DeviceRegistry().Add(
        "simulated",
        {[](const DeviceOptions& options) {
           const int index = options.name.back() - '0';
           return LoadCudaModule(ModulePath("simulated_cuda")).open(index, options);
         },
         [](const std::string& name) {
           return LoadCudaModule(ModulePath("simulated_cuda")).memory(name.back() - '0');
         }});
  }
};

const testing::Environment* const devices = testing::AddGlobalTestEnvironment(new Devices());

}  // namespace

std::optional<std::string> WhyUnavailable(const std::string& device) {
  if (device.starts_with("simulated")) {
    if (ModulePath("simulated_cuda").empty()) return "the CUDA module is not built";
    return std::nullopt;
  }
  try {
    AllocationMode::Parse(device).LocalDevices();
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string ModulePath([[maybe_unused]] const std::string& name) {
#ifdef SINGA_MODULE_DIR
  return SINGA_MODULE_DIR "/lib" + name + ".so";
#else
  return "";
#endif
}

simulator::Counters SimulatorCounters(const std::string& module) {
  void* const library = dlopen(ModulePath(module).c_str(), RTLD_NOW | RTLD_LOCAL);
  Require<Error>(library != nullptr, "cannot open the module {}", module);
  return reinterpret_cast<simulator::Counters (*)()>(dlsym(library, "SingaSimulatorCounters"))();
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  if (const char* const before = std::getenv(name)) before_ = before;
  SetVariable(name, value);
}

ScopedVariable::~ScopedVariable() { SetVariable(name_, before_ ? before_->c_str() : nullptr); }

}  // namespace singa::test
