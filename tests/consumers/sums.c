#include <stdio.h>

#include <interlace/interlace.h>

int main(void) {
    int values[] = {1, 2, 3, 4};
    il_device *device;
    il_scanner *scanner;
    if (il_device_open("auto", NULL, &device) || il_scanner_create(device, NULL, &scanner) ||
        il_scan(scanner, values, values, 4, IL_I32, IL_SCAN_OPTIONS(.reverse = 1))) {
        fprintf(stderr, "%s\n", il_last_error());
        return 1;
    }
    printf("%s %d\n", il_version(), values[0]);
    return il_scanner_destroy(scanner) || il_device_close(device);
}
