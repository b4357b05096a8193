set(singa_required REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/LinkedLibraries.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Protobuf.cmake)

# Without this, a recent <fmt/core.h> lacks fmt::format.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(singa_options INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

# These have only headers.
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_path(stb_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)
find_path(cppzmq_INCLUDE_DIR zmq.hpp REQUIRED)
target_include_directories(singa_deps::zeromq INTERFACE ${cppzmq_INCLUDE_DIR})

# Only the module for downloads links these.
find_package(CURL 7.66 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# MPI is a module, so an installation that has it still starts on a machine without.
set(SINGA_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO where MPI is found")
set_property(CACHE SINGA_MPI PROPERTY STRINGS AUTO ON OFF)
set(MPI_CXX_SKIP_MPICXX ON)
if(SINGA_MPI STREQUAL "AUTO")
  find_package(MPI QUIET COMPONENTS CXX)
elseif(SINGA_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
