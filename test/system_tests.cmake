singa_add_tests(system_tests io data job cli support)

# Preloaded into the singa command, to kill it at a chosen moment.
add_library(kill_at_call MODULE cli/preload/kill_at_call.cc)
target_link_libraries(kill_at_call PRIVATE singa_options ${CMAKE_DL_LIBS})

add_dependencies(system_tests singa_cli kill_at_call)
target_compile_definitions(system_tests PRIVATE
  SINGA_COMMAND="$<TARGET_FILE:singa_cli>"
  SINGA_KILL_MODULE="$<TARGET_FILE:kill_at_call>")
