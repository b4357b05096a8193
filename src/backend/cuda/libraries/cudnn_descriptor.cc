#include "backend/cuda/libraries/cudnn_descriptor.h"

#include <algorithm>
#include <array>

#include "core/check.h"

namespace singa::cuda {
namespace {

std::string Explain(cudnnStatus_t status) {
  std::array<char, 1024> account{};
  cudnnGetLastErrorString(account.data(), account.size());
  cudaGetLastError();
  return fmt::format("{}{}{}", cudnnGetErrorString(status), account[0] == '\0' ? "" : "; ",
                     account.data());
}

}  // namespace

void Check(cudnnStatus_t status, const char* doing) {
  if (status != CUDNN_STATUS_SUCCESS)
    Fail<Error>("cuDNN failed while {}: {}", doing, Explain(status));
}

CudnnHandle MakeCudnnHandle() {
  cudnnHandle_t handle = nullptr;
  Check(cudnnCreate(&handle), "starting");
  return CudnnHandle(handle);
}

Descriptor::State::~State() {
  if (handle != nullptr) cudnnBackendDestroyDescriptor(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  Check(cudnnBackendCreateDescriptor(type, &state_->handle), "describing an operation");
}

Descriptor& Descriptor::Set(Name name, const Descriptor& part) {
  state_->needed.push_back(part.state_);
  return SetOne(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::Finalize() {
  Check(cudnnBackendFinalize(get()), "checking an operation");
  return *this;
}

bool Descriptor::TryFinalize(std::string& refusal) const {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  if (status != CUDNN_STATUS_SUCCESS) refusal = Explain(status);
  return status == CUDNN_STATUS_SUCCESS;
}

int64_t Descriptor::Read(Name name, cudnnBackendAttributeType_t type, int64_t most,
                         void* values) const {
  int64_t count = 0;
  Check(cudnnBackendGetAttribute(get(), name, type, most, &count, values), "choosing a kernel");
  return values != nullptr ? std::min(count, most) : count;
}

int64_t Descriptor::CountParts(Name name) const {
  return Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

std::vector<Descriptor> Descriptor::GetParts(Name name, cudnnBackendDescriptorType_t kind,
                                             int64_t most) const {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < most; ++i) {
    handles.push_back(parts.emplace_back(kind).get());
    parts.back().state_->needed.push_back(state_);
  }
  if (most == 0) return parts;
  const int64_t count =
      Read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

}  // namespace singa::cuda
