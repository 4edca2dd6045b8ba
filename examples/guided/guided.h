/* The programs of docs/tutorial.md. Each begins naive, and takes any set of the advisor's fixes. */
#ifndef GUIDED_H
#define GUIDED_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Named as the findings that they answer. */
typedef struct fixes {
    bool uncoalesced;
    bool no_reuse;
    bool small_grid;
    bool pageable;
    bool serial_copies;
} fixes;

enum { MATRIX_COLUMNS = 1024, MATRIX_TILE = 32, SIGNAL_POINTS = 4096 };

/* Each launches its kernel on so many items. `whole` is the same for all items. */
typedef void launcher(const fixes *fixed, const float *in, const float *whole, float *out,
                      size_t items, void *stream);

/* out = in x whole. An item is a row, and they come in whole tiles. */
launcher launch_matmul;

/* An item is a complex signal, and `whole` has the first half of the roots of unity. */
launcher launch_fft;

#ifdef __cplusplus
}
#endif

#endif
