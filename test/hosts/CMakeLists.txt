# Programs in which libsinga is a guest. scripts/check_install.sh builds and runs them.
cmake_minimum_required(VERSION 3.22)
project(hosts LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(singa 1.0 CONFIG REQUIRED COMPONENTS static proto)
else()
  link_libraries(singa_options)
endif()
add_compile_options(-O0)
include_directories(SYSTEM ${CMAKE_CURRENT_BINARY_DIR})

# Compiles the sources and schemas once, and links them as <name>_shared and <name>_static.
function(add_host name)
  cmake_parse_arguments(PARSE_ARGV 1 host "" "" "SCHEMAS;LIBRARIES")
  add_library(${name} OBJECT ${host_UNPARSED_ARGUMENTS})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_include_directories(${name} PRIVATE
    $<TARGET_PROPERTY:singa::singa,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${name} PUBLIC ${host_LIBRARIES})
  if(host_SCHEMAS)
    protobuf_generate(TARGET ${name} PROTOS ${host_SCHEMAS}
      IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} ${singa_PROTO_DIR})
  endif()
  add_executable(${name}_shared)
  target_link_libraries(${name}_shared PRIVATE ${name} singa::singa)
  add_executable(${name}_static)
  target_link_libraries(${name}_static PRIVATE ${name} singa::static)
endfunction()

add_host(plain plain.cc)
add_host(own_macros own_macros.cc)
add_host(own_glog own_glog.cc LIBRARIES glog)
add_host(own_schemas own_schemas.cc SCHEMAS job.proto onnx.proto LIBRARIES protobuf::libprotobuf)
add_host(extension extension.cc SCHEMAS head.proto LIBRARIES singa::proto)

# The last one as a plug-in, where its main() goes unused.
add_library(extension_plugin MODULE)
target_link_libraries(extension_plugin PRIVATE extension singa::singa)
