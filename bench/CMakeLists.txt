foreach(program IN ITEMS time_prediction time_interfaces)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE singa singa_options)
endforeach()
