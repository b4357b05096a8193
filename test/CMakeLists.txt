find_package(GTest REQUIRED)

# Two test programs, to keep linking short. Test code itself is compiled without optimisation.
function(singa_add_tests name)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(${name} ${sources})
  singa_unite_folders(${name})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE SINGA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE singa_objects GTest::gmock GTest::gtest_main)
endfunction()

singa_add_tests(compute_tests core ops backend net layers train)
target_sources(compute_tests PRIVATE support/files.cc support/gpus.cc)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND CMAKE_CXX_FLAGS MATCHES -fsanitize=)
  # It has an operator new of its own, which the sanitizer's must not be mixed with.
  target_link_options(compute_tests PRIVATE -fno-sanitize-link-c++-runtime)
endif()
# SINGA_REGISTER names its variables by their lines.
set_source_files_properties(net/define_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(backend/cpu_kernels_test.cc PROPERTIES COMPILE_OPTIONS -Wno-psabi)
singa_add_tests(system_tests io comm data tables job language encoders cluster partition tools cli
  c_api compatibility fuzz support)
# The tests' model hub computes digests.
target_link_libraries(system_tests PRIVATE OpenSSL::Crypto)
add_dependencies(system_tests singa_curl)

# Two sets run apart, which evens out the work: the tests that try every case of a kind, and those
# of failing processes, which mostly wait.
set(exhaustive Sigkill.*:FullDisk.*:Of/Mutation.*:OldJobs.*)
set(failing Recovery.*:Asynchronous.*:UnderMpi.*:As/Sharded.*)
# These load the toolkit's stub in the place of a driver, which no other test should find.
set(described *DescribedGpu.*)
add_test(NAME system_tests
  COMMAND system_tests --gtest_brief=1 --gtest_filter=-${exhaustive}:${failing}:${described})
add_test(NAME described_gpus COMMAND system_tests --gtest_brief=1 --gtest_filter=${described})
add_test(NAME failure_tests COMMAND system_tests --gtest_brief=1 --gtest_filter=${failing})
add_test(NAME compute_tests COMMAND compute_tests --gtest_brief=1)
# oneDNN has other kernels for each instruction set.
add_test(NAME avx2_kernels COMMAND compute_tests --gtest_brief=1 --gtest_filter=*ConvolutionSweep*:Int8*)
add_test(NAME avx2_bench_graphs COMMAND system_tests --gtest_brief=1 --gtest_filter=BenchGraphs.*)
set_tests_properties(avx2_kernels avx2_bench_graphs PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
add_test(NAME exhaustive_tests COMMAND system_tests --gtest_brief=1 --gtest_filter=${exhaustive})

# For ThreadSanitizer, which is too slow for the tests with deadlines of under a second.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
  set(threaded_parts CollectiveTest.* LinkTest.* FileRendezvousTest.* SocketTest.* StubTest.* ShardTest.*
    Loader.* Augmentation.* ImageFiles.* Catalog.* InAProgram.* Embedding.* SavedModel.* UserRun.*)
  set(threaded_workers Synchronous.* Asynchronous* TopologyTest.* Partitioned.* PartitionRequest.*
    Recovery.Lost* Recovery.ASignal* Recovery.*OfAllReduce)
  foreach(set IN ITEMS threaded_parts threaded_workers)
    list(JOIN ${set} : filter)
    add_test(NAME ${set} COMMAND system_tests --gtest_brief=1 --gtest_filter=${filter})
  endforeach()
endif()

# A program of a user's, which sees only the public headers and the shared library.
add_executable(released_program compatibility/program/api_1_0.cc)
target_compile_options(released_program PRIVATE -O0)
target_link_libraries(released_program PRIVATE singa singa_options GTest::gtest_main)
add_test(NAME released_program COMMAND released_program --gtest_brief=1)

# For scripts/fuzz.sh. Every build compiles the entry points, so that the lint covers them.
add_library(fuzz_entry OBJECT fuzz/libfuzzer/entry.cc)
target_include_directories(fuzz_entry PUBLIC .)
target_link_libraries(fuzz_entry PRIVATE singa_options fmt::fmt)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*targets.cc)
  add_executable(singa_fuzz ${fuzz_targets} support/files.cc support/hub_server.cc support/pictures.cc)
  add_dependencies(singa_fuzz singa_curl)
  target_compile_definitions(singa_fuzz PRIVATE SINGA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(singa_fuzz PRIVATE fuzz_entry singa_objects OpenSSL::Crypto)
  target_link_options(singa_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# The singa command with the faults of SINGA_FAULTS, which the library and the real command lack.
add_executable(singa_with_faults faults/scripted_faults.cc faults/faulty_exchange.cc)
target_include_directories(singa_with_faults PRIVATE .)
target_link_libraries(singa_with_faults PRIVATE singa_cli_objects singa_objects)
set_source_files_properties(support/command.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_COMMAND_WITH_FAULTS="$<TARGET_FILE:singa_with_faults>")

# Preloaded into the singa command, to kill it or fill its disk at a chosen moment, or to measure it.
add_library(fail_at_call MODULE cli/preload/fail_at_call.cc)
target_link_libraries(fail_at_call PRIVATE singa_options ${CMAKE_DL_LIBS})
add_library(print_peak MODULE cli/preload/print_peak.cc)
target_link_libraries(print_peak PRIVATE singa_options)
add_dependencies(system_tests print_peak)
set_source_files_properties(cli/memory_test.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_PEAK_MODULE="$<TARGET_FILE:print_peak>")

# A module and a library that it needs, for testing how NVIDIA's libraries are found.
add_library(needed_by_module SHARED job/libraries/needed.cc)
add_library(needy_module MODULE job/libraries/needy.cc)
target_link_libraries(needy_module PRIVATE needed_by_module)
set_target_properties(needy_module PROPERTIES SKIP_BUILD_RPATH ON)
set_target_properties(needed_by_module needy_module PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Plug-ins: the example's, and some faulty ones.
function(singa_add_test_plugin name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE singa singa_options)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(system_tests ${name})
endfunction()
singa_add_test_plugin(my_layers ${PROJECT_SOURCE_DIR}/examples/custom_layer/layers.cc)
singa_add_test_plugin(wrong_gradient cli/plugins/faulty.cc)
singa_add_test_plugin(old_version cli/plugins/faulty.cc OLD_VERSION)
singa_add_test_plugin(taken_name cli/plugins/faulty.cc TAKEN_NAME)
singa_add_test_plugin(calls_register cli/plugins/faulty.cc CALLS_REGISTER)
set_source_files_properties(cli/plugins_test.cc tools/onnx_export_test.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_PLUGIN_DIR="${CMAKE_CURRENT_BINARY_DIR}")

add_dependencies(system_tests singa_cli singa_with_faults fail_at_call needy_module)
target_compile_definitions(system_tests PRIVATE
  SINGA_COMMAND="$<TARGET_FILE:singa_cli>"
  SINGA_FAULT_MODULE="$<TARGET_FILE:fail_at_call>"
  SINGA_NEEDED_LIBRARY="$<TARGET_FILE:needed_by_module>"
  SINGA_NEEDY_MODULE="$<TARGET_FILE:needy_module>")

if(NOT TARGET singa_mpi)
  set(MPIEXEC_EXECUTABLE "")
endif()
set_source_files_properties(cluster/cluster_job.cc PROPERTIES
  COMPILE_DEFINITIONS SINGA_MPIRUN="${MPIEXEC_EXECUTABLE}")

if(SINGA_HAS_CUDA)
  add_subdirectory(simulator)
  add_dependencies(compute_tests singa_cuda simulated_cuda)
  add_dependencies(system_tests singa_cuda simulated_cuda described_gpu)
  set_source_files_properties(support/gpus.cc PROPERTIES
    COMPILE_DEFINITIONS SINGA_MODULE_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endif()
