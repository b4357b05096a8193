cmake_minimum_required(VERSION 3.22)
project(custom_pool LANGUAGES CXX)

find_package(singa CONFIG REQUIRED)

add_executable(custom_pool custom_pool.cc)
target_link_libraries(custom_pool PRIVATE singa::singa)
