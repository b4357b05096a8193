# What the Python package holds beside its modules: the command, the library and its modules. It is
# a component that only `pip install` and scripts/package_wheel.sh ask for.
set(for_python COMPONENT python EXCLUDE_FROM_ALL)
add_custom_target(singa_python)
foreach(target IN ITEMS singa_cli singa_cuda singa_curl singa_mpi)
  if(TARGET ${target})
    install(TARGETS ${target}
      RUNTIME DESTINATION singa/bin ${for_python}
      LIBRARY DESTINATION singa/lib ${for_python})
    add_dependencies(singa_python ${target})
  endif()
endforeach()
# A wheel has no links, so the library gets the name that the loader looks for.
install(PROGRAMS $<TARGET_FILE:singa> DESTINATION singa/lib RENAME $<TARGET_SONAME_FILE_NAME:singa>
  ${for_python})
