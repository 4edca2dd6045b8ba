# Embeds the kernels of a .cu file in `target`, as the il_gpu_module called `module`.
#
# The file is compiled to an ordinary object, for which CMake knows the architectures and ccache
# can keep the result. Only its fatbin is used. A build without nvcc embeds an empty one.
#
# If the shared library interlace_kernels exists, the fatbin lies in there instead.
function(interlace_gpu_module target module source)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/modules)
  set(fatbin ${folder}/${module}.fatbin)
  if(INTERLACE_WITH_CUDA)
    add_library(${module} OBJECT ${source})
    set_property(GLOBAL APPEND PROPERTY INTERLACE_GPU_MODULES ${module})
    target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/include .)
    add_custom_command(OUTPUT ${fatbin} DEPENDS ${module} $<TARGET_OBJECTS:${module}> VERBATIM
                       COMMAND ${CMAKE_OBJCOPY} -O binary --only-section=.nv_fatbin
                               $<TARGET_OBJECTS:${module}> ${fatbin})
  else()
    set(fatbin ${folder}/empty.fatbin)
    file(CONFIGURE OUTPUT ${fatbin} CONTENT "")
  endif()
  configure_file(device/module.c.in ${folder}/${module}.c @ONLY)
  target_sources(${target} PRIVATE ${folder}/${module}.c)
  set(visibility hidden)
  if(TARGET interlace_kernels)
    set(target interlace_kernels)
    set(visibility protected)
  endif()
  configure_file(device/fatbin.c.in ${folder}/${module}_fatbin.c @ONLY)
  set_source_files_properties(${folder}/${module}_fatbin.c PROPERTIES OBJECT_DEPENDS ${fatbin})
  target_sources(${target} PRIVATE ${folder}/${module}_fatbin.c)
endfunction()
