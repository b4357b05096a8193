// The real cuDNN, made to plan for an H100 that is only described to it. The linker's --wrap sends
// three of its functions through here, to put that description in the place of a handle.

#include <cudnn.h>

#include <set>
#include <string_view>

#include "simulator/libraries/cudnn_handle.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
extern "C" {
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
}

namespace singa::simulator {
namespace {

/// Nominal figures for the SXM model.
constexpr std::string_view kH100 = R"({
  "deviceName": "H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

struct Described {
  Described() {
    const auto check = [](cudnnStatus_t status) {
      Require(status == CUDNN_STATUS_SUCCESS, status, "this cuDNN rejects the H100's description");
    };
    check(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &h100));
    check(__real_cudnnBackendSetAttribute(h100, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                          CUDNN_TYPE_CHAR, kH100.size(), kH100.data()));
    check(__real_cudnnBackendFinalize(h100));
  }

  cudnnBackendDescriptor_t h100 = nullptr;
  std::set<cudnnBackendDescriptor_t> plans;
};

void Describe(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name) {
  const cudnnStatus_t status =
      __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                      static_cast<const void*>(&Global<Described>().h100));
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
      Global<Described>().plans.insert(descriptor);
      return;
    }
    const auto status = __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
    if (status != CUDNN_STATUS_SUCCESS) Fail(status);
    if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH) {
      Describe(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    }
  });
}

cudnnStatus_t __wrap_cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const cudnnStatus_t status = __real_cudnnBackendFinalize(descriptor);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  return ServeCudnn("cudnnBackendFinalize", [&] {
    if (Global<Described>().plans.contains(descriptor)) ++Count().convolution_plans;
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
