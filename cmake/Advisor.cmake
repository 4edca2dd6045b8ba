# Sets INTERLACE_WITH_ADVISOR for the commands that read traces, and INTERLACE_WITH_RECORDER.

set(INTERLACE_WITH_ADVISOR ON)
set(INTERLACE_ADVISOR_LIBRARIES stdc++ m) # the former for its demangler
foreach(need archive:archive.h sqlite3:sqlite3.h yajl:yajl/yajl_parse.h dw:elfutils/libdwfl.h elf:gelf.h)
  string(REPLACE : ";" parts ${need})
  list(POP_FRONT parts name header)
  find_library(INTERLACE_${name}_LIBRARY ${name})
  find_path(INTERLACE_${name}_INCLUDE_DIR ${header})
  if(INTERLACE_${name}_LIBRARY AND INTERLACE_${name}_INCLUDE_DIR)
    add_library(interlace_${name} INTERFACE IMPORTED)
    target_link_libraries(interlace_${name} INTERFACE ${INTERLACE_${name}_LIBRARY})
    target_include_directories(interlace_${name} INTERFACE ${INTERLACE_${name}_INCLUDE_DIR})
    list(APPEND INTERLACE_ADVISOR_LIBRARIES interlace_${name})
  else()
    interlace_off("advise, record and compare" "lib${name} or ${header} was not found")
    set(INTERLACE_WITH_ADVISOR OFF)
  endif()
endforeach()

set(INTERLACE_WITH_RECORDER OFF)
if(INTERLACE_WITH_CUDA AND INTERLACE_WITH_ADVISOR)
  set(extras ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI)
  find_path(INTERLACE_CUPTI_INCLUDE_DIR cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${extras}/include)
  find_library(INTERLACE_CUPTI_LIBRARY cupti HINTS ${CUDAToolkit_LIBRARY_DIR} ${extras}/lib64)
  # The recorder needs only headers, which may be of a newer CUDA than the kernels' compiler.
  # Its tests need the library too.
  find_file(recorder_cuda_h cuda.h PATHS ${INTERLACE_CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(STRINGS ${recorder_cuda_h} recorder_cuda REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" recorder_cuda "${recorder_cuda}")
  if(INTERLACE_CUPTI_INCLUDE_DIR AND recorder_cuda GREATER_EQUAL 13000 AND
     (INTERLACE_CUPTI_LIBRARY OR NOT INTERLACE_EXTRAS))
    set(INTERLACE_WITH_RECORDER ON)
    # cupti_profiler_host.h is C, but includes <string> and uses none of it.
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/cupti-for-c/string CONTENT "")
    set(INTERLACE_CUPTI_INCLUDE_DIRS ${INTERLACE_CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
        ${PROJECT_BINARY_DIR}/cupti-for-c)
    if(INTERLACE_CUPTI_LIBRARY)
      get_filename_component(INTERLACE_CUPTI_DIRECTORY ${INTERLACE_CUPTI_LIBRARY} DIRECTORY)
    endif()
  endif()
endif()
if(NOT INTERLACE_WITH_RECORDER)
  interlace_off("the recorder" "it needs the advisor, and the headers of CUDA 13's CUPTI")
endif()

# Makes a C file in which each text is an array, named il_ and its file's name.
function(interlace_embed result)
  set(source "")
  foreach(path ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    get_filename_component(name ${path} NAME)
    string(MAKE_C_IDENTIFIER il_${name} name)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
    string(APPEND source "const unsigned char ${name}[] = {${bytes}0};\n")
  endforeach()
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${result}.c PARENT_SCOPE)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${result}.c CONTENT "${source}")
endfunction()
