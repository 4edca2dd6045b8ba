/* A device from the inside. */
#ifndef IL_DEVICE_DEVICE_H
#define IL_DEVICE_DEVICE_H

#include <pthread.h>

#include "core/pool.h"
#include "core/wait.h"
#include "device/backend.h"
#include "device/instructions.h"

/* Something costly to make that upper layers leave with the device for their next use. */
typedef struct il_spare {
    struct il_spare *next;
    size_t key;
    /* False if queued work still uses it; the device then has to outlive the process. */
    bool (*destroy)(struct il_spare *spare);
} il_spare;

struct il_device {
    const il_backend *backend;
    void *state; /* the backend's */
    il_device_info info;
    il_instructions instructions;
    bool automatic;     /* opened as "auto", so work may go wherever it is fastest */
    char identity[384]; /* all that the rates depend on */
    il_pool *pool;
    il_bell bell; /* rung when work ends, by backends that can tell */
    atomic_size_t references;

    pthread_mutex_t lock; /* of the two lists */
    struct il_allocation *allocations;
    il_spare *spares;

    pthread_mutex_t rates_lock; /* held while measuring */
    il_rates rates;
    size_t rates_sample_bytes; /* what the limits allowed for them; 0 until they are known */
};

il_status il_device_create(const il_backend *backend, int ordinal, size_t threads,
                           const void *backend_options, il_device **device);

/* Whether il_device_open knows the name, even if this machine lacks the device. */
bool il_is_device_name(const char *name);

/* il_device_close undoes it. */
void il_device_retain(il_device *device);

static inline void *il_device_enter(il_device *device) {
    return device->backend->enter ? device->backend->enter(device) : NULL;
}

static inline void il_device_leave(il_device *device, void *previous) {
    if (device->backend->leave)
        device->backend->leave(device, previous);
}

static inline il_waiter il_device_waiter(il_device *device, double timeout_seconds) {
    return il_waiter_begin(&device->bell, device->backend->spin_seconds, timeout_seconds);
}

/* NULL if there is none with this key. */
il_spare *il_device_take_spare(il_device *device, size_t key);
void il_device_leave_spare(il_device *device, il_spare *spare);

#endif
