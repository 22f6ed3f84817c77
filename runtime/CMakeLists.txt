# ExecuTorch comes from the caller's CMAKE_PREFIX_PATH, or else from Python's executorch wheel.
find_package(executorch CONFIG QUIET)
if(NOT executorch_FOUND)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import executorch; print(*executorch.__path__, sep=';')"
    OUTPUT_VARIABLE executorch_wheel
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(executorch CONFIG REQUIRED PATHS ${executorch_wheel} PATH_SUFFIXES share/cmake)
endif()

find_package(Threads REQUIRED)
find_path(VKQ_VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp HINTS $ENV{VULKAN_SDK}/include)
find_path(VKQ_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
# The generated code must come from the flatc that belongs to those headers.
find_program(VKQ_FLATC flatc HINTS ${VKQ_FLATBUFFERS_INCLUDE_DIR}/../bin NO_CMAKE_FIND_ROOT_PATH)
if(NOT (VKQ_VULKAN_INCLUDE_DIR AND VKQ_FLATBUFFERS_INCLUDE_DIR AND VKQ_FLATC))
  message(FATAL_ERROR "vkq needs the Vulkan headers and FlatBuffers. On Debian or Ubuntu: "
                      "apt install libvulkan-dev libflatbuffers-dev flatbuffers-compiler")
endif()

set(schema ${PROJECT_SOURCE_DIR}/backend/plan.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/plan_generated.h
  COMMAND ${VKQ_FLATC} --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema})

set(warnings -Wall -Wextra -Wshadow)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(vkq SHARED ${sources} ${generated}/plan_generated.h)
add_library(vkq::vkq ALIAS vkq)
target_include_directories(vkq PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(vkq SYSTEM PRIVATE ${generated} ${VKQ_VULKAN_INCLUDE_DIR}
                                              ${VKQ_FLATBUFFERS_INCLUDE_DIR})
target_link_libraries(
  vkq
  PUBLIC executorch::runtime
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(vkq PRIVATE ${warnings} -ffunction-sections -fdata-sections)
target_precompile_headers(vkq PRIVATE src/vulkan.h)
set_target_properties(vkq PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(
  vkq
  PRIVATE
  LINKER:--gc-sections
  # An application needs no symbol of the library, only its registration, so the linker would drop it.
  INTERFACE
  "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:vkq::vkq>,--pop-state")

if(VKQ_BUILD_RUNNER)
  file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cpp)
  add_executable(vkq-run ${runner_sources})
  target_compile_options(vkq-run PRIVATE ${warnings})
  target_link_libraries(vkq-run PRIVATE vkq executorch::kernels_optimized
                                        executorch::kernels_quantized executorch::backend_xnnpack)
endif()

# Run paths are relative, since pip builds against a temporary copy of ExecuTorch.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(runner_paths $ORIGIN)
  foreach(packages lib/${python}/site-packages lib64/${python}/site-packages
                   lib/${python}/dist-packages)
    list(APPEND runner_paths $ORIGIN/../${packages}/vkq/lib $ORIGIN/../${packages}/executorch/lib)
  endforeach()
  set_target_properties(vkq PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../../executorch/lib")
  set_target_properties(vkq-run PROPERTIES INSTALL_RPATH "${runner_paths}")
  set(prefix vkq/)
  set(programs ${SKBUILD_SCRIPTS_DIR})
else()
  set(prefix "")
  set(programs bin)
endif()

install(
  TARGETS vkq
  EXPORT vkq-targets
  LIBRARY DESTINATION ${prefix}lib
  INCLUDES
  DESTINATION ${prefix}include)
install(DIRECTORY include/vkq DESTINATION ${prefix}include)
install(
  EXPORT vkq-targets
  NAMESPACE vkq::
  DESTINATION ${prefix}lib/cmake/vkq)
install(FILES vkq-config.cmake DESTINATION ${prefix}lib/cmake/vkq)
if(VKQ_BUILD_RUNNER)
  install(TARGETS vkq-run DESTINATION ${programs})
endif()
