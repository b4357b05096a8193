# The examples and test/hosts are projects of their own, which scripts/check_install.sh builds. The
# target `consumers` compiles them here too, so that the warnings and clang-tidy cover them.
file(GLOB example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/*.cc)
add_library(example_objects OBJECT EXCLUDE_FROM_ALL ${example_sources})
target_link_libraries(example_objects PRIVATE singa::singa singa_options)
target_compile_options(example_objects PRIVATE -O0)

add_subdirectory(test/hosts EXCLUDE_FROM_ALL)
get_directory_property(host_targets DIRECTORY test/hosts BUILDSYSTEM_TARGETS)
add_custom_target(consumers)
add_dependencies(consumers example_objects ${host_targets})
