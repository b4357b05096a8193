# libsinga_mpi.so, which libsinga opens by its path.
add_library(singa_mpi MODULE module.cc)
set_target_properties(singa_mpi PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(singa_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(singa_mpi PRIVATE SINGA_MPI_INTERFACE="${mpi_interface}")
target_link_libraries(singa_mpi PRIVATE singa_options MPI::MPI_CXX)
target_link_options(singa_mpi PRIVATE ${singa_no_undefined})
add_dependencies(singa singa_mpi)
add_dependencies(singa_static singa_mpi)
