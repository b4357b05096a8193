include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The libraries that were linked are also the ones that are loaded.
foreach(target IN ITEMS singa singa_cli singa_cuda singa_curl singa_mpi)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET singa_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})

install(TARGETS singa_cli)
foreach(module IN ITEMS singa_cuda singa_curl singa_mpi)
  if(TARGET ${module})
    install(TARGETS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
foreach(item IN ITEMS docs examples)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${item} TYPE DOC
    PATTERN build EXCLUDE PATTERN runs EXCLUDE)
endforeach()
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
  ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
# What the manual links to.
foreach(item IN ITEMS bench/jobs/resnet20.conf include/singa/c_api.h include/singa/ops/ops.h
    proto/singa/job.proto proto/singa/record.proto test/compatibility/names/json_keys.txt)
  cmake_path(GET item PARENT_PATH folder)
  install(FILES ${PROJECT_SOURCE_DIR}/${item} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${folder})
endforeach()

set(completion ${PROJECT_SOURCE_DIR}/packaging/completion)
install(FILES ${completion}/singa.bash RENAME singa
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${completion}/singa.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in the first folder under /usr, and in the second under /usr/local.
foreach(folder IN ITEMS vendor-completions site-functions)
  install(FILES ${completion}/_singa DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()

# The CMake package. Each target has a file of its own, which is read only if it is asked for.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/singa)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR BASE_DIRECTORY /prefix OUTPUT_VARIABLE module_dir)
string(REGEX REPLACE "^/prefix/" "$<INSTALL_PREFIX>/" module_dir ${module_dir})
target_link_directories(singa_static INTERFACE $<INSTALL_INTERFACE:${module_dir}>)

set(targets singa singa_static singa_proto_headers)
set(components shared static proto)
foreach(target component IN ZIP_LISTS targets components)
  install(TARGETS ${target} EXPORT singa-${component}
    PUBLIC_HEADER DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/singa
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT singa-${component} NAMESPACE singa:: DESTINATION ${package_dir})
endforeach()

set(generated ${PROJECT_BINARY_DIR}/package)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/singaConfig.cmake.in
  ${generated}/singaConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(${generated}/singaConfigVersion.cmake
  VERSION ${singa_VERSION} COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/singaConfig.cmake ${generated}/singaConfigVersion.cmake
  ${CMAKE_CURRENT_LIST_DIR}/LinkedLibraries.cmake ${CMAKE_CURRENT_LIST_DIR}/Protobuf.cmake
  DESTINATION ${package_dir})

include(${CMAKE_CURRENT_LIST_DIR}/PkgConfig.cmake)
