include(cmake/executorch.cmake)
include(cmake/flags.cmake)
include(cmake/headers.cmake)
find_package(Threads REQUIRED)

# A shared library would get a backend registry of its own from a static ExecuTorch.
if(vkq_executorch STREQUAL executorch_core)
  set(kind STATIC)
else()
  set(kind SHARED)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
add_library(vkq ${kind} ${sources})
add_library(vkq::vkq ALIAS vkq)
target_include_directories(vkq PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(vkq PRIVATE src)
target_link_libraries(
  vkq
  PUBLIC ${vkq_executorch}
  PRIVATE $<BUILD_INTERFACE:vkq-headers> Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(vkq PUBLIC cxx_std_17)
# As one unit, since parsing Vulkan-Hpp takes longer than compiling any file.
set_target_properties(vkq PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_target_properties(vkq PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                     POSITION_INDEPENDENT_CODE ON)
vkq_set_flags(vkq)
vkq_keep_linked(vkq)

# The device does the work, so the library is built for size. Only these files loop over tensors.
if(NOT MSVC)
  target_compile_options(vkq PRIVATE $<$<CONFIG:Release>:-Os>)
  set_source_files_properties(
    src/base/checksum.cpp src/executor/agreement.cpp src/executor/boundary.cpp
    src/executorch/layout.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
endif()

if(VKQ_BUILD_RUNNER)
  file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cpp)
  add_executable(vkq-run ${runner_sources})
  target_include_directories(vkq-run PRIVATE src)  # for executor/observer.h
  target_link_libraries(vkq-run PRIVATE vkq ${vkq_runner_libraries})
  set_target_properties(vkq-run PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  vkq_set_flags(vkq-run)
  if(TARGET ${vkq_etdump})
    target_link_libraries(vkq-run PRIVATE ${vkq_etdump})
    target_compile_definitions(vkq-run PRIVATE VKQ_HAS_ETDUMP)
  endif()
endif()

include(cmake/install.cmake)

if(VKQ_BUILD_TESTS)
  add_subdirectory(../tests/native tests)
endif()
