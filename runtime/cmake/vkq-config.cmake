include(CMakeFindDependencyMacro)
# In a Python environment, ExecuTorch's package lies beside this one.
find_dependency(executorch CONFIG HINTS ${CMAKE_CURRENT_LIST_DIR}/../../../../executorch/share/cmake)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/vkq-targets.cmake)
