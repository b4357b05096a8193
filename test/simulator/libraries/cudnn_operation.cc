#include "simulator/libraries/cudnn_operation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "simulator/api.h"

namespace singa::simulator {
namespace {

constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

template <size_t Count>
std::array<int64_t, Count> Numbers(const Descriptor& descriptor, Descriptor::Name name,
                                   int64_t least) {
  std::array<int64_t, Count> numbers{};
  std::ranges::copy(descriptor.List<int64_t>(name), numbers.begin());
  Require(std::ranges::min(numbers) >= least, kBad, "attribute {} is [{}], but {} is the least",
          int{name}, fmt::join(numbers, ", "), least);
  return numbers;
}

int64_t Uid(const Descriptor& tensor) { return tensor.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

/// Checks a tensor. The array has no address yet.
Array ReadTensor(const Descriptor& tensor) {
  const auto type = tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  Require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16, CUDNN_STATUS_NOT_SUPPORTED,
          "the data type {} is not modelled", int{type});
  Require(tensor.One<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0, CUDNN_STATUS_NOT_SUPPORTED,
          "virtual tensors are not modelled");
  const Array array{nullptr, type == CUDNN_DATA_BFLOAT16,
                    Numbers<4>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 1),
                    Numbers<4>(tensor, CUDNN_ATTR_TENSOR_STRIDES, 1)};
  const auto alignment = tensor.One<uint64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  Require(std::has_single_bit(alignment) && alignment >= array.element_bytes(), kBad,
          "an alignment of {} bytes is impossible for the type", alignment);
  return array;
}

/// Checks a convolution descriptor, and fills in what it holds.
void ReadWindow(const Descriptor& window, Convolution& problem) {
  Require(window.One<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2, kBad,
          "the count of spatial dimensions must be 2, like the length of the strides");
  problem.stride = Numbers<2>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1);
  problem.dilation = Numbers<2>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
  problem.pad_before = Numbers<2>(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0);
  problem.pad_after = Numbers<2>(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0);
  problem.flipped = window.One<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
}

void* AddressOf(const Descriptor& tensor, const Descriptor& pack) {
  const auto uids = pack.List<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::ranges::find(uids, Uid(tensor));
  Require(found != uids.end(), kBad, "the variant pack lacks the tensor {}", Uid(tensor));
  void* address = pack.List<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[found - uids.begin()];
  const auto alignment = tensor.One<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  Require(IsAligned(address, alignment), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
          "the tensor {} at {} lacks its declared alignment of {} bytes", Uid(tensor), address,
          alignment);
  return address;
}

}  // namespace

void CheckTensor(const Descriptor& tensor) { ReadTensor(tensor); }

void CheckWindow(const Descriptor& window) {
  Convolution unused{};
  ReadWindow(window, unused);
}

Convolution ReadOperation(const Descriptor& operation) {
  const OperationAttributes& names = *FindOperation(operation.kind());
  Convolution problem{.pass = names.pass,
                      .x = ReadTensor(*operation.Child(names.tensors[0])),
                      .w = ReadTensor(*operation.Child(names.tensors[1])),
                      .y = ReadTensor(*operation.Child(names.tensors[2])),
                      .alpha = operation.One<float>(names.alpha),
                      .beta = operation.One<float>(names.beta)};
  ReadWindow(*operation.Child(names.convolution), problem);
  return problem;
}

void CheckOperation(const Descriptor& operation) {
  const Convolution problem = ReadOperation(operation);
  const Extents& w = problem.w.dims;
  Require(problem.x.dims[1] % w[1] == 0 && w[0] % problem.groups() == 0, kBad,
          "{} input channels cannot be grouped for {} filters of {} channels", problem.x.dims[1],
          w[0], w[1]);
  const Extents expected = problem.OutputDims();
  Require(problem.y.dims == expected, kBad, "y is [{}], but must be [{}]",
          fmt::join(problem.y.dims, ", "), fmt::join(expected, ", "));
  const Array& result = problem.result();
  Require(result.AsUse("").bytes >= result.count() * result.element_bytes(), kBad,
          "the result's strides [{}] make its elements overlap", fmt::join(result.strides, ", "));
  std::set<int64_t> uids;
  for (const auto name : FindOperation(operation.kind())->tensors) {
    const int64_t uid = Uid(*operation.Child(name));
    Require(uids.insert(uid).second, kBad, "two tensors have the unique id {}", uid);
  }
}

bool HasEngines(const Descriptor& graph) {
  const Descriptor& operation = *graph.Child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Descriptor& window = *operation.Child(FindOperation(operation.kind())->convolution);
  const Convolution problem = ReadOperation(operation);
  return problem.x.bf16 == problem.w.bf16 && problem.x.bf16 == problem.y.bf16 &&
         window.One<int>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT;
}

Convolution BindOperation(const Descriptor& operation, const Descriptor& pack) {
  Convolution problem = ReadOperation(operation);
  const std::array arrays = {&problem.x, &problem.w, &problem.y};
  const auto& names = FindOperation(operation.kind())->tensors;
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i]->data = AddressOf(*operation.Child(names[i]), pack);
  }
  for (const Array* array : arrays) {
    Require(array == &problem.result() || !Collide(*array, problem.result()), kBad,
            "an input overlaps the result");
  }
  return problem;
}

}  // namespace singa::simulator
