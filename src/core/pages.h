/* Huge pages, where the system grants them. They are quicker to touch, to pin and to copy. But each
 * thread that finds one absent clears a page of its own, and all but one are thrown away. So an
 * output that threads share is populated first, by one thread a page. */
#ifndef IL_CORE_PAGES_H
#define IL_CORE_PAGES_H

#include <stdint.h>

#include "core/pool.h"

#define IL_HUGE_PAGE_BYTES ((size_t)2 << 20)

/* The memory shares no page with anything else, so it can be pinned. */
il_status il_pages_alloc(size_t bytes, void **memory);
void il_pages_free(void *memory);

static inline size_t il_bytes_to_huge_page(const void *memory) {
    return -(uintptr_t)memory % IL_HUGE_PAGE_BYTES;
}

/* A hint that the page which starts here is about to be written. Its contents are not accessed. */
void il_populate_page(void *page);

/* The same for each huge page that starts in the range, unless the range seems to be in use. */
void il_populate_if_new(il_pool *pool, size_t threads, void *memory, size_t bytes);

#endif
