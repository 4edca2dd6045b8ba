/* Stores that go past the caches, which saves reading the lines that they replace. The generic
 * kernels have none. Other threads may not see such a store until after `publish`. */
#ifndef IL_SCAN_HOST_STREAM_H
#define IL_SCAN_HOST_STREAM_H

#include "core/numbers.h"
#include "scan/host/vector.h"

#if VECTOR_BYTES > 16
#include <immintrin.h>

INLINE void stream_vector(char *to, vector words) {
#if VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, (__m512i)words);
#else
    _mm256_stream_si256((void *)to, (__m256i)words);
#endif
}

/* Streaming needs aligned addresses, so this begins with the end of the vector before, and leaves
 * the end of the last. */
INLINE void stream_vectors(char *to, vector previous, const vector *vectors, size_t count) {
    const unsigned behind = (uintptr_t)to % VECTOR_BYTES;
    const vector sources = word_numbers() + (WORDS - behind / WORD_BYTES);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        stream_vector(to - behind + i * VECTOR_BYTES, shuffle(previous, vectors[i], sources));

        previous = vectors[i];
    }
}

static void publish(void) {
    _mm_sfence();
}

#else

#define stream_vector store
#define stream_vectors(to, previous, vectors, count) store_vectors(to, vectors, count)

static void publish(void) {}

#endif

static void stream(char *to, const char *from, size_t bytes) {
    enum { LINE = IL_CACHE_LINE_BYTES };
    const size_t head = il_min(-(uintptr_t)to % LINE, bytes);
    const size_t end = head + il_round_down(bytes - head, LINE);
    memcpy(to, from, head);
    for (size_t at = head; at < end; at += VECTOR_BYTES)
        stream_vector(to + at, load(from + at));
    memcpy(to + end, from + end, bytes - end);
}

#endif
