find_package(GTest REQUIRED)

# Two test programs, to keep linking short. Test code itself is compiled without optimisation.
function(singa_add_tests name)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE SINGA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE singa_objects GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

include(compute_tests.cmake OPTIONAL)
include(system_tests.cmake OPTIONAL)
