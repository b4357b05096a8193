# The rows that a module needs a copy of. The linker takes only what it uses from the archive.
file(GLOB_RECURSE base_sources CONFIGURE_DEPENDS core/*.cc ops/kernels/*.cc ops/runtime/*.cc)
add_library(singa_base_objects OBJECT ${base_sources})
target_include_directories(singa_base_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(singa_base_objects PUBLIC
  singa_options Threads::Threads fmt::fmt singa_deps::xxhash ${CMAKE_DL_LIBS})
# These reach the registries, which a module lacks.
set_source_files_properties(core/allocation_mode.cc core/device.cc core/worker_thread.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
singa_unite_folders(singa_base_objects)
add_library(singa_base STATIC)
target_link_libraries(singa_base PUBLIC singa_base_objects)

# The whole library as objects. Tests link these, and so reach the symbols that libsinga hides.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS *.cc)
file(GLOB_RECURSE other_sources CONFIGURE_DEPENDS
  cli/*.cc backend/cuda/*.cc comm/mpi/*.cc io/hub/curl/*.cc)
list(REMOVE_ITEM library_sources ${base_sources} ${other_sources})
add_library(singa_objects OBJECT ${library_sources})
singa_unite_folders(singa_objects)
set_target_properties(singa_base_objects singa_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(singa_objects PUBLIC
  singa_base_objects $<TARGET_OBJECTS:singa_base_objects> singa_proto $<TARGET_OBJECTS:singa_proto>
  OpenMP::OpenMP_CXX ZLIB::ZLIB nlohmann_json::nlohmann_json singa_deps::dnnl
  singa_deps::zeromq singa_deps::lmdb singa_deps::jpeg singa_deps::png singa_deps::webpdemux
  singa_deps::webp singa_deps::tiff singa_deps::gif singa_deps::pcre2 singa_deps::utf8proc
  singa_deps::zip singa_deps::expat singa_deps::glog)
target_include_directories(singa_objects SYSTEM PRIVATE ${stb_INCLUDE_DIR})
set_source_files_properties(io/formats/image/bmp.cc PROPERTIES COMPILE_OPTIONS -Wno-unused-function)
# glog's macros, such as LOG and CHECK, must not reach other files.
set_source_files_properties(io/log.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS GLOG_USE_GLOG_EXPORT)
# Sets `out` to the names of the files that match, each in the form SomeNameLayer.
function(singa_names_of_files out pattern)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM stem)
    string(REPLACE "_" ";" words ${stem})
    set(name "")
    foreach(word IN LISTS words)
      string(SUBSTRING ${word} 0 1 initial)
      string(SUBSTRING ${word} 1 -1 rest)
      string(TOUPPER ${initial} initial)
      string(APPEND name ${initial}${rest})
    endforeach()
    list(APPEND names ${name})
  endforeach()
  set(${out} ${names} PARENT_SCOPE)
endfunction()
# A file data/formats/some_name_format.cc defines SomeNameFormat().
singa_names_of_files(formats data/formats/*_format.cc)
foreach(format IN LISTS formats)
  string(APPEND format_declarations "DataFormat ${format}();\n")
  string(APPEND format_calls "${format}(), ")
endforeach()
configure_file(data/formats/registered.h.in generated/data/formats/registered.h @ONLY)
# A file layers/**/some_name_layer.cc defines RegisterSomeNameLayer().
singa_names_of_files(layers layers/*_layer.cc)
foreach(layer IN LISTS layers)
  string(APPEND layer_declarations "void Register${layer}();\n")
  string(APPEND layer_calls "  Register${layer}();\n")
endforeach()
configure_file(layers/registered.h.in generated/layers/registered.h @ONLY)
target_include_directories(singa_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# libsinga and a module exchange C++ objects, so they must agree on these headers.
file(GLOB shared_headers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/include/singa/core/*.h ops/kernels/*.h ops/rows/*.h ops/runtime/*.h
  backend/modules/*_module.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
foreach(header IN LISTS shared_headers)
  file(SHA256 ${header} digest)
  string(SHA256 module_interface "${module_interface}${digest}")
endforeach()
set_source_files_properties(backend/modules/cuda_loader.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_MODULE_INTERFACE="${module_interface}")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS comm/mpi_module.h)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/comm/mpi_module.h mpi_interface)
set_source_files_properties(comm/mpi_collective.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_MPI_INTERFACE="${mpi_interface}")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS io/hub/curl_module.h)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/io/hub/curl_module.h curl_interface)
set_source_files_properties(io/hub/curl_loader.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_CURL_INTERFACE="${curl_interface}")

# Kernels read neither errno nor the floating-point flags, and keeping those exact would stop their
# loops from vectorising. Unlike -ffast-math, this keeps NaN, infinity and the order of sums.
# Functions that take whole vectors are always inlined, so how they would be called is no concern.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS backend/cpu/*.cc)
set_source_files_properties(${kernel_sources} PROPERTIES
  COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast;-Wno-psabi")
set_source_files_properties(data/image/channels.cc data/image/picture.cc data/image/resample.cc
  PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")

add_library(singa SHARED)
add_library(singa::singa ALIAS singa)
set_target_properties(singa PROPERTIES
  VERSION ${singa_VERSION}
  SOVERSION ${singa_VERSION_MAJOR}.${singa_VERSION_MINOR}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_libraries(singa PRIVATE singa_objects)
target_link_options(singa PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

add_library(singa_static STATIC
  $<TARGET_OBJECTS:singa_objects> $<TARGET_OBJECTS:singa_base_objects> $<TARGET_OBJECTS:singa_proto>)
add_library(singa::static ALIAS singa_static)
set_target_properties(singa_static PROPERTIES
  OUTPUT_NAME singa
  EXPORT_NAME static
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(singa_static PRIVATE ${singa_linked_libraries} ${CMAKE_DL_LIBS})
# This puts the modules' folder on a program's run path, where the library looks for them.
target_link_directories(singa_static INTERFACE $<BUILD_INTERFACE:$<TARGET_FILE_DIR:singa_static>>)

foreach(library IN ITEMS singa singa_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()

# The command line sees only the public API, and has its own copy of how to start a process, how to
# replace a file and how to print any bytes and amounts.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_library(singa_cli_objects OBJECT EXCLUDE_FROM_ALL ${cli_sources})
singa_unite_folders(singa_cli_objects)
target_include_directories(singa_cli_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(singa_cli_objects PUBLIC
  singa_options CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
add_executable(singa_cli comm/process/child_process.cc core/printable.cc core/units.cc
  io/durable.cc)
set_target_properties(singa_cli PROPERTIES OUTPUT_NAME singa)
target_link_libraries(singa_cli PRIVATE singa_cli_objects singa)

add_subdirectory(io/hub/curl)
if(SINGA_HAS_CUDA)
  add_subdirectory(backend/cuda)
endif()
if(MPI_CXX_FOUND)
  add_subdirectory(comm/mpi)
endif()
