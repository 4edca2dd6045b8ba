/* This mock of CUPTI and the driver lets the recorder be tested without a GPU. */
#ifndef TESTS_RECORD_MOCK_CUPTI_H
#define TESTS_RECORD_MOCK_CUPTI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ALLOCATION_BYTES = 0x1000, DEVICE_POINTER = 0x5010, HOST_POINTER = 0x9000 };

typedef struct fake_kernel {
    const char *name;
    uint64_t nanoseconds;
    uint64_t argument;
} fake_kernel;

/* Loads the recorder as cuInit does. */
void fake_start(void);

/* Loads a module. The mock takes the length of its image for its checksum. */
void fake_load(const char *image);

void fake_upload(const void *from, size_t bytes);
void fake_allocate(void);
void fake_launch(void);
void fake_run(fake_kernel kernel);
void fake_capture(bool begins);
void fake_synchronise(void);
void fake_query(bool succeeds);

/* Every later call returns this code and queues no work, until it is set to 0. */
void fake_fail(int code);

void fake_drop(size_t records);

/* Before fake_start, the other profiler takes CUPTI's subscription. After it, it takes the activity
 * buffers. */
void fake_other_profiler(void);

/* mock_cupti.c calls this function in mock_cupti_profiler.c for each launch. */
void profile_launch(uint64_t nanoseconds);

/* That function calls this one in mock_cupti_sass.c. */
void patch_launch(void);

/* Returns whether the text contains the value of MOCK_COUNTERS. */
bool is_mocked_as(const char *text);

/* This is the image of the module whose instructions mock_cupti_sass.c counts. */
#define IMAGE_WITH_LINES "kernels .debug_line"

#endif
