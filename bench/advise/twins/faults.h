/* Kernels with one fault each, and their twins. All run on the default stream. */
#ifndef BENCH_ADVISE_TWINS_FAULTS_H
#define BENCH_ADVISE_TWINS_FAULTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { IMAGE_SIDE = 8192, PRODUCT_SIDE = 2048, TABLE_WORDS = 8192 };

/* `in` has two arrays of so many words, and `out` has one. */
typedef void faulty_kernel(const uint32_t *in, uint32_t *out, size_t words, bool fixed);

faulty_kernel blend_images;    /* of IMAGE_SIDE squared */
faulty_kernel transpose_image; /* likewise */
faulty_kernel relax_chains;
faulty_kernel multiply_matrices; /* of PRODUCT_SIDE squared */
faulty_kernel substitute_words;
faulty_kernel refine_roots;
faulty_kernel move_particles;

#ifdef __cplusplus
}
#endif

#endif
