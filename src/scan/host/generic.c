/* The kernels for any processor. The compiler maps them to the vectors that it has, or to none. */
#define VECTOR_BYTES 16
#define KERNELS il_generic_kernels
#include "scan/host/kernels_body.h"
