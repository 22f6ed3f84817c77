# Stands in for the package of an installed ExecuTorch. It has that one's target, executorch_core,
# and behind it the library of the wheel in WHEEL. INSTALLED_HEADERS has only the headers that
# an installation has.
add_library(executorch_core SHARED IMPORTED)
set_target_properties(
  executorch_core
  PROPERTIES IMPORTED_LOCATION ${WHEEL}/lib/libexecutorch.so
             INTERFACE_INCLUDE_DIRECTORIES "${INSTALLED_HEADERS};${INSTALLED_HEADERS}/executorch/runtime/core/portable_type/c10"
             INTERFACE_COMPILE_DEFINITIONS "C10_USING_CUSTOM_GENERATED_MACROS;ET_LOG_ENABLED=0")
