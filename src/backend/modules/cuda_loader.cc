#include "backend/modules/cuda_loader.h"

#include <dlfcn.h>

#include <filesystem>

#include "backend/modules/nvidia_libraries.h"
#include "core/system/module_path.h"

namespace singa {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleVariable = "SINGA_CUDA_MODULE";

bool ModuleIsChosen() { return !Environment(kModuleVariable).empty(); }

std::string ModulePath() { return singa::ModulePath("libsinga_cuda.so", kModuleVariable); }

int IndexOf(const std::string& name) { return std::stoi(name.substr(name.find(':') + 1)); }

bool HasDriver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

std::string DescribeNccl() {
  try {
    void* const library = OpenWithNvidiaLibraries(kNcclLibrary);
    auto* const get_version = reinterpret_cast<int (*)(int*)>(dlsym(library, "ncclGetVersion"));
    int version = 0;
    Require(get_version != nullptr && get_version(&version) == 0, "it has no version");
    return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  } catch (const InputError&) {
    return "no NCCL";
  }
}

}  // namespace

const CudaModule& LoadCudaModule(const std::string& path) {
  std::error_code ignored;
  Require(fs::exists(path, ignored),
          "singa's CUDA module, {}, is missing; it is built where CMake finds the CUDA toolkit and "
          "cuDNN",
          path);
  auto* const entry = reinterpret_cast<decltype(&SingaCudaModule)>(
      dlsym(OpenWithNvidiaLibraries(path), "SingaCudaModule"));
  Require(entry != nullptr, "{} is not singa's CUDA module", path);
  const CudaModule& module = *entry();
  Require(std::string_view(module.interface) == SINGA_MODULE_INTERFACE,
          "the module {} is from another build of singa", path);
  return module;
}

GpuSurvey SurveyCudaDevices(SurveyDepth depth) {
  // NVIDIA's libraries are large, and the module can only be asked once they are loaded.
  GpuSurvey survey;
  if (!ModuleIsChosen() && !HasDriver()) survey.missing = {kNoDriver};
  if (!survey.missing.empty() && depth == SurveyDepth::kQuick) return survey;
  try {
    survey = LoadCudaModule(ModulePath()).survey();
  } catch (const InputError& error) {
    survey.missing.emplace_back(error.what());
  }
  if (depth == SurveyDepth::kFull && !survey.software.empty()) {
    survey.software.push_back(DescribeNccl());
  }
  return survey;
}

std::shared_ptr<Device> OpenCudaDevice(const DeviceOptions& options) {
  return LoadCudaModule(ModulePath()).open(IndexOf(options.name), options);
}

std::shared_ptr<DeviceMemPool> CudaMemory(const std::string& name) {
  return LoadCudaModule(ModulePath()).memory(IndexOf(name));
}

}  // namespace singa
