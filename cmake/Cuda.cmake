# Sets INTERLACE_WITH_CUDA, and enables the language if it is on.

function(interlace_off component reason)
  message(STATUS "Interlace: ${component} off: ${reason}")
endfunction()

set(INTERLACE_WITH_CUDA OFF)
if(NOT INTERLACE_CUDA)
  interlace_off("CUDA backend" "INTERLACE_CUDA is OFF")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  if(NOT INTERLACE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "INTERLACE_CUDA is ON, but nvcc was not found; put it on PATH")
  endif()
  interlace_off("CUDA backend" "nvcc was not found")
  return()
endif()

# Code for Ampere, Ada and Hopper, and PTX that older and newer GPUs compile at its first use.
# Inside another project, that project chooses.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90 CACHE STRING "CUDA architectures")
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(INTERLACE_WITH_CUDA ON)

if(TARGET CUDA::cufft AND TARGET CUDA::cublas)
  set(INTERLACE_WITH_CUDA_LIBRARIES ON)
else()
  interlace_off("FFT and matrix examples and benchmarks" "cuFFT or cuBLAS was not found")
endif()
