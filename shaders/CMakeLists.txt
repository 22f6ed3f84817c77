find_program(VKQ_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin)
find_program(VKQ_SPIRV_OPT spirv-opt HINTS $ENV{VULKAN_SDK}/bin)
find_program(VKQ_SPIRV_VAL spirv-val HINTS $ENV{VULKAN_SDK}/bin)
if(NOT (VKQ_GLSLC AND VKQ_SPIRV_OPT AND VKQ_SPIRV_VAL))
  message(FATAL_ERROR "vkq needs glslc and the SPIR-V tools. On Debian or Ubuntu: "
                      "apt install glslc spirv-tools")
endif()

file(GLOB includes CONFIGURE_DEPENDS */*.glsl)

# add_kernel(NAME SOURCE [-DFLAG...]). Names stay in the SPIR-V: export reflects, then strips them.
function(add_kernel name source)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(
    OUTPUT ${name}.spv
    COMMAND ${VKQ_GLSLC} --target-env=vulkan1.1 -Werror -I ${CMAKE_CURRENT_SOURCE_DIR}/include
            ${ARGN} ${source} -o ${name}.raw
    COMMAND ${VKQ_SPIRV_OPT} --target-env=vulkan1.1 --preserve-bindings --preserve-spec-constants
            --eliminate-dead-functions --eliminate-local-single-block --eliminate-local-single-store
            --ssa-rewrite --merge-blocks --eliminate-dead-code-aggressive --unify-const
            ${name}.raw -o ${name}.spv
    COMMAND ${VKQ_SPIRV_VAL} --target-env vulkan1.1 ${name}.spv
    DEPENDS ${source} ${includes})
  target_sources(vkq-kernels PRIVATE ${name}.spv)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.spv DESTINATION vkq/kernels)
endfunction()

add_custom_target(vkq-kernels ALL)
file(GLOB sources CONFIGURE_DEPENDS */*.comp)

# Older compilers, such as Debian 12's, know no cooperative matrices. Export then offers none.
set(probe ${CMAKE_CURRENT_BINARY_DIR}/probe.comp)
file(WRITE ${probe} "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${VKQ_GLSLC} --target-env=vulkan1.1 ${probe} -o ${probe}.raw
                RESULT_VARIABLE lacks_matrices ERROR_QUIET)
if(lacks_matrices)
  message(WARNING "${VKQ_GLSLC} lacks GL_KHR_cooperative_matrix, so vkq will not use matrix units")
  list(FILTER sources EXCLUDE REGEX "/cooperative_[^/]*$")
endif()

foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_kernel(${name} ${source})

  # A source asks for a further build with a line such as "// Variant: matmul_dot -DINTEGER_DOT".
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} variants REGEX "^// Variant: ")
  foreach(variant ${variants})
    string(REPLACE "// Variant: " "" variant ${variant})
    separate_arguments(flags UNIX_COMMAND ${variant})
    list(POP_FRONT flags variant_name)
    add_kernel(${variant_name} ${source} ${flags})
  endforeach()
endforeach()
