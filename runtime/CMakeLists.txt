include(cmake/executorch.cmake)
include(cmake/headers.cmake)
find_package(Threads REQUIRED)

set(warnings -Wall -Wextra -Wshadow)

# An application needs no symbol of the library, only its registration, so the linker would drop it.
if(TARGET executorch_core)
  # A shared library would get a backend registry of its own from the static ExecuTorch.
  set(kind STATIC)
  set(keep --whole-archive)
else()
  set(kind SHARED)
  set(keep --no-as-needed)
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
target_compile_options(vkq PRIVATE ${warnings} -fexceptions -ffunction-sections -fdata-sections)
if(NOT CMAKE_UNITY_BUILD)
  target_precompile_headers(vkq PRIVATE src/base/vulkan_hpp.h)
endif()
set_target_properties(vkq PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                     POSITION_INDEPENDENT_CODE ON)
target_link_options(vkq PRIVATE LINKER:--gc-sections INTERFACE
                    "LINKER:--push-state,${keep},$<TARGET_FILE:vkq::vkq>,--pop-state")

if(VKQ_BUILD_RUNNER)
  file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cpp)
  add_executable(vkq-run ${runner_sources})
  target_include_directories(vkq-run PRIVATE src)  # for executor/observer.h
  target_compile_options(vkq-run PRIVATE ${warnings} -fexceptions)
  target_link_libraries(vkq-run PRIVATE vkq ${vkq_runner_libraries})
  if(TARGET ${vkq_etdump})
    target_link_libraries(vkq-run PRIVATE ${vkq_etdump})
    target_compile_definitions(vkq-run PRIVATE VKQ_HAS_ETDUMP)
  endif()
endif()

include(cmake/install.cmake)

if(VKQ_BUILD_TESTS)
  add_subdirectory(../tests/native tests)
endif()
