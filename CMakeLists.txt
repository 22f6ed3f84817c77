cmake_minimum_required(VERSION 3.28)
project(
  vkq
  VERSION 0.1.0
  LANGUAGES CXX)

option(VKQ_BUILD_RUNNER "Build vkq-run" ${PROJECT_IS_TOP_LEVEL})
option(VKQ_BUILD_TESTS "Build the sanitized programs of tests/native, with Clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_subdirectory(runtime)
# Kernels travel in the .pte, so only the Python package needs them.
if(SKBUILD)
  add_subdirectory(shaders)
endif()
