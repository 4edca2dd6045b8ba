/* A plain CUDA program with everyday faults, to try `interlace advise` on: it sharpens frames. With
 * the argument "tuned" it pins its memory, and with "long" it goes over the frames ten times. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nvtx3/nvToolsExt.h>

constexpr unsigned SIDE = 2048;
constexpr unsigned FRAMES = 12;
constexpr size_t PIXELS = size_t{SIDE} * SIDE;
constexpr size_t FRAME_BYTES = PIXELS * sizeof(float);
constexpr int REACH = 8;

static __global__ void sharpen(const float *frame, const float *gains, float *sharp) {
    const int x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const int y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
    const int last = SIDE - 1;
    float around = 0;
    for (int down = -REACH; down <= REACH; down++) {
        for (int right = -REACH; right <= REACH; right++)
            around += frame[min(max(y + down, 0), last) * SIDE + min(max(x + right, 0), last)];
    }
    const unsigned own = y * SIDE + x;
    sharp[own] = gains[own] * (2 * frame[own] - around / ((2 * REACH + 1) * (2 * REACH + 1)));
}

static void check(cudaError_t error) {
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
    exit(error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ? 77 : 1);
}

static float *new_frames(size_t count, bool pinned) {
    void *memory = pinned ? nullptr : malloc(count * FRAME_BYTES);
    if (pinned)
        check(cudaMallocHost(&memory, count * FRAME_BYTES));
    check(memory ? cudaSuccess : cudaErrorMemoryAllocation);
    auto *pixels = static_cast<float *>(memory);
    for (size_t i = 0; i < count * PIXELS; i++)
        pixels[i] = static_cast<float>((i + count) % 251) / 250;
    return pixels;
}

static void sharpen_frame(const float *frame, const float *gains, float *sharp) {
    float *on_gpu;
    check(cudaMalloc(&on_gpu, 3 * FRAME_BYTES));
    check(cudaMemcpy(on_gpu, frame, FRAME_BYTES, cudaMemcpyHostToDevice));
    check(cudaMemcpy(on_gpu + PIXELS, gains, FRAME_BYTES, cudaMemcpyHostToDevice));
    sharpen<<<dim3(SIDE / 32, SIDE / 8), dim3(32, 8)>>>(on_gpu, on_gpu + PIXELS,
                                                        on_gpu + 2 * PIXELS);
    check(cudaMemcpy(sharp, on_gpu + 2 * PIXELS, FRAME_BYTES, cudaMemcpyDeviceToHost));
    check(cudaFree(on_gpu));
}

int main(int argc, char **argv) {
    const bool tuned = argc > 1 && strcmp(argv[1], "tuned") == 0;
    const unsigned count = argc > 1 && strcmp(argv[1], "long") == 0 ? 10 * FRAMES : FRAMES;
    check(cudaFree(nullptr));
    const float *frames = new_frames(FRAMES, tuned);
    const float *gains = new_frames(1, tuned);
    float *sharp = new_frames(1, tuned);
    for (unsigned frame = 0; frame < count; frame++) {
        nvtxRangePushA("frame");
        sharpen_frame(frames + frame % FRAMES * PIXELS, gains, sharp);
        nvtxRangePop();
    }
    printf("sharpened %u frames; the last one's middle is %.3f\n", count,
           sharp[PIXELS / 2 + SIDE / 2]);
}
