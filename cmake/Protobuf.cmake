# Recent releases of Protobuf describe their own dependencies; older ones rely on CMake's module.
# Before including it, set singa_required to REQUIRED or to nothing.
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf CONFIG QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf 3.12 ${singa_required})
endif()
