/* Stores that go past the caches, which saves reading the lines that they replace. */
#ifndef IL_SCAN_HOST_STREAM_H
#define IL_SCAN_HOST_STREAM_H

#include "core/numbers.h"
#include "scan/host/vector.h"

#if defined(__x86_64__)
#include <immintrin.h>

INLINE void stream_vector(char *to, vector words) {
#if VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, (__m512i)words);
#elif VECTOR_BYTES == 32
    _mm256_stream_si256((void *)to, (__m256i)words);
#else
    _mm_stream_si128((void *)to, (__m128i)words);
#endif
}

/* An ordinary store to part of a line would hold up all later ones while the line is fetched. */
INLINE void stream_fragment(char *to, const char *from, size_t bytes) {
    if (((uintptr_t)to | bytes) % WORD_BYTES != 0) {
        memcpy(to, from, bytes);
        return;
    }
    for (size_t at = 0; at < bytes; at += WORD_BYTES) {
        int word;
        memcpy(&word, from + at, sizeof word);
        _mm_stream_si32((void *)(to + at), word);
    }
}

static void publish(void) {
    _mm_sfence();
}

#else

#define stream_vector store
#define stream_fragment memcpy

static void publish(void) {}

#endif

static void stream(char *to, const char *from, size_t bytes, const char *upcoming) {
    enum { LINE = IL_CACHE_LINE_BYTES };
    size_t at = il_min(-(uintptr_t)to % LINE, bytes);
    stream_fragment(to, from, at);
    for (; at + LINE <= bytes; at += LINE) {
        __builtin_prefetch(upcoming + at, 0, 2);
        for (size_t part = at; part < at + LINE; part += VECTOR_BYTES)
            stream_vector(to + part, load(from + part));
    }
    stream_fragment(to + at, from + at, bytes - at);
}

#endif
