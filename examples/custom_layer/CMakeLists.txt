cmake_minimum_required(VERSION 3.22)
project(custom_layer LANGUAGES CXX)

find_package(singa CONFIG REQUIRED)

# The plug-in, libmy_layers.so.
add_library(my_layers MODULE layers.cc)
target_link_libraries(my_layers PRIVATE singa::singa)

# A test, which has the layers linked in.
add_executable(layers_test layers_test.cc layers.cc)
target_link_libraries(layers_test PRIVATE singa::singa)
