# Finds ExecuTorch. Sets vkq_executorch, and vkq_runner_libraries and vkq_etdump for vkq-run.

# Unless a parent project has it, it comes from CMAKE_PREFIX_PATH, or else from Python's wheel.
if(NOT TARGET executorch_core)
  find_package(executorch CONFIG QUIET NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT TARGET executorch_core AND NOT executorch_FOUND)
  if(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build needs ExecuTorch for its target: set CMAKE_PREFIX_PATH to "
                        "its installation, or executorch_DIR to a wheel's share/cmake")
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import executorch; print(*executorch.__path__, sep=';')"
    OUTPUT_VARIABLE executorch_wheel
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(executorch CONFIG REQUIRED PATHS ${executorch_wheel} PATH_SUFFIXES share/cmake)
endif()

if(TARGET executorch::runtime)  # the wheel's shared libraries
  set(vkq_executorch executorch::runtime)
  set(vkq_runner_libraries executorch::kernels_optimized executorch::kernels_quantized
                           executorch::backend_xnnpack)
  set(vkq_etdump executorch::etdump)
  return()
endif()

# ExecuTorch's own build has static libraries, and which ones depends on its options.
set(vkq_executorch executorch_core)
set(vkq_runner_libraries executorch extension_data_loader extension_flat_tensor)
foreach(library executorch_backends executorch_kernels)
  if(TARGET ${library})
    list(APPEND vkq_runner_libraries ${library})
  endif()
endforeach()
set(vkq_etdump etdump)
