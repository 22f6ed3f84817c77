cmake_minimum_required(VERSION 3.28)
project(
  vkq
  VERSION 0.1.0
  LANGUAGES CXX)

option(VKQ_STANDALONE "Build without ExecuTorch, for files that are wholly delegated" OFF)
option(VKQ_BUILD_JNI "Add the functions that the Java classes of android/ call" OFF)
option(VKQ_BUILD_RUNNER "Build vkq-run" ${PROJECT_IS_TOP_LEVEL})
option(VKQ_BUILD_TESTS "Build the sanitized programs of tests/native, with Clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_subdirectory(runtime)
# Only the Python package writes plans, and kernels travel in the .pte.
if(SKBUILD)
  add_subdirectory(shaders)

  find_program(VKQ_FLATC flatc HINTS ${VKQ_FLATBUFFERS_INCLUDE_DIR}/../bin NO_CMAKE_FIND_ROOT_PATH)
  if(NOT VKQ_FLATC)
    message(FATAL_ERROR "The Python package needs flatc: apt install flatbuffers-compiler, or "
                        "flatbuffers from Homebrew or conda-forge")
  endif()
  set(schema ${PROJECT_SOURCE_DIR}/backend/serialization/plan.fbs)
  set(writer ${PROJECT_BINARY_DIR}/python/plan_generated.py)
  add_custom_command(
    OUTPUT ${writer}
    COMMAND ${VKQ_FLATC} --python --gen-onefile -o ${PROJECT_BINARY_DIR}/python ${schema}
    DEPENDS ${schema} ${VKQ_FLATC})
  add_custom_target(vkq-plan-writer ALL DEPENDS ${writer})
  install(FILES ${writer} DESTINATION vkq/backend/serialization)
endif()
