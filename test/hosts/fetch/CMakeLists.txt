# A project that builds singa as a part of itself. scripts/check_fetch.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)

set(settings CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_CXX_COMPILER_LAUNCHER
  CMAKE_CUDA_ARCHITECTURES CMAKE_RUNTIME_OUTPUT_DIRECTORY CMAKE_LIBRARY_OUTPUT_DIRECTORY
  CMAKE_INSTALL_LIBDIR CMAKE_PROJECT_VERSION CPACK_GENERATOR BUILD_SHARED_LIBS)
foreach(name IN LISTS settings)
  set(before_${name} "${${name}}")
endforeach()

include(FetchContent)
FetchContent_Declare(singa GIT_REPOSITORY ${SINGA_URL} GIT_TAG ${SINGA_TAG})
FetchContent_MakeAvailable(singa)

foreach(name IN LISTS settings)
  if(NOT "${${name}}" STREQUAL "${before_${name}}")
    message(FATAL_ERROR "singa changed ${name} from \"${before_${name}}\" to \"${${name}}\"")
  endif()
endforeach()

add_executable(plain_shared ../plain.cc)
target_link_libraries(plain_shared PRIVATE singa::singa)
add_executable(plain_static ../plain.cc)
target_link_libraries(plain_static PRIVATE singa::static)

find_package(Protobuf REQUIRED)
add_executable(extension ../extension.cc)
target_link_libraries(extension PRIVATE singa::singa singa::proto)
configure_file(../head.proto head.proto COPYONLY)
target_include_directories(extension PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
protobuf_generate(TARGET extension PROTOS ${CMAKE_CURRENT_BINARY_DIR}/head.proto APPEND_PATH
  IMPORT_DIRS ${singa_PROTO_DIR})
