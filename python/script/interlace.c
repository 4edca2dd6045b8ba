/* pip installs this program as `interlace`. It starts the command that lies inside the package,
 * beside its libraries. An entry point would do the same, but would first start Python. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CANNOT_START = 127 };

/* This leads from the folder of scripts to the command. Packages lie in a folder named after the
 * version of Python, or directly in the folder that `pip install --target` names. Several Pythons
 * may share the scripts, so the package must have this program's version. */
#define COMMAND_PATTERN                                                                            \
    "../{lib*/python3*/*-packages/,}interlace-" IL_PACKAGE_VERSION                                 \
    ".dist-info/../interlace/bin/interlace"

int main(int argc, char **argv) {
    (void)argc;
    char scripts[PATH_MAX];
    if (!realpath("/proc/self/exe", scripts)) {
        perror("interlace: /proc/self/exe");
        return CANNOT_START;
    }
    *strrchr(scripts, '/') = '\0';
    /* The folder is named by a descriptor, because its path may have glob's special characters. */
    char pattern[sizeof COMMAND_PATTERN + 32];
    snprintf(pattern, sizeof pattern, "/proc/self/fd/%d/" COMMAND_PATTERN,
             open(scripts, O_PATH | O_CLOEXEC));
    glob_t found;
    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0) {
        fprintf(stderr,
                "interlace: the Python package was not found near %s; link to this program "
                "instead of copying it, or run `python -m interlace`\n",
                scripts);
        return CANNOT_START;
    }
    execv(found.gl_pathv[0], argv);
    perror("interlace: the package's command cannot be started");
    globfree(&found);
    return CANNOT_START;
}
