# A simulated GPU, and the CUDA back end linked against it in place of NVIDIA's libraries.

find_package(Boost 1.65 REQUIRED COMPONENTS context)

# Hidden symbols never take the place of NVIDIA's in a real module that the process also loads.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH include_root)
add_library(simulator_headers INTERFACE)
target_include_directories(simulator_headers INTERFACE ${include_root})
target_include_directories(simulator_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:singa_deps::cudnn,INTERFACE_INCLUDE_DIRECTORIES> ${nccl_INCLUDE_DIR})
target_link_libraries(simulator_headers INTERFACE singa_options CUDA::toolkit fmt::fmt)

# The simulator is optimised in every kind of build: tests spend most of their time in it.
function(singa_add_simulator_part name)
  add_library(${name} OBJECT ${ARGN})
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PUBLIC simulator_headers)
endfunction()

singa_add_simulator_part(simulator_core
  address_space.cc api.cc blocks.cc device.cc event.cc graph.cc grid.cc knobs.cc launch.cc
  memory.cc queue.cc stream.cc libraries/arithmetic.cc libraries/cublas.cc libraries/cublas_lt.cc
  libraries/cudnn_handle.cc libraries/gemm.cc libraries/nccl.cc libraries/nccl_group.cc)
target_link_libraries(simulator_core PUBLIC Boost::context CUDA::cublas CUDA::cublasLt)
set_source_files_properties(libraries/arithmetic.cc PROPERTIES COMPILE_OPTIONS -O3)

singa_add_simulator_part(simulator_interpreted_cudnn
  libraries/convolution.cc libraries/cudnn_descriptor.cc libraries/cudnn_engines.cc
  libraries/cudnn_interpreted.cc libraries/cudnn_operation.cc)
singa_add_simulator_part(simulator_interpreted_attention libraries/attention_library.cc)
target_link_libraries(simulator_interpreted_attention PRIVATE singa_cuda_host)

singa_add_simulator_part(simulator_described_cudnn
  libraries/attention_described.cc libraries/cudnn_described.cc)
target_compile_definitions(simulator_described_cudnn PRIVATE
  SINGA_STUB_DRIVER="${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so")
target_link_libraries(simulator_described_cudnn PUBLIC singa_deps::cudnn PRIVATE singa_cuda_host)
target_link_options(simulator_described_cudnn INTERFACE
  LINKER:--wrap=cudnnBackendSetAttribute
  LINKER:--wrap=cudnnBackendFinalize
  LINKER:--wrap=cudnnBackendDestroyDescriptor)

# Kernels, as C++. What would fault on a GPU or is undefined there, traps.
function(singa_add_simulated_kernels name)
  singa_add_simulator_part(${name} ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_compile_options(${name} PRIVATE
    "SHELL:-include simulator/prelude.h" -Wno-unknown-pragmas -fno-strict-aliasing
    -fsanitize=alignment,bounds,signed-integer-overflow -fsanitize-undefined-trap-on-error)
endfunction()

get_property(kernels GLOBAL PROPERTY SINGA_CUDA_KERNELS)
singa_add_simulated_kernels(simulator_kernels ${kernels})
target_link_libraries(simulator_kernels PRIVATE singa_cuda_host)

singa_add_simulator_part(simulator_libraries libraries/nccl_library.cc)
target_link_libraries(simulator_libraries PRIVATE singa_cuda_host)

function(singa_add_simulated_module name)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE
    singa_cuda_host simulator_kernels simulator_libraries simulator_core ${ARGN})
  target_link_options(${name} PRIVATE ${singa_no_undefined})
endfunction()

singa_add_simulated_module(simulated_cuda
  simulator_interpreted_cudnn simulator_interpreted_attention)
# cudnn-frontend names more of the runtime than the simulator has, though it calls none of that here.
singa_add_simulated_module(described_gpu
  simulator_described_cudnn singa_attention_graph CUDA::cudart)

singa_add_simulated_kernels(simulator_test_kernels tests/kernels.cc)
add_executable(simulator_tests
  tests/convolution_test.cc tests/gemm_test.cc tests/kernel_test.cc tests/nccl_test.cc
  tests/runtime_test.cc)
target_compile_options(simulator_tests PRIVATE -O0)
target_link_libraries(simulator_tests PRIVATE
  simulator_test_kernels simulator_core simulator_interpreted_cudnn GTest::gtest_main)
add_test(NAME simulator_tests COMMAND simulator_tests --gtest_brief=1)
