/* Unwinds a copy of another process's stack with libdw, from the unwind tables in its files. */
#include <elfutils/libdwfl.h>

#include "core/text.h"
#include "trace/host_samples.h"

/* The list of modules is read again after an unknown address, but no more often than this. */
static const uint64_t REFRESH_NANOSECONDS = 100000000;

/* A stack that ends before this depth may have lacked its frame pointer, which is then looked for
 * within this many bytes. DWARF calls it register 6. */
enum { SHALLOW_FRAMES = 8, FRAME_SEARCH_BYTES = 2048, FRAME_POINTER = 6 };

struct il_unwinder {
    Dwfl *session;
    int32_t pid;
    uint64_t refreshed_at;
    bool is_stale;

    /* This empty file tells libdw the architecture. It would otherwise keep a pointer into the
     * first module, which is freed once the process ends or executes another program. */
    Elf64_Ehdr header;
    Elf *architecture;

    /* These describe the stack that is being unwound. */
    const il_snapshot *snapshot;
    Dwarf_Word frame_pointer; /* This is a guess for a snapshot that lacks it, or 0. */
    il_host_samples *samples;
    il_log_frame frames[IL_SNAPSHOT_FRAMES];
    size_t depth;
};

/* The snapshot is presented as the only thread of the process. */
static pid_t next_thread(Dwfl *session, void *unwinder, void **thread) {
    (void)session;
    const bool is_first = *thread == NULL;
    *thread = unwinder;
    return is_first ? ((il_unwinder *)unwinder)->pid : 0;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *unwinder) {
    (void)session;
    const il_snapshot *snapshot = ((il_unwinder *)unwinder)->snapshot;
    const uint64_t at = address - snapshot->registers[IL_SNAPSHOT_SP];
    if (at > snapshot->stack_bytes || snapshot->stack_bytes - at < sizeof *word)
        return false;
    memcpy(word, snapshot->stack + at, sizeof *word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *unwinder) {
    const il_snapshot *snapshot = ((il_unwinder *)unwinder)->snapshot;
    const Dwarf_Word *registers = snapshot->registers;
    if (snapshot->has_all_registers)
        return dwfl_thread_state_registers(thread, 0, IL_SNAPSHOT_REGISTERS, registers);
    const Dwarf_Word *guess = &((il_unwinder *)unwinder)->frame_pointer;
    return (*guess == 0 || dwfl_thread_state_registers(thread, FRAME_POINTER, 1, guess)) &&
           dwfl_thread_state_registers(thread, IL_SNAPSHOT_SP, 1, &registers[IL_SNAPSHOT_SP]) &&
           dwfl_thread_state_registers(thread, IL_SNAPSHOT_PC, 1, &registers[IL_SNAPSHOT_PC]);
}

static void read_modules(il_unwinder *unwinder) {
    dwfl_report_begin(unwinder->session);
    dwfl_linux_proc_report(unwinder->session, unwinder->pid);
    dwfl_report_end(unwinder->session, NULL, NULL);
    unwinder->refreshed_at = il_log_now();
    unwinder->is_stale = false;
}

static int stop_at_log(Dwfl_Module *module, void **user, const char *path, Dwarf_Addr start,
                       void *log_name) {
    (void)module, (void)user, (void)start;
    return strcmp(il_base_name(path), log_name) == 0 ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static Elf *open_architecture(Elf64_Ehdr *header) {
    *header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof *header};
    return elf_memory((char *)header, sizeof *header);
}

il_unwinder *il_unwinder_open(int32_t pid, const char *log_name) {
    static const Dwfl_Callbacks files = {.find_elf = dwfl_linux_proc_find_elf,
                                         .find_debuginfo = dwfl_build_id_find_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    il_unwinder *unwinder = IL_NEW(il_unwinder, 1);
    unwinder->pid = pid;
    unwinder->session = dwfl_begin(&files);
    unwinder->architecture = open_architecture(&unwinder->header);
    if (unwinder->session && unwinder->architecture) {
        read_modules(unwinder);
        if (dwfl_getmodules(unwinder->session, stop_at_log, (void *)log_name, 0) > 0 &&
            dwfl_attach_state(unwinder->session, unwinder->architecture, pid, &threads, unwinder))
            return unwinder;
    }
    il_unwinder_close(unwinder);
    return NULL;
}

void il_unwinder_close(il_unwinder *unwinder) {
    dwfl_end(unwinder->session);
    elf_end(unwinder->architecture);
    free(unwinder);
}

static int keep_frame(Dwfl_Frame *frame, void *argument) {
    il_unwinder *unwinder = argument;
    Dwarf_Addr address;
    bool is_interrupted;
    if (!dwfl_frame_pc(frame, &address, &is_interrupted))
        return DWARF_CB_ABORT;
    /* Frames hold return addresses, which are one past the instruction that matters. */
    address += is_interrupted;
    Dwfl_Module *module = dwfl_addrmodule(unwinder->session, address - 1);
    Dwarf_Addr bias;
    unwinder->is_stale |= !module;
    if (!module || !dwfl_module_getelf(module, &bias))
        return DWARF_CB_ABORT;
    const char *path = dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    unwinder->frames[unwinder->depth++] =
        (il_log_frame){il_intern(&unwinder->samples->modules, path, strlen(path)), address - bias};
    return unwinder->depth < IL_SNAPSHOT_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Returns whether it reached the outermost frame. It fails where the copy or the known registers
 * end, and the frames up to there are kept. */
static bool unwind_with(il_unwinder *unwinder, Dwarf_Word frame_pointer) {
    unwinder->frame_pointer = frame_pointer;
    unwinder->depth = 0;
    return dwfl_getthread_frames(unwinder->session, unwinder->pid, keep_frame, unwinder) == 0;
}

/* The kernel gives no frame pointer for a blocked thread, but the C libraries of Ubuntu and Fedora
 * cannot be unwound without one. It points just below a return address. So each such place near the
 * top of the stack is tried, and the one that unwinds furthest is kept. */
static void guess_frame_pointer(il_unwinder *unwinder) {
    const Dwarf_Addr top = il_round_up(unwinder->snapshot->registers[IL_SNAPSHOT_SP], 16);
    Dwarf_Word best = 0;
    size_t most = unwinder->depth;
    Dwarf_Word address;
    for (Dwarf_Addr at = top;
         at < top + FRAME_SEARCH_BYTES && read_word(NULL, at + sizeof address, &address, unwinder);
         at += 16) {
        if (!dwfl_addrmodule(unwinder->session, address))
            continue;
        const bool is_whole = unwind_with(unwinder, at);
        if (unwinder->depth > most) {
            best = at;
            most = unwinder->depth;
        }
        if (is_whole && best == at)
            return;
    }
    unwind_with(unwinder, best);
}

il_id il_unwind(il_unwinder *unwinder, const il_snapshot *snapshot, il_host_samples *samples) {
    if (unwinder->is_stale && il_log_now() - unwinder->refreshed_at > REFRESH_NANOSECONDS)
        read_modules(unwinder);
    unwinder->snapshot = snapshot;
    unwinder->samples = samples;
    unwind_with(unwinder, 0);
    if (!snapshot->has_all_registers && unwinder->depth < SHALLOW_FRAMES)
        guess_frame_pointer(unwinder);
    return unwinder->depth == 0 ? IL_NONE
                                : il_intern(&samples->stacks, unwinder->frames,
                                            unwinder->depth * sizeof *unwinder->frames);
}
