// The real cuDNN, made to plan for an A100 or an H100 that is only described to it. The linker's
// --wrap sends three of its functions through here, to put that description in the place of a
// handle.

#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "simulator/knobs.h"
#include "simulator/libraries/cudnn_handle.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
extern "C" {
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
}

namespace singa::simulator {
namespace {

/// Nominal figures for the SXM models. SINGA_SIMULATOR_CAPABILITY chooses between them.
constexpr std::string_view kA100 = R"(
  "deviceName": "A100", "deviceVer": 800, "multiProcessorCount": 108,
  "maxSharedMemoryPerBlockOptin": 166912, "l2CacheSize": 41943040,
  "smClockRateKHz": 1410000, "memClockRateKHz": 1593000)";
constexpr std::string_view kH100 = R"(
  "deviceName": "H100", "deviceVer": 900, "multiProcessorCount": 132,
  "maxSharedMemoryPerBlockOptin": 232448, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000)";
constexpr std::string_view kEither = R"(
  "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "totalGlobalMem": 85000000000)";

cudnnBackendDescriptor_t DescriptorOf(std::string_view model) {
  const auto check = [](cudnnStatus_t status) {
    Require(status == CUDNN_STATUS_SUCCESS, status, "this cuDNN rejects the GPU's description");
  };
  const std::string json = fmt::format("{{{},{}}}", model, kEither);
  cudnnBackendDescriptor_t gpu = nullptr;
  check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &gpu));
  check(__real_cudnnBackendSetAttribute(gpu, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                        CUDNN_TYPE_CHAR, std::ssize(json), json.data()));
  check(__real_cudnnBackendFinalize(gpu));
  return gpu;
}

struct EngineNotes {
  bool tensor_cores, compiles;
};

struct Described {
  /// cuDNN offers the kernels that it compiles, as attention's, only if a driver library loads.
  void* driver = dlopen(SINGA_STUB_DRIVER, RTLD_NOW | RTLD_LOCAL);
  cudnnBackendDescriptor_t a100 = DescriptorOf(kA100), h100 = DescriptorOf(kH100);
  std::map<cudnnBackendDescriptor_t, EngineNotes> plans = {};
};

template <typename Note>
bool HasNote(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
             cudnnBackendAttributeType_t type, Note wanted) {
  std::array<Note, 32> notes{};
  int64_t count = 0;
  cudnnBackendGetAttribute(engine, name, type, notes.size(), &count, notes.data());
  return std::count(notes.begin(), notes.begin() + count, wanted) > 0;
}

EngineNotes NotesOf(cudnnBackendDescriptor_t configuration) {
  cudnnBackendDescriptor_t engine = nullptr;
  int64_t count = 0;
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, static_cast<void*>(&engine));
  const EngineNotes notes{HasNote(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                  CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TENSOR_CORE),
                          HasNote(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                  CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)};
  __real_cudnnBackendDestroyDescriptor(engine);
  return notes;
}

void Describe(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
  const Described& gpus = Global<Described>();
  const cudnnStatus_t status = __real_cudnnBackendSetAttribute(
      descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
      static_cast<const void*>(Capability() == 80 ? &gpus.a100 : &gpus.h100));
  if (status != CUDNN_STATUS_SUCCESS) Fail(status);
}

}  // namespace

extern "C" {

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  return ServeCudnn("cudnnBackendSetAttribute", [&] {
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE || name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
      Require(type == CUDNN_TYPE_HANDLE && count == 1, CUDNN_STATUS_BAD_PARAM,
              "attribute {} takes one CUDNN_TYPE_HANDLE", int{name});
      UsableCudnn(*static_cast<const cudnnHandle_t*>(values));
      if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return;
      Describe(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
      return;
    }
    const auto status = __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
    if (status != CUDNN_STATUS_SUCCESS) Fail(status);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
      Global<Described>().plans[descriptor] =
          NotesOf(*static_cast<const cudnnBackendDescriptor_t*>(values));
    }
    if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) {
      Describe(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    }
  });
}

cudnnStatus_t __wrap_cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return ServeCudnn("cudnnBackendFinalize", [&] {
    const auto plan = Global<Described>().plans.find(descriptor);
    const bool is_plan = plan != Global<Described>().plans.end();
    // Such a plan would compile for seconds, and then find no GPU to load its kernel on.
    if (is_plan && plan->second.compiles) Fail(CUDNN_STATUS_NOT_SUPPORTED);
    const cudnnStatus_t status = __real_cudnnBackendFinalize(descriptor);
    if (status != CUDNN_STATUS_SUCCESS) Fail(status);
    if (is_plan) ++Count().convolution_plans;
    if (is_plan && plan->second.tensor_cores) ++Count().tensor_core_plans;
  });
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  ServeCudnn("cudnnBackendDestroyDescriptor", [&] { Global<Described>().plans.erase(descriptor); });
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

/// Leaves the result as it was. That lets the back end try a kernel, and is of no use for training.
cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, cudnnBackendDescriptor_t /*plan*/,
                                  cudnnBackendDescriptor_t /*pack*/) {
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
}  // namespace singa::simulator
// NOLINTEND(bugprone-reserved-identifier)
