/* A line of progress on standard error, if that is a terminal. */
#ifndef IL_CLI_METER_H
#define IL_CLI_METER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct il_meter {
    size_t total_bytes;
    double start;
    double next_update; /* infinite without a terminal */
    bool shown;
} il_meter;

il_meter il_meter_begin(size_t total_bytes);
void il_meter_update(il_meter *meter, size_t done_bytes);

/* Leaves the line empty. */
void il_meter_end(const il_meter *meter);

#endif
