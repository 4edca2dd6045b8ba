"""Measures how well the advisor predicts the ordinary Python programs in advised/.

Each program is recorded and advised. Its twin is made by pasting the code of the first finding, as
it is printed, and is timed without the recorder. A program prints a JSON object with its `seconds`,
which are those of one step if it has a loop, and a `result` that the twin must reproduce.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

PROGRAMS = Path(__file__).with_name("advised")
TIMEOUT_SECONDS = 300
TURNS = 3


class Case(NamedTuple):
    finding: str
    line: str  # The finding must name the line that holds this text.
    # These replace lines. {0} and {1} are the lines of the printed code, and {old} is the old one.
    edits: dict[str, list[str]]
    tolerance: float  # The results of the two programs may differ by this fraction.
    part: str | None = None  # A program that has no loop marks what it times with this NVTX range.


CASES = {
    "train": Case(
        "pageable",
        'x = x.to("cuda")',
        {"loader = DataLoader(": ["{0}"], 'x = x.to("cuda")': ["{1}"]},
        tolerance=0.05,
    ),
    "generate": Case(
        "launch_bound", "model.generate(", {"model.eval()": ["{old}", "{0}"]}, tolerance=0
    ),
    "checkpoint": Case(
        "pageable",
        "model.load_state_dict(",
        {"import torch": ["{0}", "{old}"], "model.load_state_dict(": ["{1}"]},
        tolerance=0,
        part="load",
    ),
    "cupy_loop": Case(
        "repeated_upload",
        "cupy.asarray(table)",
        {"total = 0.0": ["{0}", "{old}"]},
        tolerance=1e-6,
    ),
}


def index_of(text: str, lines: list[str]) -> int:
    (index,) = (i for i, line in enumerate(lines) if text in line)
    return index


def twin_of(name: str, code: str) -> str:
    """Returns the program with the printed code pasted into it."""
    lines = (PROGRAMS / f"{name}.py").read_text().splitlines()
    edits = {index_of(text, lines): new for text, new in CASES[name].edits.items()}
    for index, new in edits.items():
        old = lines[index].lstrip()
        indent = lines[index].removesuffix(old)
        lines[index] = "\n".join(indent + line.format(*code.splitlines(), old=old) for line in new)
    return "\n".join(lines) + "\n"


def output_of(folder: str, *command: object) -> str:
    return subprocess.check_output(
        list(map(str, command)), cwd=folder, text=True, timeout=TIMEOUT_SECONDS
    )


def judged_times(case: Case, report: dict[str, Any]) -> dict[str, float]:
    """Returns the advisor's times for what the program measures: as recorded, and once fixed."""
    summary, finding = report["summary"], report["findings"][0]
    if case.part:
        recorded, saved = summary["recorded_us"], summary["overhead_us"] + finding["gain_us"]
    else:
        recorded, saved = summary["step_us"], summary["step_overhead_us"] + finding["step_gain_us"]
    return {"recorded": recorded / 1e6, "predicted": (recorded - saved) / 1e6}


def measure_once(interlace: str, name: str) -> tuple[dict[str, float], bool]:
    """Returns the times, and whether the advice and the twin's result were right."""
    case = CASES[name]
    program = PROGRAMS / f"{name}.py"
    line = 1 + index_of(case.line, program.read_text().splitlines())
    with tempfile.TemporaryDirectory() as folder:
        record = [interlace, "record", "-o", "trace.json", "--", sys.executable, program]
        first = json.loads(output_of(folder, *record).splitlines()[-1])
        advise = [interlace, "advise", "trace.json", *(["--range", case.part] if case.part else [])]
        report = json.loads(output_of(folder, *advise, "--json"))
        if [finding["id"] for finding in report["findings"][:1]] != [case.finding]:
            print(output_of(folder, *advise), f"{case.finding} is not first", file=sys.stderr)
            return {}, False
        finding = report["findings"][0]
        twin = Path(folder, "twin.py")
        twin.write_text(twin_of(name, finding["code"][finding["framework"]]))
        fixed = json.loads(output_of(folder, sys.executable, twin).splitlines()[-1])

    times = judged_times(case, report)
    site = finding["places"][0].get("site", "")
    checks = {
        f"the finding names {site!r}, not line {line}": site == f"{program.name}:{line}",
        f"the twin's result is {fixed['result']}, not {first['result']}": math.isclose(
            fixed["result"], first["result"], rel_tol=case.tolerance
        ),
        # A layer or an epoch would be off by a whole factor.
        f"the advisor's step takes {times['recorded']} s, not {first['seconds']} s": math.isclose(
            times["recorded"], first["seconds"], rel_tol=0.3
        ),
    }
    for complaint, holds in checks.items():
        if not holds:
            print(f"{name}: {complaint}", file=sys.stderr)
    return {"interlace": fixed["seconds"], **times}, all(checks.values())


def measure(interlace: str, name: str) -> tuple[dict[str, float], bool]:
    """Returns the medians of several turns, since a host's speed varies from process to process."""
    turns = [measure_once(interlace, name) for _ in range(TURNS)]
    if not all(is_right for _, is_right in turns):
        return {}, False
    return {key: statistics.median(times[key] for times, _ in turns) for key in turns[0][0]}, True
