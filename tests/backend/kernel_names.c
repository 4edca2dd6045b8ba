/* The host finds kernels by name, and the mock driver accepts any name. This test makes the library
 * load every kernel that it can, and compares their names with those that nvcc has compiled. */
#include <stdio.h>

#include <interlace/recurrence.h>
#include <interlace/segments.h>
#include <interlace/select.h>

#include "batch/sm_probe.h"
#include "device/cuda/gpu.h"
#include "halo/cuda/launch.h"
#include "mock_driver/mock_driver.h"
#include "scan/operators.h"
#include "support/check.h"

enum { MAX_KERNELS = 256, COUNT = 64, LARGE_SIDE = 1024 };

static il_device *device;

static struct {
    const void *fatbin;
    const char *name;
    bool compiled;
} loaded[MAX_KERNELS];

static size_t loaded_count;

static CUresult note_kernel(CUkernel *kernel, CUlibrary library, const char *name) {
    assert_true(loaded_count < MAX_KERNELS);
    loaded[loaded_count].fatbin = mock_fatbin_of(library);
    loaded[loaded_count++].name = name;
    return cuLibraryGetKernel(kernel, library, name);
}

static char *on_device(void) {
    void *memory;
    assert_ok(
        il_alloc(device, IL_MEMORY_DEVICE, sizeof(double[2]) * LARGE_SIDE * LARGE_SIDE, &memory));
    return memory;
}

/* No kernel runs, so the array need not be as large as its shape. */
static void scan_rows_and_columns(il_scanner *scanner, char *array, il_type type) {
    const size_t shapes[][2] = {{4096, 1 << 16}, {32, 512}};
    for (ptrdiff_t axis = 0; axis < 2; axis++)
        il_scan_axis(scanner, array, array,
                     IL_SHAPE(.axes = 2, .lengths = shapes[axis], .axis = axis), type,
                     IL_SCAN_OPTIONS(.on_device = 1));
}

/* Large recurrences of 16-bit floats have kernels of their own. */
static void run_every_recurrence(il_scanner *scanner, char *out, char *in, const char *factors,
                                 il_type type) {
    for (int variant = 0; variant < 8; variant++) {
        const size_t side = variant < 4 ? 5 : LARGE_SIDE;
        const il_shape *shape =
            IL_SHAPE(.axes = 2, .lengths = (size_t[]){side, side}, .axis = variant / 2 % 2);
        const il_recurrence *recurrence =
            IL_RECURRENCE(.factors = factors, .factor_type = variant % 2 ? IL_F32 : type);
        il_recurrence_forward(scanner, out, in, recurrence, shape, type, NULL);
        il_recurrence_backward(scanner, out, in, recurrence, NULL, shape, type, NULL);
    }
}

/* Combinations that are not allowed fail, and load nothing. */
static void run_every_scan(void) {
    il_scanner *scanner;
    char *in = on_device();
    char *out = on_device();
    char *extra = on_device();
    const il_segments *segments = IL_SEGMENTS(.offsets = extra, .count = 1);
    assert_ok(il_scanner_create(device, NULL, &scanner));
    for (il_type type = IL_BOOL; (int)type < IL_TYPE_COUNT; type++) {
        for (il_op op = IL_SUM; (int)op < IL_OP_COUNT; op++) {
            il_scan(scanner, out, in, COUNT, type, IL_SCAN_OPTIONS(.op = op));
            il_scan_segments(scanner, out, in, COUNT, segments, type, IL_SCAN_OPTIONS(.op = op));
        }
        scan_rows_and_columns(scanner, out, type);
        run_every_recurrence(scanner, out, in, extra, type);
        il_select(scanner, out, (size_t *)on_device(), in, extra, COUNT, type, NULL);
    }
    assert_ok(il_scanner_destroy(scanner));
}

static void load_every_kernel(void) {
    static il_driver driver;
    CUcontext context;
    assert_int_equal(cuInit(0), 0);
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), 0);
    assert_int_equal(cuCtxSetCurrent(context), 0);
    assert_ok(il_driver_fill(&driver, cuGetProcAddress));
    driver.cuLibraryGetKernel = note_kernel;
    assert_ok(il_gpu_open_on_context(&driver, context, 1, &device));
    assert_ok(il_device_load_own_kernels(device));
    assert_ok(il_halo_load_kernels(device, &(size_t){0}));
    il_sm_probe probe = {.device = device};
    assert_ok(il_sm_probe_prepare(&probe, &(il_traits){.blocks = 1 << 20}));
    run_every_scan();
    assert_ok(il_device_close(device));
}

static bool is_fatbin_of(const void *fatbin, const char *module) {
    char path[4096];
    char start[256];
    snprintf(path, sizeof path, "%s/%s.fatbin", MODULE_FOLDER, module);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(start, 1, sizeof start, file), sizeof start);
    fclose(file);
    return memcmp(start, fatbin, sizeof start) == 0;
}

static void match_compiled_kernel(const char *module, const char *name) {
    for (size_t i = 0; i < loaded_count; i++) {
        if (strcmp(loaded[i].name, name) == 0 && is_fatbin_of(loaded[i].fatbin, module)) {
            loaded[i].compiled = true;
            return;
        }
    }
    fail_msg("the library never loads %s from %s", name, module);
}

/* Standard input has a line for each compiled kernel, with its module and its name. */
TEST(the_library_loads_exactly_the_kernels_that_are_compiled) {
    char module[128];
    char name[128];
    load_every_kernel();
    while (scanf("%127s %127s", module, name) == 2)
        match_compiled_kernel(module, name);
    assert_true(loaded_count > 0);
    for (size_t i = 0; i < loaded_count; i++) {
        if (!loaded[i].compiled)
            fail_msg("the library loads %s, which is not compiled", loaded[i].name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_loads_exactly_the_kernels_that_are_compiled)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
