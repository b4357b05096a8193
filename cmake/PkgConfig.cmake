# Installs singa.pc. It names libraries and not packages, as pkg-config would demand even a private
# package's file from a program that links the shared library.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pc_dir}
  OUTPUT_VARIABLE pc_to_include)

set(pc_private)
foreach(name IN ITEMS dnnl zeromq lmdb xxhash jpeg png webp tiff gif pcre2 utf8proc zip expat
    glog)
  cmake_path(GET ${name}_LIBRARY PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND pc_private -L${folder} -Wl,-rpath,${folder})
  endif()
endforeach()
list(REMOVE_DUPLICATES pc_private)

# A recent Protobuf brings a long list of Abseil's libraries.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(singa_protobuf QUIET protobuf)
endif()
if(NOT singa_protobuf_FOUND)
  set(singa_protobuf_LDFLAGS -lprotobuf)
endif()
list(APPEND pc_private -ldnnl -lzmq -llmdb -lxxhash -ljpeg -lpng -lwebpdemux -lwebp -ltiff
  -lgif -lpcre2-8 -lutf8proc -lzip -lexpat -lglog -lfmt -lz ${singa_protobuf_LDFLAGS}
  ${OpenMP_CXX_FLAGS} -pthread -ldl)
list(JOIN pc_private " " pc_private)

configure_file(${CMAKE_CURRENT_LIST_DIR}/singa.pc.in ${PROJECT_BINARY_DIR}/package/singa.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/singa.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
