cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES CXX)

find_package(singa CONFIG REQUIRED)

add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE singa::singa)

add_executable(own_loop own_loop.cc)
target_link_libraries(own_loop PRIVATE singa::singa)

add_executable(gan gan.cc)
target_link_libraries(gan PRIVATE singa::singa)
