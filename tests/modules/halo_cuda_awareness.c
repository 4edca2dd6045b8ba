/* Tests the checks that keep device memory from an MPI that only says it is CUDA-aware. */
#include <dlfcn.h>

#include "halo/transport/transport.h"
#include "support/check.h"

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    return library;
}

static void set(void *library, const char *name, bool value) {
    bool *variable = dlsym(library, name);
    assert_non_null(variable);
    *variable = value;
}

/* Returns whether a GPU rank of this process would try device MPI with one that has no doubts. */
static bool tries_device_mpi(il_halo_transport named) {
    static const il_backend gpu = {.shares_host_memory = false};
    static const il_device device = {.backend = &gpu};
    const il_halo_endpoint endpoints[] = {
        il_halo_describe_endpoint(&device, &(il_comm){.cuda_aware = true}, named),
        {.has_device_mpi = true}};
    const unsigned set = il_halo_transports_between(endpoints, 0, 1, ~0U);
    assert_int_equal(il_halo_transports_between(endpoints, 1, 0, ~0U), set);
    return set & IL_HALO_BIT(IL_HALO_DEVICE_MPI);
}

TEST(open_mpi_with_its_cuda_support_off_never_gets_device_memory) {
    void *opal = load(MOCK_LIBRARIES "/libopen-pal.so");
    set(opal, "opal_built_with_cuda_support", true);
    assert_false(tries_device_mpi(IL_HALO_AUTO_TRANSPORT));
    assert_false(tries_device_mpi(IL_HALO_DEVICE_MPI));
    set(opal, "opal_cuda_support", true);
    assert_true(tries_device_mpi(IL_HALO_AUTO_TRANSPORT));
    dlclose(opal);
}

TEST(beside_ucx_without_its_cuda_module_device_mpi_must_be_named) {
    assert_true(tries_device_mpi(IL_HALO_AUTO_TRANSPORT));
    void *ucx = load(MOCK_LIBRARIES "/libucp.so");
    assert_false(tries_device_mpi(IL_HALO_AUTO_TRANSPORT));
    assert_true(tries_device_mpi(IL_HALO_DEVICE_MPI));
    void *module = load(MOCK_LIBRARIES "/libuct_cuda.so");
    assert_true(tries_device_mpi(IL_HALO_AUTO_TRANSPORT));
    dlclose(module);
    dlclose(ucx);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_mpi_with_its_cuda_support_off_never_gets_device_memory),
        cmocka_unit_test(beside_ucx_without_its_cuda_module_device_mpi_must_be_named)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
