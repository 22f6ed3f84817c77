# Finds ExecuTorch. Sets vkq_executorch, and vkq_runner_libraries for vkq-run.

set(VKQ_EXECUTORCH_SOURCE_DIR "" CACHE PATH "An ExecuTorch checkout to build, with its submodules")

if(VKQ_EXECUTORCH_SOURCE_DIR AND NOT TARGET executorch_core)
  if(NOT EXISTS ${VKQ_EXECUTORCH_SOURCE_DIR}/runtime/backend/interface.h)
    message(FATAL_ERROR "${VKQ_EXECUTORCH_SOURCE_DIR} is not an ExecuTorch source tree")
  endif()
  option(EXECUTORCH_ENABLE_LOGGING "" ON)
  option(EXECUTORCH_ENABLE_PROGRAM_VERIFICATION "" ON)
  option(EXECUTORCH_BUILD_EXECUTOR_RUNNER "" OFF)
  option(EXECUTORCH_BUILD_KERNELS_QUANTIZED "" ${VKQ_BUILD_RUNNER})
  add_subdirectory(${VKQ_EXECUTORCH_SOURCE_DIR} executorch EXCLUDE_FROM_ALL)
endif()

if(TARGET executorch_core)
  set(vkq_executorch executorch_core)
  set(vkq_runner_libraries executorch executorch::backends executorch::kernels
                           extension_data_loader extension_flat_tensor)
  set(vkq_etdump etdump)
  return()
endif()

# A built package comes from the caller's CMAKE_PREFIX_PATH, or else from Python's executorch wheel.
find_package(executorch CONFIG QUIET NO_CMAKE_FIND_ROOT_PATH)
if(NOT executorch_FOUND)
  if(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build needs ExecuTorch for its target: set "
                        "VKQ_EXECUTORCH_SOURCE_DIR, or executorch_DIR to a wheel's share/cmake")
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import executorch; print(*executorch.__path__, sep=';')"
    OUTPUT_VARIABLE executorch_wheel
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(executorch CONFIG REQUIRED PATHS ${executorch_wheel} PATH_SUFFIXES share/cmake)
endif()
set(vkq_executorch executorch::runtime)
set(vkq_runner_libraries executorch::kernels_optimized executorch::kernels_quantized
                         executorch::backend_xnnpack)
set(vkq_etdump executorch::etdump)
