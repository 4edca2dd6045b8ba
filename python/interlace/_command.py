"""The `interlace` command that comes with the package."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

_COMMAND = Path(__file__).with_name("bin") / "interlace"


def main() -> NoReturn:
    # Python ignores these, and a recorded program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(_COMMAND, ["interlace", *sys.argv[1:]])


def advise(
    trace: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    html: str | os.PathLike[str] | None = None,
    range: str | None = None,
    window: str | None = None,
) -> dict[str, Any]:
    """What `interlace advise --json` says of a trace, or of those of one run's processes.

    A trace is from `interlace record`, PyTorch's profiler or Nsight Systems. `html` also writes the
    report as a page. `range` or `window` keeps a part of the run, as the command's flags do.
    """
    paths = [Path(path).absolute() for path in (trace, *more)]
    for path in paths:
        path.stat()
    options = {"--html": html, "--range": range, "--window": window}
    for flag, value in options.items():
        if not isinstance(value, str | os.PathLike | None):
            raise TypeError(f"{flag[2:]} must be a string, as for interlace advise {flag}")
    flags = [f"{flag}={os.fspath(value)}" for flag, value in options.items() if value is not None]
    result = subprocess.run(
        [_COMMAND, "advise", "--json", *flags, *paths],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        message = result.stderr.split("\nusage:")[0].strip()
        if message.startswith("interlace advise:"):
            raise ValueError(message)
        raise RuntimeError(message or f"interlace advise ended with status {result.returncode}")
    report: dict[str, Any] = json.loads(result.stdout)
    return report
