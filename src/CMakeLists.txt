file(GLOB sources CONFIGURE_DEPENDS
     core/*.c device/*.c device/host/*.c device/sim/*.c plan/*.c transfer/*.c pipeline/*.c scan/*.c
     scan/cuda/*.c scan/general/*.c scan/general/cuda/*.c scan/general/host/*.c
     scan/recurrence/*.c scan/recurrence/cuda/*.c scan/recurrence/host/*.c
     channel/*.c channel/worker/*.c halo/*.c halo/cuda/*.c halo/host/*.c halo/transport/*.c
     batch/*.c batch/cosched/*.c)
if(INTERLACE_WITH_CUDA_BACKEND)
  file(GLOB backend_sources CONFIGURE_DEPENDS device/cuda/*.c)
  list(APPEND sources ${backend_sources})
  set_source_files_properties(device/cuda/context.c PROPERTIES COMPILE_DEFINITIONS
                              "IL_MACHINE_CODE_ARCHITECTURES=${INTERLACE_MACHINE_CODE}")
else()
  list(APPEND sources device/no_cuda/stub.c)
endif()

list(FILTER sources EXCLUDE REGEX "core/timings.c$|_avx2.c$")
list(APPEND sources scan/host/generic.c scan/host/range.c scan/host/scan.c scan/host/wide.c)
# Its vectors are wider than the registers, but pass only between its own functions.
set_source_files_properties(scan/host/wide.c PROPERTIES COMPILE_OPTIONS -Wno-psabi)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_sources scan/host/avx2.c scan/recurrence/host/f32_avx2.c scan/recurrence/host/f64_avx2.c)
  list(APPEND sources ${avx2_sources} scan/host/avx512.c)
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(scan/host/avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mf16c")
endif()

# Scans promise their bits, whatever flags an enclosing project has. Traps are off while they run,
# which lets the compiler vectorise their conversions.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-fno-fast-math;-ffp-contract=off;-fno-trapping-math;-fno-strict-aliasing>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;-ftz=false;-Xfatbin=-compress-all>")

# The whole inside, for the shared library, the command and the tests of single modules.
add_library(interlace_inside STATIC ${sources})
target_include_directories(interlace_inside PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(interlace_inside PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
set_target_properties(interlace_inside PROPERTIES POSITION_INDEPENDENT_CODE ON
                      C_VISIBILITY_PRESET hidden)
if(INTERLACE_WITH_CUDA_BACKEND)
  target_include_directories(interlace_inside SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
endif()

interlace_gpu_module(interlace_inside il_device_module device/cuda/kernels.cu)
# In the Python package, the command and the extension module share one copy of the other kernels.
# The launcher uses only those above, so it does not need this library.
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  add_library(interlace_kernels SHARED)
  target_link_libraries(interlace_inside PUBLIC interlace_kernels)
endif()
interlace_gpu_module(interlace_inside il_scan_word32_module scan/cuda/integers32.cu)
interlace_gpu_module(interlace_inside il_scan_word64_module scan/cuda/integers64.cu)
interlace_gpu_module(interlace_inside il_scan_float_module scan/cuda/floats.cu)
interlace_gpu_module(interlace_inside il_scan_extra_module scan/cuda/extra.cu)
interlace_gpu_module(interlace_inside il_lines_integer_module scan/general/cuda/integers.cu)
interlace_gpu_module(interlace_inside il_lines_float_module scan/general/cuda/floats.cu)
interlace_gpu_module(interlace_inside il_lines_extra_module scan/general/cuda/extra.cu)
interlace_gpu_module(interlace_inside il_direct_sums_module scan/general/cuda/direct_sums.cu)
interlace_gpu_module(interlace_inside il_select_module scan/general/cuda/select.cu)
interlace_gpu_module(interlace_inside il_check_offsets_module scan/general/cuda/check_offsets.cu)
foreach(state f32 f64 c64 c128)
  interlace_gpu_module(interlace_inside il_recurrence_${state}_module scan/recurrence/cuda/${state}.cu)
endforeach()
interlace_gpu_module(interlace_inside il_halo_module halo/cuda/pack_kernels.cu)
interlace_gpu_module(interlace_inside il_sm_probe_module batch/cuda/probe.cu)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(interlace SHARED $<TARGET_OBJECTS:interlace_inside>)
add_library(Interlace::interlace ALIAS interlace)
target_include_directories(interlace INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(interlace PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(interlace PRIVATE LINKER:--version-script=${exports})
set_target_properties(interlace PROPERTIES LINKER_LANGUAGE C LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(INTERLACE_WITH_MPI)
  add_library(interlace_mpi SHARED mpi/halo.c mpi/comm.c mpi/scan.c)
  add_library(Interlace::mpi ALIAS interlace_mpi)
  target_include_directories(interlace_mpi PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(interlace_mpi PUBLIC interlace $<BUILD_INTERFACE:MPI::MPI_C>
                        PRIVATE Threads::Threads)
  target_link_options(interlace_mpi PRIVATE LINKER:--version-script=${exports})
  set_target_properties(interlace_mpi PROPERTIES C_VISIBILITY_PRESET hidden LINK_DEPENDS ${exports}
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

# Output files, for the programs that link the shared library, which does not export them.
add_library(interlace_output STATIC EXCLUDE_FROM_ALL
            cli/cleanup.c cli/output.c core/draft.c core/file.c core/output.c)
target_include_directories(interlace_output PUBLIC ${PROJECT_SOURCE_DIR}/include .)

# Only the commands compare timings, and the shared library must not come to need libm for that.
add_library(interlace_timings STATIC core/timings.c)
target_link_libraries(interlace_timings PUBLIC interlace_inside)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c cli/npy/*.c cli/run/*.c)
add_executable(interlace_cli ${cli_sources} run/summary.c)
target_link_libraries(interlace_cli PRIVATE interlace_inside interlace_timings)
set_target_properties(interlace_cli PROPERTIES OUTPUT_NAME interlace LINKER_LANGUAGE C)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE libraries_from_programs)
target_compile_definitions(interlace_cli PRIVATE
                           IL_LIBRARY_DIRECTORY="${libraries_from_programs}/interlace")

if(INTERLACE_WITH_ADVISOR)
  file(GLOB advisor_sources CONFIGURE_DEPENDS trace/*.c advise/*.c advise/*/*.c)
  interlace_embed(page_source advise/report/page.html advise/report/page.css advise/report/page.js
                  advise/report/roofline.js)
  add_library(interlace_advisor OBJECT ${advisor_sources} ${page_source})
  target_link_libraries(interlace_advisor PUBLIC interlace_inside interlace_timings
                        ${INTERLACE_ADVISOR_LIBRARIES})
  file(GLOB advisor_commands CONFIGURE_DEPENDS cli/advisor/*.c)
  target_sources(interlace_cli PRIVATE ${advisor_commands})
  target_link_libraries(interlace_cli PRIVATE interlace_advisor)
  target_compile_definitions(interlace_cli PRIVATE WITH_ADVISOR)
endif()

# It is loaded into other programs, so it links no CUDA library.
if(INTERLACE_WITH_RECORDER)
  file(GLOB recorder_sources CONFIGURE_DEPENDS record/*.c)
  add_library(interlace_record MODULE ${recorder_sources} trace/roles.c core/file.c core/status.c
              core/text.c core/threads.c core/wait.c trace/python_code.c trace/python_frames.c
              trace/python_layouts.c trace/python_text.c)
  target_include_directories(interlace_record PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(interlace_record SYSTEM PRIVATE ${INTERLACE_CUPTI_INCLUDE_DIRS})
  if(INTERLACE_CUPTI_DIRECTORY)
    target_compile_definitions(interlace_record PRIVATE IL_CUPTI_DIRECTORY="${INTERLACE_CUPTI_DIRECTORY}")
  endif()
  target_link_libraries(interlace_record PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set(entries ${CMAKE_CURRENT_SOURCE_DIR}/record/exports.map)
  target_link_options(interlace_record PRIVATE LINKER:--version-script=${entries},-z,nodelete,-z,defs)
  set_target_properties(interlace_record PROPERTIES LINK_DEPENDS ${entries})
  add_dependencies(interlace_cli interlace_record)
endif()

# `interlace run` preloads this into other programs. It takes from the library only what it calls,
# and its references to its own functions stay inside it, whatever else has their names.
if(INTERLACE_WITH_CUDA_BACKEND AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64|aarch64|arm64")
  file(GLOB launcher_sources CONFIGURE_DEPENDS run/*.c)
  add_library(interlace_run SHARED ${launcher_sources})
  target_link_libraries(interlace_run PRIVATE interlace_inside)
  set(entries ${CMAKE_CURRENT_SOURCE_DIR}/run/exports.map)
  target_link_options(interlace_run PRIVATE
                      LINKER:--version-script=${entries},-Bsymbolic,-z,nodelete)
  set_target_properties(interlace_run PROPERTIES C_VISIBILITY_PRESET hidden LINK_DEPENDS ${entries})
  set_source_files_properties(run/dlsym.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fno-builtin")
  add_dependencies(interlace_cli interlace_run)
endif()
