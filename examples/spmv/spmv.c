/* A sparse matrix times a vector: a product for each entry, and then the sum of each row as a
 * segment. Long rows and empty ones cost no more than their entries, and every device finds the
 * same bits.
 *
 *     spmv MATRIX.mtx [DEVICE]      prints A x, a row a line, for x[j] = 1 / (j + 1) */
#include "example.h"
#include "spmv/matrix.h"

static il_device *device;

static void *on_device(const void *contents, size_t bytes) {
    void *memory;
    check(il_alloc(device, IL_MEMORY_DEVICE, bytes > 0 ? bytes : 1, &memory));
    if (contents)
        check(il_copy(device, memory, contents, bytes, NULL));
    return memory;
}

static void multiply_entries(double *products, const matrix *m, const double *x) {
#ifdef WITH_CUDA
    il_device_info info = IL_EMPTY(il_device_info);
    check(il_device_describe(device, &info));
    if (info.kind == IL_DEVICE_CUDA) {
        if (multiply_on_gpu(products, m, x) != 0)
            DIE("the kernel could not be launched");
        return;
    }
#endif
    for (size_t i = 0; i < m->entries; i++)
        products[i] = m->values[i] * x[m->column_of[i]];
}

static void multiply(double *y, const matrix *given, const double *x) {
    matrix m = *given;
    m.row_starts = on_device(m.row_starts, (m.rows + 1) * sizeof *m.row_starts);
    m.column_of = on_device(m.column_of, m.entries * sizeof *m.column_of);
    m.values = on_device(m.values, m.entries * sizeof *m.values);
    double *vector = on_device(x, m.columns * sizeof *x);
    double *products = on_device(NULL, m.entries * sizeof *products);
    il_scanner *scanner;
    check(il_scanner_create(device, NULL, &scanner));

    multiply_entries(products, &m, vector);
    check(il_reduce_segments(scanner, y, products, m.entries,
                             IL_SEGMENTS(.offsets = m.row_starts, .count = m.rows), IL_F64, NULL));

    check(il_scanner_destroy(scanner));
    void *const arrays[] = {products, vector, m.values, m.column_of, m.row_starts};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        check(il_free(device, arrays[i]));
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3 || argv[1][0] == '-') {
        fputs("usage: spmv MATRIX.mtx [DEVICE]\n", stderr);
        return 2;
    }
    matrix m = read_matrix(argv[1]);
    double *x = allocate((m.columns + 1) * sizeof *x);
    double *y = allocate((m.rows + 1) * sizeof *y);
    for (size_t j = 0; j < m.columns; j++)
        x[j] = 1 / (double)(j + 1);
    check(il_device_open(argc > 2 ? argv[2] : "auto", NULL, &device));
    multiply(y, &m, x);
    for (size_t row = 0; row < m.rows; row++)
        printf("%.17g\n", y[row]);
    il_device_close(device);
    free(y);
    free(x);
    free_matrix(&m);
    return fflush(stdout) != 0;
}
