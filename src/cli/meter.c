#include "cli/meter.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"

static const double UPDATE_SECONDS = 0.1;

il_meter il_meter_begin(size_t total_bytes) {
    return (il_meter){.total_bytes = total_bytes,
                      .start = il_now(),
                      .next_update = isatty(STDERR_FILENO) ? 0 : INFINITY};
}

void il_meter_update(il_meter *meter, size_t done_bytes) {
    const double now = il_now();
    if (now < meter->next_update || done_bytes == meter->total_bytes)
        return;
    const double rate = (double)done_bytes / (now - meter->start);
    fprintf(stderr, "\r%2d%% of %s, %s/s, %.0f s left\033[K",
            (int)(100 * (double)done_bytes / (double)meter->total_bytes),
            il_bytes_text(meter->total_bytes).text, il_bytes_text((size_t)rate).text,
            (double)(meter->total_bytes - done_bytes) / rate);
    meter->next_update = now + UPDATE_SECONDS;
    meter->shown = true;
}

void il_meter_end(const il_meter *meter) {
    if (meter->shown)
        fputs("\r\033[K", stderr);
}
