# The runtime's sources under sanitizers. Each program brings its own way into Vulkan.

set(runtime ${PROJECT_SOURCE_DIR}/runtime)
file(GLOB sources CONFIGURE_DEPENDS ${runtime}/src/*/*.cpp)
list(REMOVE_ITEM sources ${runtime}/src/vulkan/loader.cpp)

# Tracing the checksum's every comparison would take most of the fuzzer's time.
set_source_files_properties(
  ${runtime}/src/base/checksum.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=fuzzer-no-link")

# Every load rewrites its kernels, and the faults take hundreds of loads.
file(GLOB rewriting ${runtime}/src/spirv/*.cpp)
set_source_files_properties(${rewriting} PROPERTIES COMPILE_OPTIONS -O1)

function(add_sanitized_runtime name)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${runtime}/src ${runtime}/include)
  target_link_libraries(${name} PUBLIC ${vkq_executorch} vkq-headers Threads::Threads
                                       ${CMAKE_DL_LIBS})
  target_compile_options(${name} PUBLIC -gline-tables-only -D_GLIBCXX_ASSERTIONS ${ARGN})
  target_link_options(${name} PUBLIC ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Vulkan's functions are called through casts, and ExecuTorch's library is not instrumented.
add_sanitized_runtime(address -fsanitize=address,undefined,fuzzer-no-link
                      -fno-sanitize=function,vptr -fno-sanitize-recover=all)
add_sanitized_runtime(thread -fsanitize=thread)

add_executable(faults faults.cpp faulty_loader.cpp)
target_link_libraries(faults PRIVATE address ${vkq_etdump})

add_executable(fuzz_plan fuzz_plan.cpp fake_driver.cpp)
target_link_libraries(fuzz_plan PRIVATE address)
target_link_options(fuzz_plan PRIVATE -fsanitize=fuzzer)

add_executable(fuzz_program fuzz_program.cpp fake_driver.cpp)
target_link_libraries(fuzz_program PRIVATE address)
target_link_options(fuzz_program PRIVATE -fsanitize=fuzzer)

add_executable(instances instances.cpp ${runtime}/src/vulkan/loader.cpp)
target_link_libraries(instances PRIVATE address)

add_executable(threads threads.cpp ${runtime}/src/vulkan/loader.cpp)
target_link_libraries(threads PRIVATE thread)

add_custom_target(native-tests DEPENDS faults fuzz_plan fuzz_program instances threads)
