# The target vkq-headers: Vulkan-Hpp, FlatBuffers and the generated readers.
# All are header-only, so a cross build takes them from the host.

set(usual_folders /usr/include /usr/local/include /opt/homebrew/include)
find_path(VKQ_VULKAN_INCLUDE_DIR vulkan/vulkan_raii.hpp HINTS $ENV{VULKAN_SDK}/include
          PATHS ${usual_folders} NO_CMAKE_FIND_ROOT_PATH)
find_path(VKQ_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h PATHS ${usual_folders}
          NO_CMAKE_FIND_ROOT_PATH)
if(NOT (VKQ_VULKAN_INCLUDE_DIR AND VKQ_FLATBUFFERS_INCLUDE_DIR))
  message(FATAL_ERROR "vkq needs the headers of Vulkan and FlatBuffers.\n"
                      "  Debian, Ubuntu: apt install libvulkan-dev libflatbuffers-dev\n"
                      "  macOS: brew install vulkan-headers flatbuffers\n"
                      "  Any system, from conda-forge: libvulkan-headers flatbuffers")
endif()

# Links to the folders themselves keep the host's C library off a cross compiler's path.
set(linked ${CMAKE_CURRENT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${linked})
foreach(folder ${VKQ_VULKAN_INCLUDE_DIR}/vulkan ${VKQ_VULKAN_INCLUDE_DIR}/vk_video
               ${VKQ_FLATBUFFERS_INCLUDE_DIR}/flatbuffers)
  cmake_path(GET folder FILENAME name)
  if(NOT CMAKE_HOST_WIN32)
    file(CREATE_LINK ${folder} ${linked}/${name} SYMBOLIC)
  elseif(EXISTS ${folder})  # where links need privileges
    file(COPY ${folder} DESTINATION ${linked})
  endif()
endforeach()

add_library(vkq-headers INTERFACE)
target_include_directories(vkq-headers SYSTEM INTERFACE ${linked}
                                                        ${CMAKE_CURRENT_SOURCE_DIR}/generated)
# ExecuTorch has another version of FlatBuffers, and a linker would mix their inline functions.
target_compile_definitions(vkq-headers INTERFACE flatbuffers=vkq_flatbuffers)
