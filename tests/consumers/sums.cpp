#include <cstdio>
#include <vector>

#include <interlace/interlace.h>

int main() {
    const std::vector<double> values{1, 2, 3, 4};
    std::vector<double> sums(values.size());
    il_device *device;
    il_scanner *scanner;
    if (il_device_open("auto", IL_DEVICE_OPTIONS(.threads = 2), &device) ||
        il_scanner_create(device, nullptr, &scanner) ||
        il_scan(scanner, sums.data(), values.data(), values.size(), IL_F64, nullptr)) {
        std::fprintf(stderr, "%s\n", il_last_error());
        return 1;
    }
    std::printf("%s %g\n", il_version(), sums.back());
    return il_scanner_destroy(scanner) || il_device_close(device);
}
