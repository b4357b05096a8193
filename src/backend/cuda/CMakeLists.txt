# libsinga_cuda.so. Its host code is an object library, which the tests link to a simulated GPU too.
file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS *.cc)
list(FILTER host_sources EXCLUDE REGEX "_library\\.cc$")  # A simulated GPU brings its own.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
set_property(GLOBAL PROPERTY SINGA_CUDA_KERNELS ${kernel_sources})

add_library(singa_cuda_host OBJECT ${host_sources})
singa_unite_folders(singa_cuda_host)
target_link_libraries(singa_cuda_host PUBLIC singa_base CUDA::toolkit)
target_include_directories(singa_cuda_host SYSTEM PUBLIC ${cudnn_INCLUDE_DIR} ${nccl_INCLUDE_DIR})
set_source_files_properties(module.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_MODULE_INTERFACE="${module_interface}")

# The tests ask the real cuDNN about these graphs too.
add_library(singa_attention_graph OBJECT libraries/attention_graph_library.cc)
target_link_libraries(singa_attention_graph PUBLIC singa_cuda_host)
if(cudnn_frontend_INCLUDE_DIR)
  target_compile_definitions(singa_attention_graph PRIVATE
    SINGA_HAS_CUDNN_FRONTEND CUDNN_FRONTEND_SKIP_JSON_LIB)
  # It only describes graphs, so more optimisation would lengthen the build for nothing.
  target_compile_options(singa_attention_graph PRIVATE -O1 -isystem ${cudnn_frontend_INCLUDE_DIR})
  # The target CUDA::nvrtc would link the driver too, and the module must load without one.
  target_link_libraries(singa_attention_graph PUBLIC ${CUDA_nvrtc_LIBRARY})
endif()

add_library(singa_cuda MODULE
  ${kernel_sources} libraries/attention_library.cc libraries/nccl_library.cc
  ../modules/nvidia_libraries.cc)
set_target_properties(singa_cuda singa_cuda_host singa_attention_graph PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  CUDA_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
set(nvcc_options
  --expt-relaxed-constexpr -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers
  $<$<BOOL:${SINGA_WARNINGS_AS_ERRORS}>:-Werror=all-warnings -Xcompiler=-Werror>)
target_compile_options(singa_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

target_link_libraries(singa_cuda PRIVATE
  singa_cuda_host singa_attention_graph CUDA::cublas CUDA::cublasLt singa_deps::cudnn
  ${CMAKE_DL_LIBS})
target_link_options(singa_cuda PRIVATE ${singa_no_undefined})

# libsinga opens it by its path.
add_dependencies(singa singa_cuda)
add_dependencies(singa_static singa_cuda)
