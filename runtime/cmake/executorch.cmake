# Finds ExecuTorch. Sets vkq_executorch, and vkq_runner_libraries and vkq_etdump for vkq-run.
# Without those libraries, vkq-run runs only what the standalone runtime can.

# Unless a parent project has it, it comes from CMAKE_PREFIX_PATH, or else from Python's wheel.
if(NOT TARGET executorch_core)
  find_package(executorch CONFIG QUIET NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT TARGET executorch_core AND NOT executorch_FOUND)
  if(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build needs ExecuTorch for its target: set CMAKE_PREFIX_PATH to "
                        "its installation, or executorch_DIR to a wheel's share/cmake. "
                        "Or build without it, by -DVKQ_STANDALONE=ON")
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
get_target_property(is_installed executorch_core IMPORTED)
if(is_installed)  # an installation lacks some of the headers that vkq-run would include
  return()
endif()
set(vkq_runner_libraries executorch extension_data_loader extension_flat_tensor)
# Not executorch_kernels, which also has libraries for the host.
if(TARGET optimized_native_cpu_ops_lib)
  set(cpu_kernels optimized_native_cpu_ops_lib)
else()
  set(cpu_kernels portable_ops_lib)
endif()
foreach(library executorch_backends ${cpu_kernels} quantized_ops_lib)
  if(TARGET ${library})
    list(APPEND vkq_runner_libraries ${library})
  endif()
endforeach()
set(vkq_etdump etdump)
