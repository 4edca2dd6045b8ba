/* A description holds one rank's options, fields and neighbours, as the program gave them. */
#ifndef IL_HALO_DESCRIPTION_H
#define IL_HALO_DESCRIPTION_H

#include "halo/neighbours.h"

typedef struct il_halo_description {
    il_halo_options options;
    bool mesh;
    size_t cells[IL_HALO_AXES]; /* The axes are those of il_halo_region. */
    size_t ghosts[IL_HALO_AXES];

    size_t field_count;
    il_field fields[IL_HALO_MAX_FIELDS]; /* Default pitches are filled in. */
    size_t field_bytes[IL_HALO_MAX_FIELDS];

    uint64_t *indices; /* This holds all index lists of a mesh, end to end. */
    size_t index_count;
    il_halo_regions sends;
    il_halo_regions receives;
} il_halo_description;

il_status il_halo_description_init(il_halo_description *description, const il_comm *comm, bool mesh,
                                   const il_halo_options *options);
il_status il_halo_description_add_field(il_halo_description *description, const il_field *field);
il_status il_halo_description_add_neighbour(il_halo_description *description, const il_comm *comm,
                                            const il_neighbour *neighbour);

/* Makes the checks that need the complete description. */
il_status il_halo_description_check(const il_halo_description *description);

void il_halo_description_free(il_halo_description *description);

/* Returns the type in which a reverse exchange combines the field. It sums the two parts of a
 * complex number separately. */
static inline il_type il_halo_combined_type(const il_field *field) {
    if (field->type == IL_C64)
        return IL_F32;
    return field->type == IL_C128 ? IL_F64 : field->type;
}

#endif
