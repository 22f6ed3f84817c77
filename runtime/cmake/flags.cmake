# vkq_set_flags(TARGET): what differs between compilers and systems.
function(vkq_set_flags target)
  target_compile_features(${target} PRIVATE cxx_std_17)
  set_target_properties(
    ${target}
    PROPERTIES UNITY_BUILD ON
               UNITY_BUILD_BATCH_SIZE 0
               CXX_VISIBILITY_PRESET hidden
               VISIBILITY_INLINES_HIDDEN ON
               POSITION_INDEPENDENT_CODE ON)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /EHsc /bigobj)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -fexceptions
                                             -ffunction-sections -fdata-sections)
  endif()
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
    if(MINGW)  # so that nothing needs the compiler's own DLLs
      target_link_options(${target} PRIVATE -static LINKER:--gc-sections)
    endif()
  elseif(APPLE)
    target_link_options(${target} PRIVATE LINKER:-dead_strip)
  else()
    # An asset may lie past 2 GB in its APK, also on a 32-bit phone.
    target_compile_definitions(${target} PRIVATE _FILE_OFFSET_BITS=64)
    # Newer Android phones, and some Arm boards, have pages of 16 KB.
    target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:-z,max-page-size=16384)
  endif()
endfunction()

# vkq_keep_linked(TARGET): an application needs no symbol of the library, only its registration, so
# a linker would drop it.
function(vkq_keep_linked target)
  set(file $<TARGET_FILE:vkq::${target}>)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    if(MSVC)
      set(keep LINKER:/WHOLEARCHIVE:${file})
    elseif(APPLE)
      set(keep LINKER:-force_load,${file})
    else()
      set(keep LINKER:--push-state,--whole-archive,${file},--pop-state)
    endif()
  elseif(MSVC)
    set(keep LINKER:/INCLUDE:vkq_last_error)
  elseif(APPLE OR WIN32)
    set(keep "")  # Apple's linker keeps a shared library, and MinGW's has no flag for it
  else()
    set(keep LINKER:--push-state,--no-as-needed,${file},--pop-state)
  endif()
  target_link_options(${target} INTERFACE ${keep})
endfunction()
