#include <cstdio>
#include <vector>

#include <interlace/mpi.h>

int main() {
    MPI_Init(nullptr, nullptr);
    const std::vector<int> values{1, 2, 3, 4};
    int total = 0;
    il_device *device;
    il_scanner *scanner;
    if (il_device_open("host", nullptr, &device) || il_scanner_create(device, nullptr, &scanner) ||
        il_reduce_across(scanner, MPI_COMM_WORLD, &total, values.data(), values.size(), IL_I32,
                         IL_SCAN_OPTIONS(.op = IL_SUM))) {
        std::fprintf(stderr, "%s\n", il_last_error());
        return 1;
    }
    std::printf("%s %d\n", il_version(), total);
    return il_scanner_destroy(scanner) || il_device_close(device) || MPI_Finalize();
}
