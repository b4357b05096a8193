# One Debian package with all that is installed. scripts/package_deb.sh runs CPack.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VERSION ${singa_VERSION})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
set(CPACK_PACKAGE_DESCRIPTION "The singa command, which trains neural networks from a short job file, and
libsinga with its headers. To use a GPU, install CUDA and cuDNN as well.")
set(CPACK_PACKAGE_CONTACT "The singa project" CACHE STRING "The Debian package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "dataset-fashion-mnist, openmpi-bin")

# CPack can write these itself, but then complains that the modules have no version.
set(control ${PROJECT_BINARY_DIR}/package)
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
file(WRITE ${control}/shlibs "libsinga ${singa_VERSION_MAJOR}.${singa_VERSION_MINOR} singa\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/triggers ${control}/shlibs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_SINGA_BINARY_DIR ${PROJECT_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/DebianDepends.cmake)
include(CPack)
