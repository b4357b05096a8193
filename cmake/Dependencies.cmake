find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(ZLIB REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)

# Recent releases of Protobuf describe their own dependencies; older ones rely on CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf 3.12 REQUIRED)
endif()

# Defines the imported target singa_deps::<name> from one header and one library.
function(singa_find_library name header library)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN} REQUIRED)
  find_library(${name}_LIBRARY ${library} PATH_SUFFIXES ${ARGN} REQUIRED)
  add_library(singa_deps::${name} UNKNOWN IMPORTED)
  set_target_properties(singa_deps::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

singa_find_library(xxhash xxhash.h xxhash)
singa_find_library(zeromq zmq.hpp zmq)
# Debian's CMake package for oneDNN insists on OpenCL headers, which the CPU engine does not need.
singa_find_library(dnnl oneapi/dnnl/dnnl.hpp dnnl)
# FindBLAS would pick the pthread build, whose own thread pool fights OpenMP's.
singa_find_library(openblas cblas.h openblas openblas-openmp openblas)

# MPI is a module, so an installation that has it still starts on a machine without.
set(SINGA_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO where MPI is found")
set_property(CACHE SINGA_MPI PROPERTY STRINGS AUTO ON OFF)
set(MPI_CXX_SKIP_MPICXX ON)
if(SINGA_MPI STREQUAL "AUTO")
  find_package(MPI QUIET COMPONENTS CXX)
elseif(SINGA_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
