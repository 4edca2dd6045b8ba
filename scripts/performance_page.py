#!/usr/bin/env python3
"""Writes the tables of the docs from bench/results/; --check only compares."""

import json
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MARK = "<!-- The rest is written by scripts/performance_page.py. -->\n"

# Figures that are not another way of doing the job.
NOT_BASELINES = {"interlace", "first_run", "predicted", "kernel", "two_way_copy"}
OF_A_TRACE = {"recorded", "replayed"}

# The tutorial's steps, and the levels of their fixes.
STEP = "after_"
LEVELS = {
    "uncoalesced": "memory access",
    "no_reuse": "memory access",
    "small_grid": "kernel acceleration",
    "pageable": "data partitioning",
    "serial_copies": "data partitioning",
}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.4g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def figure(name: str, time: float, ours: float) -> str:
    """Tails, parts of the job and its trace stand without a ratio."""
    ratio = (
        ""
        if name.endswith(("_p99", "_alone")) or name in OF_A_TRACE
        else f" (**{time / ours:.2f}**)"
    )
    return f"`{name}` {duration(time)}{ratio}"


def is_guided(row: dict[str, Any]) -> bool:
    case: str = row["case"]
    return case.startswith("advise/guided/")


def table_row(row: dict[str, Any]) -> str:
    seconds: dict[str, float] = row["seconds"]
    baselines = [
        figure(name, time, seconds["interlace"])
        for name, time in seconds.items()
        if name not in NOT_BASELINES and not (is_guided(row) and name.startswith(STEP))
    ]
    times = [duration(seconds.get(name)) for name in ("interlace", "predicted", "first_run")]
    return "| " + " | ".join([f"`{row['case']}`", *times, ", ".join(baselines)]) + " |"


def rows_of(path: Path) -> list[dict[str, Any]]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for row in rows:
        if not row["verified"]:
            raise SystemExit(f"{row['case']} on {row['device']} is not verified")
    return rows


def table(path: Path) -> str:
    rows = rows_of(path)
    lines = [
        f"\n### {path.stem}\n",
        f"{rows[0]['device']}, {rows[0]['threads']} CPU threads; `{path.relative_to(ROOT)}`.\n",
        "| Case | Interlace | Predicted | First run | Baselines (ratio) |",
        "|---|---|---|---|---|",
        *map(table_row, rows),
    ]
    return "\n".join(lines) + "\n"


def steps_table(row: dict[str, Any], machine: str) -> str:
    seconds: dict[str, float] = row["seconds"]
    fixes = [name.removeprefix(STEP) for name in seconds if name.removeprefix(STEP) in LEVELS]
    lines = [
        f"\n### `guided {Path(row['case']).name}` on `{machine}`\n",
        "| First finding | Level | Predicted | Measured |",
        "|---|---|---|---|",
        f"| | | | {duration(seconds['naive'])} |",
        *(
            f"| `{fix}` | {LEVELS[fix]} | {duration(seconds[f'{STEP}{fix}_predicted'])} "
            f"| {duration(seconds[STEP + fix])} |"
            for fix in fixes
        ),
    ]
    return "\n".join(lines) + "\n"


def steps_tables(path: Path) -> str:
    guided = [row for row in rows_of(path) if is_guided(row)]
    return "".join(steps_table(row, path.stem) for row in guided)


def update(name: str, text: str) -> None:
    """Writes the file, or with --check fails if it holds anything else."""
    if sys.argv[1:] != ["--check"]:
        (ROOT / name).write_text(text)
    elif (ROOT / name).read_text() != text:
        raise SystemExit(f"{name} is out of date; run {sys.argv[0]}")


def write(name: str, tables: str) -> None:
    old = (ROOT / "docs" / name).read_text()
    update(f"docs/{name}", old[: old.index(MARK)] + MARK + tables)


def main() -> None:
    results = sorted((ROOT / "bench" / "results").glob("*.jsonl"), key=lambda path: path.stem)
    write("performance.md", "".join(map(table, results)))
    write("tutorial.md", "".join(map(steps_tables, results)))


if __name__ == "__main__":
    main()
