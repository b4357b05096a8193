#pragma once

// cuDNN's backend API, in which everything is a descriptor with attributes.

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/runtime.h"

namespace singa::cuda {

/// Throws Error, with cuDNN's own account, unless `status` is success.
void Check(cudnnStatus_t status, const char* doing);

using CudnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;
/// For the current device.
CudnnHandle MakeCudnnHandle();

/// A shared handle. It keeps the descriptors alive that it was given as attributes.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->handle; }

  Descriptor& Set(Name name, const Descriptor& part);
  Descriptor& Set(Name name, std::span<const int64_t> values) {
    return Set(name, CUDNN_TYPE_INT64, values);
  }
  template <typename Value>
  Descriptor& Set(Name name, cudnnBackendAttributeType_t type, std::span<const Value> values) {
    Check(cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                   static_cast<const void*>(values.data())),
          "describing an operation");
    return *this;
  }
  template <typename Value>
  Descriptor& SetOne(Name name, cudnnBackendAttributeType_t type, const Value& value) {
    return Set(name, type, std::span<const Value>(&value, 1));
  }

  /// Comes after the last Set, and before any use.
  Descriptor& Finalize();
  /// For where a refusal is normal. It is then explained in `refusal`.
  [[nodiscard]] bool TryFinalize(std::string& refusal) const;

  /// At most `most` values of an attribute.
  template <typename Value>
  std::vector<Value> Get(Name name, cudnnBackendAttributeType_t type, int64_t most = 1) const {
    std::vector<Value> values(most);
    values.resize(Read(name, type, most, values.data()));
    return values;
  }
  /// The same for an attribute that holds descriptors of that kind.
  std::vector<Descriptor> GetParts(Name name, cudnnBackendDescriptorType_t kind,
                                   int64_t most) const;
  /// How many of those there are.
  int64_t CountParts(Name name) const;

 private:
  struct State {
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<std::shared_ptr<State>> needed;

    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State();
  };

  int64_t Read(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace singa::cuda
