#include "simulator/device.h"

#include <bit>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "simulator/api.h"
#include "simulator/knobs.h"

namespace singa::simulator {
namespace {

struct Crashes {
  std::map<int, cudaError_t> by_device;
};

void FailWithoutGpu() {
  const Fault fault = InjectedFault();
  if (fault == Fault::kNoDriver || fault == Fault::kOldDriver) Fail(cudaErrorInsufficientDriver);
  if (GpuCount() == 0) Fail(cudaErrorNoDevice);
}

void RequireDevice(int device) {
  FailWithoutGpu();
  Require(device >= 0 && device < GpuCount(), cudaErrorInvalidDevice,
          "there is no device {} among {}", device, GpuCount());
}

/// The driver's cuCtxGetCurrent. A context is good for nothing here but to compare.
int GetCurrentContext(void** context) {
  const HostThread& thread = ThisThread();
  *context = std::bit_cast<void*>(thread.has_context ? thread.device + intptr_t{1} : 0);
  return 0;
}

struct ErrorText {
  const char* name;
  const char* meaning;
};

ErrorText Describe(cudaError_t error) {
#define SINGA_ERROR(name, meaning) \
  case name:                       \
    return { #name, meaning }
  switch (error) {
    SINGA_ERROR(cudaSuccess, "no error");
    SINGA_ERROR(cudaErrorInvalidValue, "invalid argument");
    SINGA_ERROR(cudaErrorMemoryAllocation, "out of memory");
    SINGA_ERROR(cudaErrorInvalidConfiguration, "invalid launch configuration");
    SINGA_ERROR(cudaErrorInvalidMemcpyDirection, "invalid direction for a copy");
    SINGA_ERROR(cudaErrorInsufficientDriver, "the driver is missing or older than the runtime");
    SINGA_ERROR(cudaErrorNoDevice, "no CUDA device was found");
    SINGA_ERROR(cudaErrorInvalidDevice, "invalid device number");
    SINGA_ERROR(cudaErrorInvalidResourceHandle, "invalid handle");
    SINGA_ERROR(cudaErrorIllegalState, "not allowed in the present state");
    SINGA_ERROR(cudaErrorNotReady, "the work has not finished");
    SINGA_ERROR(cudaErrorIllegalAddress, "illegal memory access");
    SINGA_ERROR(cudaErrorLaunchFailure, "a kernel failed");
    SINGA_ERROR(cudaErrorNotSupported, "not supported");
    SINGA_ERROR(cudaErrorStreamCaptureUnsupported, "not allowed during a capture");
    SINGA_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
    SINGA_ERROR(cudaErrorStreamCaptureMerge, "two captures would merge");
    SINGA_ERROR(cudaErrorStreamCaptureUnmatched, "the capture began on another stream");
    SINGA_ERROR(cudaErrorStreamCaptureUnjoined, "the capture has a branch that never rejoined");
    SINGA_ERROR(cudaErrorStreamCaptureIsolation, "a capture would depend on work outside it");
    SINGA_ERROR(cudaErrorCapturedEvent, "the event was last recorded in a capture");
    SINGA_ERROR(cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
    default:
      return {"cudaErrorUnknown", "an error that the simulator never returns"};
  }
#undef SINGA_ERROR
}

}  // namespace

int WorkingDevice() {
  const int device = ThisThread().device;
  RequireDevice(device);
  ThisThread().has_context = true;
  FailIfCrashed(device);
  return device;
}

void Crash(int device, cudaError_t error) { Global<Crashes>().by_device.emplace(device, error); }

bool HasCrashed(int device) { return Global<Crashes>().by_device.contains(device); }

void FailIfCrashed(int device) {
  if (HasCrashed(device)) Fail(Global<Crashes>().by_device.at(device));
}

void RequireCurrent(int device, const char* what) {
  Require(device == ThisThread().device, cudaErrorInvalidResourceHandle,
          "the {} belongs to device {}, but this thread's device is {}", what, device,
          ThisThread().device);
}

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return Serve(__func__, [&] {
    FailWithoutGpu();  // Leaves the count unwritten, as the real one does.
    *count = GpuCount();
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return Serve(__func__, [&] {
    RequireDevice(device);
    *properties = {.totalGlobalMem = MemorySize(),
                   .sharedMemPerBlock = 48 << 10,
                   .regsPerBlock = 65536,
                   .warpSize = 32,
                   .maxThreadsPerBlock = 1024,
                   .maxThreadsDim = {1024, 1024, 64},
                   .maxGridSize = {INT32_MAX, 65535, 65535},
                   .major = Capability() / 10,
                   .minor = Capability() % 10,
                   .multiProcessorCount = MultiprocessorCount(),
                   .unifiedAddressing = 1,
                   .maxThreadsPerMultiProcessor = 2048,
                   .maxBlocksPerMultiProcessor = 32};
    std::string_view("Simulated GPU").copy(properties->name, sizeof properties->name - 1);
    properties->uuid.bytes[0] = static_cast<char>(device + 1);
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return Serve(__func__, [&] {
    RequireDevice(device);
    const bool major = attribute == cudaDevAttrComputeCapabilityMajor;
    Require(major || attribute == cudaDevAttrComputeCapabilityMinor, cudaErrorNotSupported,
            "the attribute {} is not modelled", int{attribute});
    *value = major ? Capability() / 10 : Capability() % 10;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Serve(__func__, [&] {
    FailWithoutGpu();
    *device = ThisThread().device;
  });
}

cudaError_t cudaSetDevice(int device) {
  return Serve(__func__, [&] {
    RequireDevice(device);
    ThisThread().device = device;
    ThisThread().has_context = true;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Fault fault = InjectedFault();
  *version = fault == Fault::kNoDriver ? 0 : fault == Fault::kOldDriver ? 12040 : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  return Serve(__func__, [&] {
    FailWithoutGpu();
    Require(std::string_view(symbol) == "cuCtxGetCurrent", cudaErrorNotSupported,
            "the driver's {} is not modelled", symbol);
    *function = reinterpret_cast<void*>(&GetCurrentContext);
    if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  });
}

cudaError_t cudaGetLastError() {
  Serve(__func__, [] { FailIfCrashed(ThisThread().device); });
  return std::exchange(ThisThread().last_error, cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) { return Describe(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return Describe(error).meaning; }

}  // extern "C"
}  // namespace singa::simulator
