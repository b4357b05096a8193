# Schemas are imported as singa/<name>.proto: Protobuf aborts a process that holds two schemas of
# one file name, and a host program may well have a job.proto of its own.
set(generated)
set(public_files)
foreach(name IN ITEMS job record rule)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/singa/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR} singa/${name}.proto
    DEPENDS singa/${name}.proto singa/rule.proto
    COMMENT "Compiling singa/${name}.proto")
  list(APPEND generated ${stem}.pb.cc)
  list(APPEND public_files ${CMAKE_CURRENT_SOURCE_DIR}/singa/${name}.proto ${stem}.pb.h)
endforeach()

# ONNX's schema is that of its package, under a file name and a package name of ours, so that a host
# program may have ONNX too. It is no part of the API.
find_file(ONNX_SCHEMA onnx/onnx.proto PATH_SUFFIXES include REQUIRED)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ONNX_SCHEMA})
file(READ ${ONNX_SCHEMA} schema)
string(REGEX REPLACE "\npackage [A-Za-z_0-9]+;" "\npackage singa_onnx;" schema "${schema}")
set(stem ${CMAKE_CURRENT_BINARY_DIR}/singa/onnx)
file(CONFIGURE OUTPUT ${stem}.proto CONTENT "@schema@" @ONLY)
add_custom_command(
  OUTPUT ${stem}.pb.cc ${stem}.pb.h
  COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_BINARY_DIR}
          --cpp_out=${CMAKE_CURRENT_BINARY_DIR} singa/onnx.proto
  DEPENDS ${stem}.proto
  COMMENT "Compiling singa/onnx.proto")
set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -fvisibility=hidden)
list(APPEND generated ${stem}.pb.cc)

add_library(singa_proto OBJECT ${generated})
target_include_directories(singa_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(singa_proto PUBLIC protobuf::libprotobuf)
# The library exports this code, whatever a parent project hides.
set_property(TARGET singa_proto PROPERTY CXX_VISIBILITY_PRESET)

# For a program that includes the generated headers. Their code is in libsinga.
add_library(singa_proto_headers INTERFACE)
add_library(singa::proto ALIAS singa_proto_headers)
set_target_properties(singa_proto_headers PROPERTIES EXPORT_NAME proto PUBLIC_HEADER "${public_files}")
target_include_directories(singa_proto_headers SYSTEM INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(singa_proto_headers INTERFACE protobuf::libprotobuf)
add_dependencies(singa_proto_headers singa_proto)
set(singa_PROTO_DIR ${CMAKE_CURRENT_SOURCE_DIR} CACHE INTERNAL "Where protoc finds singa/job.proto")
