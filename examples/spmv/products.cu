#include "spmv/matrix.h"

static __global__ void multiply(double *products, matrix m, const double *x) {
    const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    if (i < m.entries)
        products[i] = m.values[i] * x[m.column_of[i]];
}

int multiply_on_gpu(double *products, const matrix *m, const double *x) {
    constexpr unsigned threads = 256;
    multiply<<<static_cast<unsigned>(m->entries / threads + 1), threads>>>(products, *m, x);
    return cudaGetLastError();
}
