if(NOT VKQ_STANDALONE)
  include(cmake/executorch.cmake)
endif()
include(cmake/flags.cmake)
include(cmake/headers.cmake)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
if(VKQ_STANDALONE)
  list(FILTER sources EXCLUDE REGEX "/src/executorch/[^/]*$")
endif()
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Android>:log>)

# As one unit, since parsing Vulkan-Hpp takes longer than compiling any file.
add_library(vkq-objects OBJECT ${sources})
target_include_directories(vkq-objects PUBLIC include src)
target_link_libraries(vkq-objects PRIVATE vkq-headers ${vkq_executorch})
target_compile_definitions(vkq-objects PUBLIC VKQ_BUILDS_LIBRARY)
vkq_set_flags(vkq-objects)

# The device does the work, so the library is built for size. Only these files loop over tensors.
if(NOT MSVC)
  set(optimized $<CONFIG:Release,RelWithDebInfo>)  # the second is that of an Android release
  target_compile_options(vkq-objects PRIVATE $<${optimized}:-Os>)
  set_source_files_properties(
    src/base/checksum.cpp src/executor/agreement.cpp src/executor/boundary.cpp
    src/executor/layout.cpp PROPERTIES COMPILE_OPTIONS $<${optimized}:-O3>)
endif()

# A shared library would get a backend registry of its own from a static ExecuTorch.
if(vkq_executorch STREQUAL "executorch_core")
  set(kind STATIC)
else()
  set(kind SHARED)
endif()
add_library(vkq ${kind} $<TARGET_OBJECTS:vkq-objects>)
add_library(vkq::vkq ALIAS vkq)
target_include_directories(vkq PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(
  vkq
  PUBLIC ${vkq_executorch}
  PRIVATE ${system_libraries})
vkq_set_flags(vkq)
if(NOT VKQ_STANDALONE)
  target_compile_features(vkq PUBLIC cxx_std_17)
  vkq_keep_linked(vkq)
endif()

if(VKQ_BUILD_JNI)
  find_package(JNI REQUIRED OPTIONAL_COMPONENTS JVM)  # only its header is needed
  target_sources(vkq PRIVATE ${PROJECT_SOURCE_DIR}/android/src/main/cpp/bindings.cpp)
  target_link_libraries(vkq PRIVATE $<BUILD_INTERFACE:JNI::JNI>)
endif()

if(VKQ_BUILD_RUNNER)
  include(cmake/runner.cmake)
endif()

include(cmake/install.cmake)

if(VKQ_BUILD_TESTS)
  add_subdirectory(../tests/native tests)
endif()
