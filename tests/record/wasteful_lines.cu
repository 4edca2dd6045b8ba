/* Each kernel wastes memory accesses on the one line whose comment names the fault. The
 * second kernel takes longer, and runs only if the argument is bank_conflicts. */
#include <cstdio>
#include <cstring>

constexpr unsigned SIDE = 4096;
constexpr unsigned WARP = 32;

static __global__ void add_transposed(const float *a, const float *b, float *out) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y;
    const float along = a[y * SIDE + x];
    const float across = b[x * SIDE + y]; /* uncoalesced */
    out[y * SIDE + x] = along + across;
}

static __global__ void sum_rows(const float *in, float *out) {
    __shared__ volatile float tile[WARP][WARP];
    const unsigned i = (blockIdx.x * WARP + threadIdx.y) * WARP + threadIdx.x;
    tile[threadIdx.y][threadIdx.x] = in[i];
    __syncthreads();
    float sum = 0;
    for (unsigned k = 0; k < WARP; k++)
        sum += tile[threadIdx.x][k]; /* bank_conflicts */
    out[i] = sum;
}

int main(int argc, char **argv) {
    const bool has_conflicts = argc > 1 && std::strcmp(argv[1], "bank_conflicts") == 0;
    constexpr size_t count = size_t{SIDE} * SIDE;
    float *arrays = nullptr;
    cudaMalloc(&arrays, 3 * count * sizeof *arrays);
    cudaMemset(arrays, 0, 3 * count * sizeof *arrays);
    add_transposed<<<dim3(SIDE / 256, SIDE), 256>>>(arrays, arrays + count, arrays + 2 * count);
    for (int turn = 0; has_conflicts && turn < 2; turn++)
        sum_rows<<<count / 4 / WARP / WARP, dim3(WARP, WARP)>>>(arrays, arrays + count);
    const cudaError_t status = cudaDeviceSynchronize();
    std::puts(cudaGetErrorName(status));
    return status != cudaSuccess;
}
