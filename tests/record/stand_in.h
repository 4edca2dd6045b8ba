/* A stand-in for CUPTI and the driver, so that the recorder is tested without a GPU. */
#ifndef TESTS_RECORD_STAND_IN_H
#define TESTS_RECORD_STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ALLOCATION_BYTES = 0x1000, DEVICE_POINTER = 0x5010, HOST_POINTER = 0x9000 };

typedef struct pretended_kernel {
    const char *name;
    uint64_t nanoseconds;
    uint64_t argument;
} pretended_kernel;

/* Loads the recorder as cuInit does. */
void pretend_to_start(void);

void pretend_to_upload(const void *from, size_t bytes);
void pretend_to_allocate(void);
void pretend_to_launch(void);
void pretend_to_run(pretended_kernel kernel);
void pretend_to_capture(bool begins);
void pretend_to_synchronise(void);
void pretend_to_query(bool succeeds);

void pretend_to_drop(size_t records);

/* Before the start, it takes the subscription; after that, the buffers. */
void pretend_to_be_another_profiler(void);

/* Between the two files of the stand-in. */
void profile_launch(uint64_t nanoseconds);

#endif
