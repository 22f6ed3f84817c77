# The target vkq-headers: Vulkan-Hpp, FlatBuffers and the plan's generated reader.
# All are header-only, so a cross build takes them from the host.

find_path(VKQ_VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp HINTS $ENV{VULKAN_SDK}/include
          PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
find_path(VKQ_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h PATHS /usr/include
          NO_CMAKE_FIND_ROOT_PATH)
# The generated code must come from the flatc that belongs to those headers.
find_program(VKQ_FLATC flatc HINTS ${VKQ_FLATBUFFERS_INCLUDE_DIR}/../bin NO_CMAKE_FIND_ROOT_PATH)
if(NOT (VKQ_VULKAN_INCLUDE_DIR AND VKQ_FLATBUFFERS_INCLUDE_DIR AND VKQ_FLATC))
  message(FATAL_ERROR "vkq needs the Vulkan headers and FlatBuffers. On Debian or Ubuntu: "
                      "apt install libvulkan-dev libflatbuffers-dev flatbuffers-compiler")
endif()

# Links to the folders themselves keep the host's C library off a cross compiler's path.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(folder ${VKQ_VULKAN_INCLUDE_DIR}/vulkan ${VKQ_VULKAN_INCLUDE_DIR}/vk_video
               ${VKQ_FLATBUFFERS_INCLUDE_DIR}/flatbuffers)
  cmake_path(GET folder FILENAME name)
  if(NOT CMAKE_HOST_WIN32)
    file(CREATE_LINK ${folder} ${generated}/${name} SYMBOLIC)
  elseif(EXISTS ${folder})  # where links need privileges
    file(COPY ${folder} DESTINATION ${generated})
  endif()
endforeach()

set(schema ${PROJECT_SOURCE_DIR}/backend/serialization/plan.fbs)
add_custom_command(
  OUTPUT ${generated}/plan_generated.h
  COMMAND ${VKQ_FLATC} --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema} ${VKQ_FLATC})
add_library(vkq-headers INTERFACE ${generated}/plan_generated.h)
target_include_directories(vkq-headers SYSTEM INTERFACE ${generated})
# ExecuTorch has another version of FlatBuffers, and a linker would mix their inline functions.
target_compile_definitions(vkq-headers INTERFACE flatbuffers=vkq_flatbuffers)
