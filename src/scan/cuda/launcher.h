/* What the launches of all scan kernels have in common. */
#ifndef IL_SCAN_CUDA_LAUNCHER_H
#define IL_SCAN_CUDA_LAUNCHER_H

#include "scan/cuda/launch.h"
#include "scan/cuda/scan.h"

/* The words that so many tiles publish in the tree of grid.cuh. */
size_t il_tree_words(size_t tiles);

/* Makes sure of scratch with so many words, or refuses a request of too many tiles. */
il_status il_launcher_reserve(il_launcher *launcher, const il_request *request, size_t tiles,
                              size_t words);

/* Once for each launch, after reserving. */
il_launch il_launcher_begin(il_launcher *launcher, const il_request *request);

il_status il_launcher_start(const il_launcher *launcher, const void *kernel, size_t blocks,
                            void *argument, void *stream);

#endif
