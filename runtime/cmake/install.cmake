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
  set(prefix vkq/)
  set(programs ${SKBUILD_SCRIPTS_DIR})
else()
  set_target_properties(vkq PROPERTIES INSTALL_RPATH $ORIGIN)
  set(prefix "")
  set(programs bin)
  set(runner_paths $ORIGIN/../lib)
endif()

if(VKQ_BUILD_RUNNER)
  set_target_properties(vkq-run PROPERTIES INSTALL_RPATH "${runner_paths}")
  install(TARGETS vkq-run DESTINATION ${programs})
endif()

# A static vkq belongs to the ExecuTorch that it was built with, so it makes no package.
if(TARGET executorch_core)
  return()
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
install(FILES cmake/vkq-config.cmake DESTINATION ${prefix}lib/cmake/vkq)
