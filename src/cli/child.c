/* Runs the user's command and forwards signals to it. A signal sent to the whole process group,
 * as from a terminal, reaches the command directly, while one sent to this process alone must be
 * forwarded. A signal does not say which kind it is. So an idle probe process in the same group
 * blocks all signals, and its pending set shows whether the group got the signal. */
#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/file.h"
#include "core/numbers.h"

/* This delay gives a signal's sender time to reach the rest of the group. */
static const double DELIVERY_SECONDS = 0.01;

/* Replaces the new child with the command, and returns only on failure. Like a shell, execvpe
 * gives a script with no #! line to /bin/sh. */
static void execute(char *const *command, char *const *environment, const il_child_options *options,
                    pid_t parent) {
    /* SIGKILL cannot be forwarded, so Linux is asked to kill the command when its parent dies. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    if (options->has_own_group && setpgid(0, 0) != 0)
        return;
    for (int to = STDIN_FILENO; to <= STDERR_FILENO; to++) {
        if (dup2(options->descriptors[to], to) < 0)
            return;
    }
    sigprocmask(SIG_SETMASK, &options->mask, NULL);
    execvpe(command[0], command, environment);
}

/* The child reports a failure through a pipe, which a successful exec closes. posix_spawn cannot
 * tie a child to its parent, and fork would add 0.3 ms to each start. */
static int spawn(char *const *command, char *const *environment, const il_child_options *options,
                 pid_t *pid) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    const pid_t parent = getpid();
    // NOLINTBEGIN(*vfork, *Vfork, bugprone-unsafe-functions): the child only prepares its exec
    const pid_t child = vfork();
    if (child == 0) {
        execute(command, environment, options, parent);
        const int failure = errno;
        _exit(write(ends[1], &failure, sizeof failure) < 0);
    }
    // NOLINTEND(*vfork, *Vfork, bugprone-unsafe-functions)
    int error = child < 0 ? errno : 0;
    *pid = child;
    close(ends[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(ends[0], &error, sizeof error)) > 0)
        waitpid(child, NULL, 0);
    close(ends[0]);
    return error;
}

int il_spawn_command(char *const *command, const il_child_options *options, pid_t *pid) {
    return spawn(command, environ, options, pid);
}

/* The probe runs `cat`, so that a signal sent to this program by name does not reach it. Its
 * environment is empty, so that nothing is preloaded into it. */
typedef struct signal_probe {
    pid_t pid; /* It is 0 if the probe could not be started. */
    int input; /* The probe exits when this pipe is closed. */
} signal_probe;

static signal_probe start_probe(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return (signal_probe){0, -1};
    signal_probe probe = {0, ends[1]};
    /* cat writes nothing, but would exit if it inherited a closed output. */
    il_child_options options = {.descriptors = {ends[0], ends[0], ends[0]}};
    sigfillset(&options.mask);
    if (spawn((char *[]){"cat", NULL}, (char *[]){NULL}, &options, &probe.pid) != 0)
        probe.pid = 0;
    close(ends[0]);
    return probe;
}

static void stop_probe(const signal_probe *probe) {
    if (probe->input >= 0)
        close(probe->input);
    if (probe->pid > 0)
        waitpid(probe->pid, NULL, 0);
}

/* Returns the probe's pending signals, with bit n - 1 set for signal n. */
static uint64_t pending_signals(const signal_probe *probe) {
    char status[4096];
    il_sleep_until(il_now() + DELIVERY_SECONDS);
    const char *line =
        probe->pid > 0 && il_read_text(status, sizeof status, "/proc/%d/status", probe->pid)
            ? strstr(status, "ShdPnd:")
            : NULL;
    return line ? strtoull(line + strlen("ShdPnd:"), NULL, 16) : 0;
}

sigset_t il_termination_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < IL_COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

/* Records a termination signal in `*interruption`, unless the command itself sent it, as a script
 * may do to end its helpers. */
static void note_signal(const siginfo_t *info, pid_t child, int *interruption) {
    const sigset_t interruptions = il_termination_signals();
    if (sigismember(&interruptions, info->si_signo) == 1 && info->si_pid != child)
        *interruption = info->si_signo;
}

static void wait_for(pid_t child, const sigset_t *signals, signal_probe *probe, int *status,
                     int *interruption) {
    uint64_t group_signals = 0;
    while (waitpid(child, status, WNOHANG) == 0) {
        siginfo_t info;
        const int number = sigwaitinfo(signals, &info);
        if (number <= 0 || number == SIGCHLD)
            continue;
        note_signal(&info, child, interruption);
        const uint64_t seen = pending_signals(probe);
        if (seen != 0) {
            const signal_probe next = start_probe();
            stop_probe(probe);
            *probe = next;
        }
        const uint64_t bit = UINT64_C(1) << (number - 1);
        const bool has_arrived =
            ((group_signals | seen) & bit) || (probe->pid == 0 && info.si_code > 0);
        group_signals = (group_signals | seen) & ~bit;
        if (!has_arrived && info.si_pid != child)
            kill(child, number);
    }
}

int il_run_child(char *const *command, int output, int errors, int *wait_status,
                 int *interruption) {
    sigset_t signals;
    il_child_options options = {.descriptors = {STDIN_FILENO, output, errors}};
    sigfillset(&signals);
    /* A shell stops and continues the whole group, and has to see this process stop. */
    static const int job_control_signals[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    for (size_t i = 0; i < IL_COUNT_OF(job_control_signals); i++)
        sigdelset(&signals, job_control_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &options.mask);
    signal_probe probe = start_probe();
    pid_t child = 0;
    const int error = il_spawn_command(command, &options, &child);
    if (error == 0)
        wait_for(child, &signals, &probe, wait_status, interruption);
    stop_probe(&probe);
    /* Pending signals were meant for the command. They are consumed here, because unblocking them
     * would end this process before it saves its results. */
    for (siginfo_t info; sigtimedwait(&signals, &info, &(struct timespec){0}) > 0;)
        note_signal(&info, child, interruption);
    sigprocmask(SIG_SETMASK, &options.mask, NULL);
    return error;
}

int il_shell_status(int error, int wait_status) {
    enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127, SIGNALLED = 128 };
    if (error != 0)
        return error == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
    return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void il_die_like_command(int wait_status) {
    if (!WIFSIGNALED(wait_status))
        return;
    fflush(NULL);
    /* A core dump of this process would replace the command's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
}
