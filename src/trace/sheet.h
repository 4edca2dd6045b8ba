/* The launches whose counters a second run is to read. It is a file that the command writes, and
 * that the recorder in every process maps and fills in, so that nothing is lost to a crash. */
#ifndef IL_TRACE_SHEET_H
#define IL_TRACE_SHEET_H

#include "trace/counters.h"

#define IL_SHEET_VARIABLE "INTERLACE_RECORD_SHEET"

enum { IL_SHEET_LINES = 72 };

typedef enum il_line_state {
    IL_LINE_WANTED,
    IL_LINE_BEGUN,
    IL_LINE_READ,
    IL_LINE_FAILED
} il_line_state;

typedef struct il_launch_key {
    uint64_t name; /* as il_log_key_of */
    uint32_t grid[3];
    uint32_t block[3];
} il_launch_key;

typedef struct il_sheet_line {
    il_launch_key key;
    uint32_t earlier; /* such launches of its process, not counting those of graphs */
    uint32_t state;
    il_readout readout;
} il_sheet_line;

typedef enum il_refusal { IL_REFUSAL_NONE, IL_REFUSAL_DENIED, IL_REFUSAL_OTHER } il_refusal;

typedef struct il_sheet {
    uint32_t reader;  /* the process that has the GPU's counters, or 0 */
    uint32_t refusal; /* after which no more is tried */
    char reason[256]; /* for that or for a line that failed */
    uint64_t count;
    il_sheet_line lines[IL_SHEET_LINES];
} il_sheet;

#endif
