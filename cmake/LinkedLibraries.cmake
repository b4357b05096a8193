# Finds what libsinga links. The installed package does too, for a program that links libsinga.a.
# Before including it, set singa_required to REQUIRED or to nothing.

find_package(Threads ${singa_required})
find_package(OpenMP ${singa_required} COMPONENTS CXX)
find_package(ZLIB ${singa_required})
find_package(fmt 8 ${singa_required})

# Defines the imported target singa_deps::<name> from one header and one library.
function(singa_find_library name header library)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN} ${singa_required})
  find_library(${name}_LIBRARY ${library} PATH_SUFFIXES ${ARGN} ${singa_required})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY AND NOT TARGET singa_deps::${name})
    add_library(singa_deps::${name} UNKNOWN IMPORTED)
    set_target_properties(singa_deps::${name} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

singa_find_library(xxhash xxhash.h xxhash)
singa_find_library(zeromq zmq.h zmq)
singa_find_library(lmdb lmdb.h lmdb)
singa_find_library(jpeg jpeglib.h jpeg)
singa_find_library(png png.h png)
singa_find_library(webp webp/decode.h webp)
singa_find_library(webpdemux webp/demux.h webpdemux)
singa_find_library(tiff tiffio.h tiff)
singa_find_library(gif gif_lib.h gif)
singa_find_library(pcre2 pcre2.h pcre2-8)
singa_find_library(utf8proc utf8proc.h utf8proc)
singa_find_library(zip zip.h zip)
singa_find_library(expat expat.h expat)
singa_find_library(glog glog/logging.h glog)
# Debian's CMake package for oneDNN insists on OpenCL headers, which the CPU engine does not need.
singa_find_library(dnnl oneapi/dnnl/dnnl.hpp dnnl)

set(singa_linked_libraries
  protobuf::libprotobuf OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB fmt::fmt
  singa_deps::xxhash singa_deps::zeromq singa_deps::lmdb singa_deps::dnnl
  singa_deps::jpeg singa_deps::png singa_deps::webpdemux singa_deps::webp singa_deps::tiff
  singa_deps::gif singa_deps::pcre2 singa_deps::utf8proc singa_deps::zip singa_deps::expat
  singa_deps::glog)
