// cuDNN's backend API for graphs of one convolution, with no real cuDNN behind it.

#include <cudnn.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <set>
#include <vector>

#include "simulator/libraries/cudnn_descriptor.h"
#include "simulator/libraries/cudnn_engines.h"
#include "simulator/libraries/cudnn_handle.h"
#include "simulator/libraries/cudnn_operation.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

void CheckPack(const Descriptor& pack) {
  const auto uids = pack.List<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const size_t pointers = pack.List<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size();
  Require(uids.size() == pointers, kBad, "there are {} ids for {} pointers", uids.size(), pointers);
  Require(std::set(uids.begin(), uids.end()).size() == uids.size(),
          CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES, "an id is given twice");
}

const Engine& EngineOf(const Descriptor& engine) {
  return FindEngine(engine.One<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
}

/// What an execution plan stands for.
struct Plan {
  const Engine& engine;
  const Descriptor& operation;
};

Plan ReadPlan(const Descriptor& plan) {
  const Descriptor& engine =
      *plan.Child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->Child(CUDNN_ATTR_ENGINECFG_ENGINE);
  return {EngineOf(engine),
          *engine.Child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)->Child(CUDNN_ATTR_OPERATIONGRAPH_OPS)};
}

void Finalize(Descriptor& descriptor) {
  Require(!descriptor.finalized(), kBad, "the descriptor is finalized already");
  descriptor.RequireComplete();
  switch (descriptor.kind()) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      CheckTensor(descriptor);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      CheckWindow(descriptor);
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      EngineOf(descriptor);
      if (!HasEngines(*descriptor.Child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH))) {
        Fail(CUDNN_STATUS_NOT_SUPPORTED);
      }
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      ForbidWhileCapturing();  // The real one may load code.
      if (!ReadPlan(descriptor).engine.builds) Fail(CUDNN_STATUS_NOT_SUPPORTED);
      ++Count().convolution_plans;
      break;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      CheckPack(descriptor);
      break;
    default:
      if (FindOperation(descriptor.kind()) != nullptr) CheckOperation(descriptor);
  }
  descriptor.MarkFinalized();
}

/// One call of cudnnBackendGetAttribute.
struct Query {
  cudnnBackendAttributeType_t type;
  int64_t capacity;
  void* values;

  /// Each of these stores what fits, and returns the count to report.
  template <typename T>
  int64_t Answer(cudnnBackendAttributeType_t expected, const std::vector<T>& answer) const {
    Check(expected);
    if (capacity == 0) return std::ssize(answer);
    const int64_t count = std::min<int64_t>(capacity, std::ssize(answer));
    std::copy_n(answer.begin(), count, static_cast<T*>(values));
    return count;
  }

  int64_t Answer(const std::vector<Descriptor>& answer) const {
    Check(CUDNN_TYPE_BACKEND_DESCRIPTOR);
    if (capacity == 0) return std::ssize(answer);
    const int64_t count = std::min<int64_t>(capacity, std::ssize(answer));
    for (int64_t i = 0; i < count; ++i) {
      Descriptor& target = *Descriptor::Find(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
      Require(target.kind() == answer[i].kind(), CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE,
              "the result needs a descriptor of type {}", int{answer[i].kind()});
      Require(!target.finalized(), kBad, "the descriptor for the result is finalized already");
      target = answer[i];
    }
    return count;
  }

  void Check(cudnnBackendAttributeType_t expected) const {
    Require(type == expected, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE,
            "the attribute has type {}, not {}", int{expected}, int{type});
    Require(capacity == 0 || (capacity > 0 && values != nullptr), kBad,
            "there is no room for {} elements", capacity);
  }
};

std::vector<Descriptor> Configurations(const Descriptor& heuristic) {
  const Descriptor::Shared& graph = heuristic.Child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  std::vector<Descriptor> configurations;
  if (!HasEngines(*graph)) return configurations;
  for (const int64_t index :
       SuggestEngines(heuristic.One<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE))) {
    const auto engine = std::make_shared<Descriptor>(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine->Set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
    engine->Link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph);
    engine->MarkFinalized();
    Descriptor& configuration = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    configuration.Link(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    configuration.MarkFinalized();
  }
  return configurations;
}

int64_t Get(const Descriptor& descriptor, Descriptor::Name name, const Query& query) {
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      descriptor.RequireFinalized(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      // The real one, too, announces more results than it then delivers.
      return query.Answer(Configurations(descriptor)) + (query.capacity == 0 ? 1 : 0);
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      descriptor.RequireFinalized(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      return query.Answer({*descriptor.Child(name)});
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      descriptor.RequireFinalized(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      return query.Answer(CUDNN_TYPE_INT64, descriptor.List<int64_t>(name));
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: {
      descriptor.RequireFinalized(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      std::vector<cudnnBackendNumericalNote_t> notes;
      if (const auto note = EngineOf(descriptor).note) notes.push_back(*note);
      return query.Answer(CUDNN_TYPE_NUMERICAL_NOTE, notes);
    }
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE: {
      descriptor.RequireFinalized(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      const Plan plan = ReadPlan(descriptor);
      return query.Answer(CUDNN_TYPE_INT64,
                          std::vector{plan.engine.WorkspaceBytes(ReadOperation(plan.operation))});
    }
    default:
      Refuse(CUDNN_STATUS_NOT_SUPPORTED, "reading attribute {} is not modelled", int{name});
  }
}

void Execute(const CudnnContext& context, const Descriptor& descriptor, const Descriptor& pack) {
  descriptor.RequireFinalized(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  pack.RequireFinalized(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  UsableCudnn(descriptor.One<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
  const Plan plan = ReadPlan(descriptor);
  const Convolution problem = BindOperation(plan.operation, pack);
  SubmitForLibrary(
      context.stream,
      plan.engine.Prepare(problem, pack.One<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)));
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return CUDNN_VERSION; }

size_t cudnnGetCudartVersion() { return CUDART_VERSION; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return status == CUDNN_STATUS_SUCCESS ? "CUDNN_STATUS_SUCCESS"
                                            : "CUDNN_STATUS_NOT_INITIALIZED";
  }
}

void cudnnGetLastErrorString(char* message, size_t capacity) {
  auto& reason = ThisThread().last_reason;
  std::snprintf(message, capacity, "%s", reason.data());
  reason[0] = '\0';
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* handle) {
  return ServeCudnn(__func__, [&] { *handle = Descriptor::Create(kind); });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  return ServeCudnn(__func__, [&] { Descriptor::Destroy(handle); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Descriptor::Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  return ServeCudnn(__func__, [&] { Descriptor::Find(handle)->Set(name, type, count, values); });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return ServeCudnn(__func__, [&] { Finalize(*Descriptor::Find(handle)); });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Descriptor::Name name,
                                       cudnnBackendAttributeType_t type, int64_t capacity,
                                       int64_t* count, void* values) {
  return ServeCudnn(__func__, [&] {
    const int64_t found = Get(*Descriptor::Find(handle), name, {type, capacity, values});
    if (count != nullptr) *count = found;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return ServeCudnn(__func__, [&] {
    Execute(UsableCudnn(handle), *Descriptor::Find(plan), *Descriptor::Find(pack));
  });
}

}  // extern "C"
}  // namespace singa::simulator
