#!/usr/bin/env python3
"""Writes the README's figures and their chart from bench/results/; --check only compares."""

import statistics
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from html import escape
from typing import Any

from performance_page import ROOT, rows_of, update

BEGIN = "<!-- scripts/readme_figures.py writes from here. -->\n"
END = "<!-- It writes up to here. -->\n"
CHART = "docs/speed.svg"

# A figure comes from the first of these files that has its cases.
MACHINES = "h200", "h100"

# The chart's layout, in pixels.
WIDTH, MARGIN, TITLE_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 800, 16, 44, 30, 18
BARS_LEFT, LONGEST_BAR = 340, 310


@dataclass(frozen=True)
class Headline:
    cases: str
    """This is a case, or a pattern of cases whose times are averaged."""
    label: str
    job: str
    baseline: str
    baseline_name: str
    run: str = "warm"


HEADLINES = (
    Headline(
        "run/torch/upload",
        "PyTorch's upload, under interlace run",
        "`.cuda()` of 1 GiB in unmodified PyTorch, under `interlace run`",
        "plain",
        "without it",
    ),
    Headline(
        "run/torch/inference",
        "ResNet-18 inference, under interlace run",
        "ResNet-18 over eight unpinned batches, under `interlace run`",
        "plain",
        "without it",
    ),
    Headline(
        "load/large",
        "Loading a checkpoint",
        "`interlace.load` of 2.47 GB from the page cache",
        "safetensors",
        "with safetensors",
    ),
    Headline(
        "python/pipeline_resnet/first",
        "ResNet-50 in a Python pipeline",
        "`interlace.pipeline` of ResNet-50 over 4096 images in a memory map",
        "naive",
        "with a loop over batches",
        run="first",
    ),
    Headline(
        "pipeline/first_run",
        "A light kernel in a C pipeline",
        "1 GiB of pageable memory through a light kernel and back, in C",
        "serial",
        "with `cudaMemcpy` and a launch",
        run="first",
    ),
    Headline(
        "scan/large/f32",
        "Prefix sums",
        "Prefix sums of 1 GiB of f32 on the GPU",
        "cub",
        "with CUB",
    ),
    Headline(
        "python/recurrence/btd_f32",
        "A linear recurrence in PyTorch",
        "`linear_recurrence` over 8 x 4096 x 2048 f32, along the middle axis",
        "best_peer",
        "with the fastest of Triton, `torch.compile` and `jax.jit`",
    ),
    Headline(
        "batch/plain/*",
        "Two unmodified kernels in a batch",
        "A compute-bound beside a memory-bound kernel, both unmodified",
        "streams",
        "with two streams",
    ),
    Headline(
        "halo/jacobi",
        "A Jacobi step with its halo exchange",
        "A Jacobi step on 1024^3 cells, on one rank whose halo goes through MPI",
        "fused_blocking",
        "with an exchange before the kernel",
    ),
)


@dataclass(frozen=True)
class Figure:
    headline: Headline
    card: str
    case_count: int
    baseline_seconds: float
    seconds: float

    @property
    def speedup(self) -> float:
        return self.baseline_seconds / self.seconds


def rows_for(cases: str, variant: str) -> list[dict[str, Any]]:
    """Returns one machine's latest row of each matching case that has timed the variant."""
    for machine in MACHINES:
        rows = rows_of(ROOT / "bench" / "results" / f"{machine}.jsonl")
        latest = {row["case"]: row for row in rows if fnmatchcase(row["case"], cases)}
        if found := [row for row in latest.values() if variant in row["seconds"]]:
            return found
    print(f"the README leaves out {cases}, which has no result with {variant}", file=sys.stderr)
    return []


def card_of(rows: list[dict[str, Any]]) -> str:
    """Shortens a name such as "NVIDIA H100 80GB HBM3" to "H100"."""
    return " and ".join(sorted({row["device"].removeprefix("NVIDIA ").split()[0] for row in rows}))


def figure_of(headline: Headline) -> Figure | None:
    rows = rows_for(headline.cases, headline.baseline)
    if not rows:
        return None
    theirs, ours = (
        statistics.mean(row["seconds"][variant] for row in rows)
        for variant in (headline.baseline, "interlace")
    )
    return Figure(headline, card_of(rows), len(rows), theirs, ours)


def rounded(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.01 else f"{seconds * 1e3:.2g} ms"


def table_row(figure: Figure) -> str:
    headline = figure.headline
    mean = f" (mean of {figure.case_count} cases)" if figure.case_count > 1 else ""
    cells = (
        headline.job + mean,
        f"{rounded(figure.baseline_seconds)} {headline.baseline_name}",
        rounded(figure.seconds),
        f"{headline.run}, {figure.card}",
    )
    return "| " + " | ".join(cells) + " |\n"


def section(figures: list[Figure]) -> str:
    return (
        f"\n![The speedup in each row of the table below]({CHART})\n\n"
        "| Job | The usual way | Interlace | Run and GPU |\n|---|---|---|---|\n"
        f"{''.join(map(table_row, figures))}\n"
    )


def bar(figure: Figure, top: int, pixels_per_unit: float) -> str:
    length = figure.speedup * pixels_per_unit
    text_y = top + BAR_HEIGHT - 4
    return (
        f'<text x="{BARS_LEFT - 10}" y="{text_y}" text-anchor="end">'
        f"{escape(figure.headline.label)}</text>\n"
        f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.1f}" height="{BAR_HEIGHT}" '
        'fill="#2f74c0"/>\n'
        f'<text x="{BARS_LEFT + max(length, pixels_per_unit) + 8:.1f}" y="{text_y}">'
        f'<tspan font-weight="bold">{figure.speedup:.1f}x</tspan> <tspan font-size="12" '
        f'fill="#59636e">{figure.headline.run}, {figure.card}</tspan></text>\n'
    )


def chart(figures: list[Figure]) -> str:
    """The chart has a background of its own, so that it can be read on a dark page too."""
    pixels_per_unit = LONGEST_BAR / max(1, *(figure.speedup for figure in figures))
    bottom = TITLE_HEIGHT + ROW_HEIGHT * len(figures)
    height = bottom + 2 * MARGIN
    one = f"{BARS_LEFT + pixels_per_unit:.1f}"
    bars = (bar(f, TITLE_HEIGHT + ROW_HEIGHT * i, pixels_per_unit) for i, f in enumerate(figures))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="#1f2328">\n'
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>\n'
        f'<text x="{BARS_LEFT}" y="{MARGIN + 12}" font-weight="bold">'
        "Speedup over the usual way</text>\n"
        f"{''.join(bars)}"
        f'<path d="M{one} {TITLE_HEIGHT - 6}V{bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>\n'
        f'<text x="{one}" y="{bottom + MARGIN}" text-anchor="middle" font-size="12">1x</text>\n'
        "</svg>\n"
    )


def main() -> None:
    figures = [figure for headline in HEADLINES if (figure := figure_of(headline))]
    before, rest = (ROOT / "README.md").read_text().split(BEGIN)
    update("README.md", before + BEGIN + section(figures) + rest[rest.index(END) :])
    update(CHART, chart(figures))


if __name__ == "__main__":
    main()
