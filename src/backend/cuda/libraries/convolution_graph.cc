#include "backend/cuda/libraries/convolution_graph.h"

#include "core/strides.h"

namespace singa::cuda {
namespace {

/// Each pass has its own names for the same six things.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  std::array<Descriptor::Name, 3> tensors;
  Descriptor::Name convolution, alpha, beta;
};

constexpr std::array<OperationNames, 3> kNamesByPass = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

std::array<int64_t, 4> DimsOf(const Shape& shape) {
  return {shape[0], shape[1], shape[2], shape[3]};
}

/// Sizes are always in the order N, C, H, W. The strides give the layout.
Descriptor DescribeTensor(const ConvolutionProblem& problem, size_t index) {
  const Strides strides = DenseStrides(problem.shape(index), Layout::kChannelsLast);
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .SetOne(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
              problem.dtype == DType::kBFloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, problem.dims[index])
      .Set(CUDNN_ATTR_TENSOR_STRIDES, std::span(strides).first(4))
      .SetOne(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ConvolutionProblem::kIds[index])
      .SetOne(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, ConvolutionProblem::kAlignment)
      .Finalize();
}

/// cuDNN infers the groups from the channels of the input and of the filters.
Descriptor DescribeWindow(const ConvolutionProblem& problem) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .SetOne(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .SetOne(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
              CUDNN_CROSS_CORRELATION)
      .SetOne(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.pads)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.pads)
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.strides)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilations)
      .Finalize();
}

}  // namespace

ConvolutionProblem::ConvolutionProblem(ConvolutionPass which, const ops::ConvolutionSpec& spec)
    : pass(which),
      dtype(spec.dtype),
      adds(which == ConvolutionPass::kInputGradient && spec.adds_input_grad),
      dims{DimsOf(spec.input), DimsOf(spec.FilterShape()), DimsOf(spec.OutputShape())},
      pads{spec.window.y.pad, spec.window.x.pad},
      strides{spec.window.y.stride, spec.window.x.stride},
      dilations{spec.window.y.dilation, spec.window.x.dilation},
      workspace_limit(spec.workspace_limit) {}

Descriptor DescribeGraph(cudnnHandle_t handle, const ConvolutionProblem& problem) {
  const OperationNames& names = kNamesByPass[static_cast<size_t>(problem.pass)];
  Descriptor operation(names.type);
  for (size_t i = 0; i < names.tensors.size(); ++i) {
    operation.Set(names.tensors[i], DescribeTensor(problem, i));
  }
  operation.Set(names.convolution, DescribeWindow(problem))
      .SetOne(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .SetOne(names.beta, CUDNN_TYPE_FLOAT, problem.adds ? 1.0F : 0.0F)
      .Finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .SetOne(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .Finalize();
}

}  // namespace singa::cuda
