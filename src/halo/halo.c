#include "halo/halo.h"

#include <stdlib.h>
#include <string.h>

#include "device/memory.h"
#include "scan/types.h"

il_status il_private_halo_create(il_device *device, il_comm *comm, const char *refusal, bool mesh,
                                 const il_halo_options *options, il_halo **halo) {
    /* This check cannot be left to il_halo_commit, which would call MPI in a forked child. */
    const il_status usable = device ? il_device_refuse_inherited(device, "device") : IL_OK;
    il_halo *created = halo && comm && usable == IL_OK ? calloc(1, sizeof *created) : NULL;
    if (comm && !created)
        comm->ops->close(comm, false);
    if (!halo)
        return IL_FAIL(IL_ERR_ARGUMENT, "creating a halo: `halo` is NULL");
    *halo = created;
    IL_TRY(usable);
    if (!created)
        return refusal ? IL_FAIL(IL_ERR_ARGUMENT, "%s", refusal) : IL_OUT_OF_MEMORY("a halo");
    created->comm = comm;
    created->fork_generation = il_fork_generation;
    created->device = device;
    il_error_keep(&created->failure,
                  il_halo_description_init(&created->description, comm, mesh, options));
    if (device)
        il_device_retain(device);
    else
        il_error_keep(&created->failure, IL_FAIL(IL_ERR_ARGUMENT, "the halo's `device` is NULL"));
    return IL_OK;
}

static il_status check_not_committed(const il_halo *halo) {
    IL_TRY(il_refuse_inherited(halo->fork_generation, "halo"));
    return halo->commit_called
               ? IL_FAIL(
                     IL_ERR_ARGUMENT,
                     "il_halo_commit has been called already; a different halo needs a new handle")
               : IL_OK;
}

il_status il_halo_add_field(il_halo *halo, const il_field *field) {
    IL_REQUIRE(halo);
    IL_TRY(check_not_committed(halo));
    if (halo->failure.status == IL_OK)
        il_error_keep(&halo->failure, il_halo_description_add_field(&halo->description, field));
    return IL_OK;
}

il_status il_halo_add_neighbour(il_halo *halo, const il_neighbour *neighbour) {
    IL_REQUIRE(halo);
    IL_TRY(check_not_committed(halo));
    if (halo->failure.status == IL_OK)
        il_error_keep(&halo->failure,
                      il_halo_description_add_neighbour(&halo->description, halo->comm, neighbour));
    return IL_OK;
}

il_status il_halo_commit(il_halo *halo) {
    IL_REQUIRE(halo);
    IL_TRY(check_not_committed(halo));
    halo->commit_called = true;
    void *previous = halo->device ? il_device_push_context(halo->device) : NULL;
    const il_status status = il_halo_set_up(halo);
    if (halo->device)
        il_device_pop_context(halo->device, previous);
    halo->committed = status == IL_OK;
    il_error_keep(&halo->failure, status);
    return status;
}

il_status il_halo_check_committed(const il_halo *halo) {
    IL_TRY(il_refuse_inherited(halo->fork_generation, "halo"));
    if (halo->committed)
        return IL_OK;
    return halo->commit_called
               ? IL_FAIL(IL_ERR_ARGUMENT, "il_halo_commit has failed: %s", halo->failure.message)
               : IL_FAIL(IL_ERR_ARGUMENT, "call il_halo_commit first");
}

/* Validates the field's memory, and sets its entry in `addresses`. */
static il_status resolve_field_address(il_halo *halo, size_t index, void *field) {
    il_device *device = halo->device;
    const size_t bytes = halo->description.field_bytes[index];
    const void **checked = halo->checked[index];
    halo->addresses[index] = field;
    if (bytes == 0)
        return IL_OK;
    if (!field)
        return IL_FAIL(IL_ERR_ARGUMENT, "field %zu is NULL", index);
    for (size_t i = 0; i < IL_HALO_CACHED_ADDRESSES; i++) {
        if (checked[i] == field)
            return IL_OK;
    }
    il_memory kind;
    il_status status = il_check_range("its cells", field, bytes);
    if (status == IL_OK)
        status = device->backend->classify(device, field, bytes, &kind);
    if (status != IL_OK)
        return IL_FAIL(status, "field %zu, ghosts included: %s", index, il_last_error());
    if (kind == IL_MEMORY_PAGEABLE && !device->backend->shares_host_memory)
        return IL_FAIL(
            IL_ERR_ARGUMENT,
            "field %zu, at %p, is pageable memory, which kernels on %s cannot use; move it "
            "there, or give this rank the device `host`",
            index, field, device->info.name);
    /* This address is not cached, because pinning the memory again may change its device
     * address. */
    if (kind == IL_MEMORY_PINNED && device->backend->kernel_address) {
        halo->addresses[index] = device->backend->kernel_address(device, field);
        return halo->addresses[index]
                   ? IL_OK
                   : IL_FAIL(IL_ERR_ARGUMENT,
                             "field %zu, at %p, is pinned but not mapped for kernels on %s; "
                             "allocate it with il_alloc",
                             index, field, device->info.name);
    }
    memmove((void *)(checked + 1), (const void *)checked,
            (IL_HALO_CACHED_ADDRESSES - 1) * sizeof *checked);
    checked[0] = field;
    return IL_OK;
}

typedef struct call {
    enum { START, EXCHANGE, TEST, WAIT } kind;
    void *const *fields;
    void *stream;
    bool reverse;
    il_op op;
    bool ended;
} call;

static il_status check_reverse(const il_halo *halo, const call *r) {
    const il_halo_description *d = &halo->description;
    if (!d->options.reversible)
        return IL_FAIL(IL_ERR_ARGUMENT,
                       "a reverse exchange needs a halo with the option `reversible`");
    if (r->op != IL_SUM && r->op != IL_MIN && r->op != IL_MAX)
        return IL_FAIL(IL_ERR_ARGUMENT, "a reverse exchange takes IL_SUM, IL_MIN or IL_MAX, not %d",
                       (int)r->op);
    for (size_t i = 0; i < d->field_count; i++) {
        const il_type_info *type = &il_types[il_halo_combined_type(&d->fields[i])];
        if (r->op != IL_SUM && il_type_is_complex(d->fields[i].type))
            return IL_FAIL(IL_ERR_ARGUMENT, "field %zu is complex, so it can only be summed", i);
        if ((uintptr_t)r->fields[i] % type->bytes != 0)
            return IL_FAIL(IL_ERR_ARGUMENT, "field %zu, at %p, is not aligned for %s", i,
                           r->fields[i], type->name);
    }
    return IL_OK;
}

static il_status check_start(il_halo *halo, const call *r) {
    if (halo->exchange.phase != IL_HALO_IDLE)
        return IL_FAIL(IL_ERR_BUSY, "an exchange is under way; call il_halo_wait first");
    if (r->reverse)
        IL_TRY(check_reverse(halo, r));
    IL_TRY(il_user_stream_refuse_capture(halo->device, r->stream,
                                         "a graph cannot capture an exchange, since it calls MPI"));
    for (size_t i = 0; i < halo->description.field_count; i++)
        IL_TRY(resolve_field_address(halo, i, r->fields[i]));
    return IL_OK;
}

static il_status run_call(il_halo *halo, const call *r) {
    const il_halo_options *options = &halo->description.options;
    if (r->fields) {
        halo->exchanges++;
        IL_TRY(il_halo_exchange_begin(
            halo, r->reverse ? il_halo_spare_schedule(halo) : halo->forward,
            &(il_halo_job){halo->addresses, r->stream, r->kind == EXCHANGE, r->op}));
    }
    if (r->kind == TEST)
        return il_halo_exchange_test(halo);
    if (r->kind == START && (options->start_at_once || options->progress_thread))
        return IL_OK;
    return il_halo_exchange_await(halo, r->kind == START);
}

static il_status run_call_exclusively(il_halo *halo, call *r) {
    IL_TRY(il_halo_check_committed(halo));
    if (atomic_exchange_explicit(&halo->in_call, true, memory_order_acquire))
        return IL_FAIL(IL_ERR_BUSY, "another thread is using the halo; let one use it at a time");
    void *previous = il_device_push_context(halo->device);
    il_halo_progress_pause(halo);
    il_status status = il_error_raise(&halo->failure);
    if (status == IL_OK && r->fields)
        status = check_start(halo, r);
    const bool refused = status == IL_ERR_ARGUMENT || status == IL_ERR_BUSY;
    if (status == IL_OK) {
        status = run_call(halo, r);
        if (status != IL_OK)
            il_halo_packer_record_end(&halo->schedule->packer);
    }
    if (!refused && status != IL_ERR_TIMEOUT)
        il_error_keep(&halo->failure, status);
    r->ended = status == IL_OK && halo->exchange.phase == IL_HALO_IDLE;
    il_halo_progress_resume(halo);
    il_device_pop_context(halo->device, previous);
    atomic_store_explicit(&halo->in_call, false, memory_order_release);
    return status;
}

il_status il_halo_start(il_halo *halo, void *const *fields, void *stream) {
    IL_REQUIRE(halo);
    IL_REQUIRE(fields);
    return run_call_exclusively(halo, &(call){.kind = START, .fields = fields, .stream = stream});
}

il_status il_halo_exchange(il_halo *halo, void *const *fields, void *stream) {
    IL_REQUIRE(halo);
    IL_REQUIRE(fields);
    return run_call_exclusively(halo,
                                &(call){.kind = EXCHANGE, .fields = fields, .stream = stream});
}

il_status il_halo_start_reverse(il_halo *halo, void *const *fields, il_op op, void *stream) {
    IL_REQUIRE(halo);
    IL_REQUIRE(fields);
    return run_call_exclusively(halo, &(call){START, fields, stream, .reverse = true, .op = op});
}

il_status il_halo_exchange_reverse(il_halo *halo, void *const *fields, il_op op, void *stream) {
    IL_REQUIRE(halo);
    IL_REQUIRE(fields);
    return run_call_exclusively(halo, &(call){EXCHANGE, fields, stream, .reverse = true, .op = op});
}

il_status il_halo_test(il_halo *halo, int *done) {
    IL_REQUIRE(done);
    *done = 0;
    IL_REQUIRE(halo);
    call r = {.kind = TEST};
    const il_status status = run_call_exclusively(halo, &r);
    *done = r.ended;
    return status;
}

il_status il_halo_wait(il_halo *halo) {
    IL_REQUIRE(halo);
    return run_call_exclusively(halo, &(call){.kind = WAIT});
}

/* Returns the name of what may still use the buffers (MPI or the device), or NULL. */
static const char *shut_down(il_halo *halo, il_error *error) {
    il_halo_progress_stop(halo);
    /* The user's stream may be destroyed already, and need not wait for the exchange. */
    if (halo->schedule)
        halo->schedule->packer.user_stream = halo->schedule->packer.stream;
    if (halo->failure.status == IL_OK && halo->exchange.phase != IL_HALO_IDLE &&
        !halo->exchange.timed_out)
        il_error_keep(error, il_halo_exchange_await(halo, false));
    const char *holder = il_halo_schedule_close(halo, &halo->schedules[0]);
    const char *other = il_halo_schedule_close(halo, &halo->schedules[1]);
    return holder ? holder : other;
}

il_status il_halo_destroy(il_halo *halo) {
    if (!halo || il_is_inherited(halo->fork_generation))
        return IL_OK;
    il_device *device = halo->device;
    const char *holder = NULL;
    il_error error = {0};
    if (device) {
        void *previous = il_device_push_context(device);
        holder = shut_down(halo, &error);
        il_device_pop_context(device, previous);
    }
    halo->comm->ops->close(halo->comm, halo->exchange.phase != IL_HALO_IDLE);
    il_halo_tiling_free(&halo->forward_tiling);
    il_halo_tiling_free(&halo->reverse_tiling);
    il_halo_description_free(&halo->description);
    free(halo);
    if (holder) /* The device is then never released, which keeps the buffers allocated. */
        il_error_keep(
            &error,
            IL_FAIL(IL_ERR_TIMEOUT,
                    "the halo is destroyed, but %s may still use its buffers, which stay allocated",
                    holder));
    else
        il_device_release(device);
    return il_error_raise(&error);
}
