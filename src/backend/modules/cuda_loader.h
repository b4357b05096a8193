#pragma once

// The CUDA module is opened only when a GPU is asked for, so one installation also starts on a
// machine without NVIDIA's libraries. It lies beside libsinga, or where SINGA_CUDA_MODULE says.

#include <memory>
#include <string>

#include "backend/modules/cuda_module.h"
#include "core/registry.h"

namespace singa {

/// Throws InputError, saying what is missing. A module stays loaded for good.
const CudaModule& LoadCudaModule(const std::string& path);

GpuSurvey SurveyCudaDevices(SurveyDepth depth);

/// `options.name` is that of a usable GPU of the survey.
std::shared_ptr<Device> OpenCudaDevice(const DeviceOptions& options);
std::shared_ptr<DeviceMemPool> CudaMemory(const std::string& name);

}  // namespace singa
