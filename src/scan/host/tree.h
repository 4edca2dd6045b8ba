/* The scan of one block, a level of its tree at a time. Going up, neighbours are combined in pairs.
 * Going down, an odd item's prefix is its pair's, and an even item's is the prefix of the pair
 * before it, combined with the item. */
#ifndef IL_SCAN_HOST_TREE_H
#define IL_SCAN_HOST_TREE_H

#include "scan/host/kernels.h"
#include "scan/host/vector.h"

enum { PAIR_BYTES = 2 * VECTOR_BYTES };

/* The level with 2^level totals. Each has room after it for what a small one spills, and before it
 * for the prefix that precedes the block. */
INLINE char *level_at(char *tree, unsigned level, unsigned item_bytes) {
    const size_t bytes = (size_t)item_bytes << level;
    return tree + (bytes & -(size_t)VECTOR_BYTES) + (size_t)3 * VECTOR_BYTES * (level + 1);
}

/* The totals of the pairs in two vectors. */
INLINE vector pair_up(vector a, vector b, operation *op, unsigned item_bytes) {
    const unsigned items = VECTOR_BYTES / item_bytes;
    const vector item = item_numbers(item_bytes);
    if (VECTOR_BYTES != 32 || items < 4)
        return op(shuffle_items(a, b, 2 * item, item_bytes),
                  shuffle_items(a, b, 2 * item + 1, item_bytes));
    /* AVX2 mixes two vectors only within their halves, so quarters change places afterwards. */
    const unsigned quarter = items / 4;
    const vector swapped = item + ((item / quarter & 1) - item / quarter / 2) * quarter;
    const vector totals = op(shuffle_items(a, b, 2 * swapped, item_bytes),
                             shuffle_items(a, b, 2 * swapped + 1, item_bytes));
    return shuffle_items(totals, totals, swapped, item_bytes);
}

INLINE il_value build(char *tree, const char *items, unsigned levels, operation *op,
                      unsigned item_bytes) {
    for (unsigned level = levels; level-- > 0;) {
        char *totals = level_at(tree, level, item_bytes);
#pragma GCC unroll 2
        for (size_t at = 0; at < (size_t)item_bytes << level; at += VECTOR_BYTES)
            store(totals + at, pair_up(load(items + 2 * at), load(items + 2 * at + VECTOR_BYTES),
                                       op, item_bytes));
        items = totals;
    }
    return value_at(items, item_bytes);
}

/* The prefixes of a vector of items, the first of which is number `first` among the pairs given. */
INLINE vector spread(vector items, const char *pair_prefixes, unsigned first, operation *op,
                     unsigned item_bytes) {
    const vector number = item_numbers(item_bytes) + first;
    const vector window = load(pair_prefixes + (size_t)((first + 1) / 2) * item_bytes - item_bytes);
    const vector inherited =
        shuffle_items(window, window, (number + 1) / 2 - (first + 1) / 2, item_bytes);
    return shuffle(op(inherited, items), inherited, word_numbers() + number % 2 * WORDS);
}

INLINE void descend(char *out, char *tree, const char *items, unsigned levels, il_value before,
                    il_value through, operation *op, unsigned item_bytes) {
    char *prefixes = levels > 0 ? level_at(tree, 0, item_bytes) : out;
    memcpy(prefixes, &through, item_bytes);
    for (unsigned level = 1; level <= levels; level++) {
        memcpy(prefixes - item_bytes, &before, item_bytes);
        char *to = level < levels ? level_at(tree, level, item_bytes) : out;
        const char *from = level < levels ? to : items;
        for (size_t at = 0; at < (size_t)item_bytes << level; at += PAIR_BYTES) {
            const char *pairs = prefixes + at / 2;
            const vector low = spread(load(from + at), pairs, 0, op, item_bytes);
            const vector high = spread(load(from + at + VECTOR_BYTES), pairs,
                                       VECTOR_BYTES / item_bytes, op, item_bytes);
            store(to + at, low);
            store(to + at + VECTOR_BYTES, high);
        }
        prefixes = to;
    }
}

INLINE il_value combine(il_value left, il_value right, operation *op, unsigned item_bytes) {
    const vector result = op(vector_of(left, item_bytes), vector_of(right, item_bytes));
    return value_at(&result, item_bytes);
}

INLINE void finish(char *results, size_t count, il_value initial, operation *op,
                   unsigned item_bytes) {
    const vector initials = vector_of(initial, item_bytes);
    for (size_t at = 0; at < count * item_bytes; at += VECTOR_BYTES)
        store(results + at, op(initials, load(results + at)));
}

INLINE void reverse(char *to, const char *from, size_t count, unsigned item_bytes) {
    const size_t bytes = count * item_bytes;
    const vector mirrored = VECTOR_BYTES / item_bytes - 1 - item_numbers(item_bytes);
    size_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        const vector items = load(from + bytes - at - VECTOR_BYTES);
        store(to + at, shuffle_items(items, items, mirrored, item_bytes));
    }
    for (; at < bytes; at += item_bytes)
        memcpy(to + at, from + bytes - at - item_bytes, item_bytes);
}

#endif
