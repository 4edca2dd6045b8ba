#include "scan/forms/host/box.h"

#include <stdbool.h>
#include <string.h>

/* A call of memcpy for less costs more than copying the elements one by one. */
enum { SHORT_RUN_BYTES = 32 };

static inline void copy_each(char *to, const char *from, il_box_side side, size_t bytes) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)side.count; i++)
        memcpy(to + i * side.to_stride, from + i * side.from_stride, bytes);
}

void il_copy_side(char *to, const char *from, il_box_side side, size_t element_bytes) {
    if (side.to_stride == (ptrdiff_t)element_bytes && side.from_stride == side.to_stride)
        memcpy(to, from, side.count * element_bytes);
    else if (element_bytes == 1)
        copy_each(to, from, side, 1);
    else if (element_bytes == 2)
        copy_each(to, from, side, 2);
    else if (element_bytes == 4)
        copy_each(to, from, side, 4);
    else if (element_bytes == 8)
        copy_each(to, from, side, 8);
    else
        copy_each(to, from, side, 16);
}

static bool continues(il_box_side inner, il_box_side outer) {
    return outer.to_stride == inner.to_stride * (ptrdiff_t)inner.count &&
           outer.from_stride == inner.from_stride * (ptrdiff_t)inner.count;
}

void il_copy_box(char *to, const char *from, const il_box_side sides[IL_BOX_SIDES],
                 size_t element_bytes) {
    il_box_side loops[IL_BOX_SIDES] = {sides[0], {.count = 1}, {.count = 1}};
    for (size_t i = 1, last = 0; i < IL_BOX_SIDES; i++) {
        if (loops[last].count == 1)
            loops[last] = sides[i];
        else if (continues(loops[last], sides[i]))
            loops[last].count *= sides[i].count;
        else
            loops[++last] = sides[i];
    }
    for (size_t i = 1; i < IL_BOX_SIDES; i++) {
        const il_box_side inner = loops[0];
        if (inner.count * element_bytes < SHORT_RUN_BYTES && inner.count < loops[i].count) {
            loops[0] = loops[i];
            loops[i] = inner;
        }
    }
    for (ptrdiff_t k = 0; k < (ptrdiff_t)loops[2].count; k++) {
        for (ptrdiff_t j = 0; j < (ptrdiff_t)loops[1].count; j++)
            il_copy_side(to + k * loops[2].to_stride + j * loops[1].to_stride,
                         from + k * loops[2].from_stride + j * loops[1].from_stride, loops[0],
                         element_bytes);
    }
}
