# Schemas are imported as singa/<name>.proto: Protobuf aborts a process that holds two schemas of
# one file name, and a host program may well have a job.proto of its own.
set(generated)
foreach(name IN ITEMS job record rule)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/singa/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR} singa/${name}.proto
    DEPENDS singa/${name}.proto singa/rule.proto
    COMMENT "Compiling singa/${name}.proto")
  list(APPEND generated ${stem}.pb.cc)
endforeach()

add_library(singa_proto OBJECT ${generated})
target_include_directories(singa_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(singa_proto PUBLIC protobuf::libprotobuf)
