#pragma once

// The interpreted cuDNN's backend descriptors: which attributes each kind takes, and their values.

#include <cudnn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "simulator/libraries/convolution.h"

namespace singa::simulator {

/// The attributes of one kind of convolution operation.
struct OperationAttributes {
  cudnnBackendDescriptorType_t kind;
  Pass pass;
  cudnnBackendAttributeName_t alpha, beta, convolution;
  std::array<cudnnBackendAttributeName_t, 3> tensors;  ///< x, w and y, or their gradients.
};

/// Null if `kind` is no convolution operation.
const OperationAttributes* FindOperation(cudnnBackendDescriptorType_t kind);

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Shared = std::shared_ptr<Descriptor>;

  /// Refuses a kind that is not modelled.
  explicit Descriptor(cudnnBackendDescriptorType_t kind);

  /// The live descriptor behind a handle.
  static const Shared& Find(cudnnBackendDescriptor_t handle);
  static cudnnBackendDescriptor_t Create(cudnnBackendDescriptorType_t kind);
  static void Destroy(cudnnBackendDescriptor_t handle);

  cudnnBackendDescriptorType_t kind() const { return kind_; }
  bool finalized() const { return finalized_; }
  void MarkFinalized() { finalized_ = true; }

  /// Refuses a wrong name, type or count, and descriptors of a wrong kind or not yet finalized.
  void Set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  void Link(Name name, Shared child) { children_[name] = std::move(child); }

  /// Refuses a descriptor that lacks a required attribute.
  void RequireComplete() const;
  /// Refuses a descriptor that is of another kind, or is not finalized.
  void RequireFinalized(cudnnBackendDescriptorType_t kind) const;

  /// Empty if the attribute is not set.
  template <typename T>
  std::vector<T> List(Name name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) return {};
    std::vector<T> list(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(list.data()), found->second.data(), found->second.size());
    return list;
  }

  /// Zero if the attribute is not set.
  template <typename T>
  T One(Name name) const {
    const std::vector<T> list = List<T>(name);
    return list.empty() ? T{} : list.front();
  }

  const Shared& Child(Name name) const { return children_.at(name); }

 private:
  cudnnBackendDescriptorType_t kind_;
  bool finalized_ = false;
  std::map<Name, std::vector<std::byte>> values_;
  std::map<Name, Shared> children_;
};

}  // namespace singa::simulator
