# The inside provides the clock and the JSON writer; what is measured is the shared library.
add_executable(interlace-bench main.c harness.c ${PROJECT_SOURCE_DIR}/src/core/json.c)
target_include_directories(interlace-bench PRIVATE
                           . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(interlace-bench PRIVATE interlace m)
if(INTERLACE_WITH_CUDA)
  target_sources(interlace-bench PRIVATE pipeline/by_hand.c pipeline/contest.c pipeline/copy.c
                 pipeline/elementwise.c pipeline/streaming.c pipeline/kernel.cu
                 scan/gpu.c scan/cub.cu)
  interlace_use_cuda(interlace-bench stdc++)
  set(INTERLACE_BENCH_CCCL "" CACHE PATH "Headers of a CCCL whose CUB is newer than the toolkit's")
  set_source_files_properties(scan/cub.cu PROPERTIES INCLUDE_DIRECTORIES "${INTERLACE_BENCH_CCCL}"
                              COMPILE_OPTIONS -Xcompiler=-fexceptions)
endif()
if(INTERLACE_WITH_CUDA_LIBRARIES)
  target_sources(interlace-bench PRIVATE pipeline/fft.c pipeline/gemm.c)
  target_link_libraries(interlace-bench PRIVATE CUDA::cufft CUDA::cublas)
  target_compile_definitions(interlace-bench PRIVATE WITH_CUDA_LIBRARIES)
endif()
target_sources(interlace-bench PRIVATE host_pipeline.c scan/cpu.c scan/problem.c)

enable_language(CXX)
find_package(TBB 2021 QUIET CONFIG)
if(TBB_FOUND AND NOT INTERLACE_SANITIZE)
  target_sources(interlace-bench PRIVATE scan/tbb.cpp)
  set_source_files_properties(scan/tbb.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
  target_link_libraries(interlace-bench PRIVATE TBB::tbb stdc++)
  target_compile_definitions(interlace-bench PRIVATE WITH_TBB)
else()
  interlace_off("oneTBB in the benchmarks" "it was not found, or a sanitizer is on")
endif()
