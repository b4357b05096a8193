# Sets SINGA_HAS_CUDA if the CUDA module can be built, and then enables the language.
set(SINGA_CUDA AUTO CACHE STRING "Build libsinga_cuda.so: AUTO (if the toolkit is found), ON or OFF")
set_property(CACHE SINGA_CUDA PROPERTY STRINGS AUTO ON OFF)
set(SINGA_HAS_CUDA OFF)
if(NOT SINGA_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
set(CMAKE_INCLUDE_PATH ${CMAKE_INCLUDE_PATH} ${CUDAToolkit_INCLUDE_DIRS})
set(CMAKE_LIBRARY_PATH ${CMAKE_LIBRARY_PATH} ${CUDAToolkit_LIBRARY_DIR})
find_library(cudnn_graph_LIBRARY NAMES cudnn_graph libcudnn_graph.so.9)
# NCCL's library is not linked: the module opens it when GPUs first sum.
find_path(nccl_INCLUDE_DIR nccl.h)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT cudnn_graph_LIBRARY
    OR NOT nccl_INCLUDE_DIR)
  set(reason "the CUDA module needs the CUDA toolkit 13 or newer, with nvcc, cuDNN 9 and nccl.h")
  if(NOT SINGA_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "SINGA_CUDA is on, but ${reason}")
  endif()
  message(NOTICE "Building for the CPU alone: ${reason}")
  return()
endif()
singa_find_library(cudnn cudnn.h cudnn)

# libcudnn loads these parts on first use, and without one it offers no kernels or ends the process.
# Linking them turns that into a library that is missing when the module is opened.
foreach(part IN ITEMS graph heuristic engines_precompiled engines_runtime_compiled)
  find_library(cudnn_${part}_LIBRARY NAMES cudnn_${part} libcudnn_${part}.so.9 REQUIRED)
  target_link_libraries(singa_deps::cudnn INTERFACE ${cudnn_${part}_LIBRARY})
endforeach()
target_link_options(singa_deps::cudnn INTERFACE LINKER:--no-as-needed)

find_path(cudnn_frontend_INCLUDE_DIR cudnn_frontend/graph_interface.h)
if(NOT cudnn_frontend_INCLUDE_DIR)
  message(NOTICE "Building without cuDNN's fused attention: that needs the headers of "
    "cudnn-frontend 1.35 or newer, in cudnn_frontend_INCLUDE_DIR")
endif()

# Machine code for Turing, Ampere, Hopper and both Blackwells, and PTX, which the driver
# compiles for anything newer.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90-real;100-real;120")
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)

# CMake knows nvcc's option for C++20 only from 3.25.2 on.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
set(SINGA_HAS_CUDA ON)
