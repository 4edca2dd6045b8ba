#ifndef IL_MPI_LINK_H
#define IL_MPI_LINK_H

#include <interlace/mpi.h>

#include "halo/link.h"

/* NULL if the communicator can be used. */
const char *il_why_unusable(MPI_Comm communicator);

void il_explain_mpi_code(int code, char *text, size_t capacity);

/* NULL with a reason if the communicator is unusable, and without one if memory has run out. */
il_link *il_link_open(MPI_Comm communicator, const char **refusal);

#endif
