#include "simulator/libraries/cudnn_descriptor.h"

#include <algorithm>
#include <optional>

#include "simulator/api.h"
#include "simulator/libraries/cudnn_handle.h"

namespace singa::simulator {
namespace {

using Kind = cudnnBackendDescriptorType_t;
using Descriptors = Handles<cudnnBackendDescriptor_t, Descriptor::Shared, CUDNN_STATUS_BAD_PARAM>;

constexpr std::array<OperationAttributes, 3> kOperations = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     Pass::kForward,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     Pass::kBackwardData,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     Pass::kBackwardFilter,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
}};

/// An attribute that may be set.
struct Rule {
  Descriptor::Name name;
  cudnnBackendAttributeType_t type;
  int64_t count = 1;  ///< 0 for any.
  bool required = true;
  std::optional<Kind> child;  ///< For a descriptor. If it is not set, any operation will do.
};

Rule ChildRule(Descriptor::Name name, std::optional<Kind> kind) {
  return {.name = name, .type = CUDNN_TYPE_BACKEND_DESCRIPTOR, .child = kind};
}

std::vector<Rule> RulesFor(Kind kind) {
  if (const OperationAttributes* operation = FindOperation(kind)) {
    return {{operation->alpha, CUDNN_TYPE_FLOAT},
            {operation->beta, CUDNN_TYPE_FLOAT},
            ChildRule(operation->convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
            ChildRule(operation->tensors[0], CUDNN_BACKEND_TENSOR_DESCRIPTOR),
            ChildRule(operation->tensors[1], CUDNN_BACKEND_TENSOR_DESCRIPTOR),
            ChildRule(operation->tensors[2], CUDNN_BACKEND_TENSOR_DESCRIPTOR)};
  }
  switch (kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4},
              {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4},
              {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, false}};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 2},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 2},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 2},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 2}};
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
              ChildRule(CUDNN_ATTR_OPERATIONGRAPH_OPS, std::nullopt)};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return {{CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
              ChildRule(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
                        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)};
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      return {
          {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
          ChildRule(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)};
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)};
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return {
          {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
          ChildRule(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)};
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, 0},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 0},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, false}};
    default:
      Refuse(CUDNN_STATUS_NOT_SUPPORTED, "descriptors of type {} are not modelled", int{kind});
  }
}

size_t SizeOf(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool wide =
      type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE;
  return wide ? 8 : 4;
}

}  // namespace

const OperationAttributes* FindOperation(Kind kind) {
  const auto* found = std::ranges::find(kOperations, kind, &OperationAttributes::kind);
  return found == kOperations.end() ? nullptr : found;
}

Descriptor::Descriptor(Kind kind) : kind_(kind) { RulesFor(kind); }

const Descriptor::Shared& Descriptor::Find(cudnnBackendDescriptor_t handle) {
  return Global<Descriptors>().Get(handle, "descriptor");
}

cudnnBackendDescriptor_t Descriptor::Create(Kind kind) {
  return Global<Descriptors>().Add(std::make_shared<Descriptor>(kind));
}

void Descriptor::Destroy(cudnnBackendDescriptor_t handle) {
  Global<Descriptors>().Remove(handle, "descriptor");
}

void Descriptor::Set(Name name, cudnnBackendAttributeType_t type, int64_t count,
                     const void* values) {
  Require(!finalized_, CUDNN_STATUS_BAD_PARAM, "attribute {} is set after finalizing", int{name});
  const std::vector<Rule> rules = RulesFor(kind_);
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  Require(rule != rules.end(), CUDNN_STATUS_BAD_PARAM,
          "attribute {} is wrong, or not modelled, for a descriptor of type {}", int{name},
          int{kind_});
  Require(type == rule->type, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE,
          "attribute {} has type {}, not {}", int{name}, int{rule->type}, int{type});
  Require(count > 0 && (count == rule->count || rule->count == 0), CUDNN_STATUS_BAD_PARAM,
          "attribute {} cannot have {} elements", int{name}, count);
  Require(values != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "attribute {} is null",
          int{name});
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const Shared& child = Find(*static_cast<const cudnnBackendDescriptor_t*>(values));
    Require(rule->child || FindOperation(child->kind_) != nullptr,
            CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "attribute {} takes an operation", int{name});
    child->RequireFinalized(rule->child.value_or(child->kind_));
    Link(name, child);
    return;
  }
  if (type == CUDNN_TYPE_HANDLE) UsableCudnn(*static_cast<const cudnnHandle_t*>(values));
  const auto* bytes = static_cast<const std::byte*>(values);
  values_[name].assign(bytes, bytes + count * SizeOf(type));
}

void Descriptor::RequireComplete() const {
  for (const Rule& rule : RulesFor(kind_)) {
    Require(!rule.required || values_.contains(rule.name) || children_.contains(rule.name),
            CUDNN_STATUS_BAD_PARAM, "the required attribute {} is not set", int{rule.name});
  }
}

void Descriptor::RequireFinalized(Kind kind) const {
  Require(kind == kind_, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE,
          "a descriptor has type {} where {} is needed", int{kind_}, int{kind});
  Require(finalized_, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
          "a descriptor of type {} is used before it is finalized", int{kind_});
}

}  // namespace singa::simulator
