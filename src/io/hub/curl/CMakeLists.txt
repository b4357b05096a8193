# libsinga_curl.so, which libsinga opens by its path.
add_library(singa_curl MODULE module.cc)
set_target_properties(singa_curl PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(singa_curl PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(singa_curl PRIVATE SINGA_CURL_INTERFACE="${curl_interface}")
target_link_libraries(singa_curl PRIVATE singa_options CURL::libcurl OpenSSL::Crypto Threads::Threads)
target_link_options(singa_curl PRIVATE ${singa_no_undefined})
add_dependencies(singa singa_curl)
add_dependencies(singa_static singa_curl)
