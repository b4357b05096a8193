cmake_minimum_required(VERSION 3.22)
project(singa VERSION 1.0.0 LANGUAGES CXX
        DESCRIPTION "A C++ deep learning training library")

option(SINGA_BUILD_TESTS "Build the test suite" OFF)
option(SINGA_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/CompilerOptions.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(proto)
add_subdirectory(src)
add_subdirectory(bench EXCLUDE_FROM_ALL)

if(SINGA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
