# Run paths are relative, since pip builds against a temporary copy of ExecuTorch.
if(APPLE)
  set(here @loader_path)
else()
  set(here $ORIGIN)
endif()
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  set(runner_paths ${here})
  foreach(packages lib/${python}/site-packages lib64/${python}/site-packages
                   lib/${python}/dist-packages)
    list(APPEND runner_paths ${here}/../${packages}/vkq/lib ${here}/../${packages}/executorch/lib)
  endforeach()
  set_target_properties(vkq PROPERTIES INSTALL_RPATH "${here};${here}/../../executorch/lib")
  set(prefix vkq/)
  set(programs ${SKBUILD_SCRIPTS_DIR})
else()
  set_target_properties(vkq PROPERTIES INSTALL_RPATH ${here})
  set(prefix "")
  set(programs bin)
  set(runner_paths ${here}/../lib)
endif()

if(VKQ_BUILD_RUNNER)
  set_target_properties(vkq-run PROPERTIES INSTALL_RPATH "${runner_paths}")
  install(TARGETS vkq-run DESTINATION ${programs})
  if(WIN32 AND NOT VKQ_STANDALONE)  # it has no run paths
    install(FILES $<TARGET_RUNTIME_DLLS:vkq-run> DESTINATION ${programs})
  endif()
endif()

# An ExecuTorch that a parent project builds is no package, so one of vkq could not refer to it.
if(NOT VKQ_STANDALONE)
  get_target_property(is_package ${vkq_executorch} IMPORTED)
  if(NOT is_package)
    return()
  endif()
endif()
install(
  TARGETS vkq
  EXPORT vkq-targets
  ARCHIVE DESTINATION ${prefix}lib
  LIBRARY DESTINATION ${prefix}lib
  RUNTIME DESTINATION ${prefix}lib
  INCLUDES
  DESTINATION ${prefix}include)
install(DIRECTORY include/vkq DESTINATION ${prefix}include)
install(
  EXPORT vkq-targets
  NAMESPACE vkq::
  DESTINATION ${prefix}lib/cmake/vkq)
configure_file(cmake/vkq-config.cmake.in vkq-config.cmake @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/vkq-config.cmake DESTINATION ${prefix}lib/cmake/vkq)
