// The module's entry point, and its account of what this machine has.

#include <cublasLt.h>
#include <cudnn.h>

#include <cstdlib>

#include "backend/cuda/cuda_device.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/runtime.h"
#include "backend/modules/cuda_module.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

/// The oldest that CUDA 13 has.
constexpr int kLeastCapability = 75;

std::string CudaVersion(size_t version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::string LibraryVersion(const char* name, size_t version) {
  return fmt::format("{} {}.{}.{}", name, version / 10000, version / 100 % 100, version % 100);
}

std::string WhyNoGpu(cudaError_t status, int driver) {
  if (driver == 0 || status == cudaErrorStubLibrary) return kNoDriver;
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver is too old: it runs {}, and this singa needs {}",
                       CudaVersion(driver), CudaVersion(CUDART_VERSION));
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    return fmt::format("the NVIDIA driver does not start: {}", cudaGetErrorString(status));
  }
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return fmt::format(
      "the NVIDIA driver finds no device{}",
      visible != nullptr ? fmt::format(" with CUDA_VISIBLE_DEVICES={}", visible) : "");
}

GpuInfo Describe(int index) {
  GpuInfo gpu{.name = fmt::format("cuda:{}", index)};
  cudaDeviceProp properties{};
  if (const cudaError_t status = cudaGetDeviceProperties(&properties, index)) {
    gpu.obstacle = fmt::format("does not answer: {}", cudaGetErrorString(status));
    return gpu;
  }
  gpu.model = properties.name;
  gpu.capability = 10 * properties.major + properties.minor;
  gpu.memory_bytes = properties.totalGlobalMem;
  if (gpu.capability < kLeastCapability) {
    gpu.obstacle =
        fmt::format("has compute capability {}.{}, and singa needs {}.{} or more", properties.major,
                    properties.minor, kLeastCapability / 10, kLeastCapability % 10);
  }
  return gpu;
}

GpuSurvey Survey() {
  GpuSurvey survey;
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) survey.missing.push_back(WhyNoGpu(status, driver));
  // cuDNN's builds for different releases of CUDA have one file name.
  if (const size_t built_for = cudnnGetCudartVersion(); built_for / 1000 != CUDART_VERSION / 1000) {
    survey.missing.push_back(
        fmt::format("the cuDNN library that was found is for {}; put one for {} on LD_LIBRARY_PATH",
                    CudaVersion(built_for), CudaVersion(CUDART_VERSION)));
  }
  for (int index = 0; survey.missing.empty() && index < count; ++index) {
    survey.gpus.push_back(Describe(index));
  }
  cudaGetLastError();

  if (driver != 0) survey.software.push_back("driver for " + CudaVersion(driver));
  survey.software.push_back(CudaVersion(CUDART_VERSION));
  survey.software.push_back(LibraryVersion("cuDNN", cudnnGetVersion()));
  survey.software.push_back(LibraryVersion("cuBLAS", cublasLtGetVersion()));
  return survey;
}

}  // namespace
}  // namespace singa::cuda

const singa::CudaModule* singa::SingaCudaModule() {
  static constexpr CudaModule kModule{SINGA_MODULE_INTERFACE, cuda::Survey, cuda::OpenDevice,
                                      cuda::MakeRuntimePool};
  return &kModule;
}
