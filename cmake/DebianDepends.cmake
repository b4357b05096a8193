# CPack runs this. Its own search would take in every module, and so make the package depend on MPI
# and on NVIDIA's libraries.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

set(work ${CPACK_SINGA_BINARY_DIR}/package)
file(WRITE ${work}/debian/control "")
execute_process(
  COMMAND dpkg-shlibdeps -O --ignore-missing-info --warnings=0 ../bin/singa ../lib/libsinga.so
    ../lib/libsinga_curl.so
  WORKING_DIRECTORY ${work}
  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE
  ERROR_VARIABLE errors
  RESULT_VARIABLE status)
if(NOT status EQUAL 0 OR NOT found MATCHES "^shlibs:Depends=(.+)")
  message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, failed (${status}): ${errors}")
endif()

# A package that is already installed is no dependency.
string(REPLACE ", " ";" depends "${CMAKE_MATCH_1}")
list(FILTER depends EXCLUDE REGEX "^singa")
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
