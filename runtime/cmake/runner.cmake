# The program vkq-run.

file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cpp)
add_executable(vkq-run ${runner_sources})
target_include_directories(vkq-run PRIVATE runner src)
vkq_set_flags(vkq-run)

if(VKQ_STANDALONE)  # then it is one file, which is easy to put on a device
  target_link_libraries(vkq-run PRIVATE vkq-objects ${system_libraries})
else()
  target_link_libraries(vkq-run PRIVATE vkq)
endif()

if(vkq_runner_libraries)
  file(GLOB executorch_sources CONFIGURE_DEPENDS runner/executorch/*.cpp)
  target_sources(vkq-run PRIVATE ${executorch_sources})
  target_link_libraries(vkq-run PRIVATE ${vkq_runner_libraries})
  target_compile_definitions(vkq-run PRIVATE VKQ_HAS_EXECUTORCH)
  if(TARGET ${vkq_etdump})
    target_link_libraries(vkq-run PRIVATE ${vkq_etdump})
    target_compile_definitions(vkq-run PRIVATE VKQ_HAS_ETDUMP)
  endif()
endif()
