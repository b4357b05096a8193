# Reads the version from the public header. It is not given to project(), which would pass it on to
# a parent project that has none.
set(version_header ${PROJECT_SOURCE_DIR}/include/singa/core/version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(READ ${version_header} text)
foreach(part IN ITEMS MAJOR MINOR PATCH)
  if(NOT text MATCHES "#define SINGA_VERSION_${part} ([0-9]+)\n")
    message(FATAL_ERROR "${version_header} does not define SINGA_VERSION_${part} as a number")
  endif()
  set(singa_VERSION_${part} ${CMAKE_MATCH_1})
endforeach()
set(singa_VERSION ${singa_VERSION_MAJOR}.${singa_VERSION_MINOR}.${singa_VERSION_PATCH})
