"""The HTML report, in a browser."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from jobs import Job
from timelines import Program

SAMPLE = Path(__file__).parents[1] / "fixtures" / "recording-1.json"
BROWSER = shutil.which("chromium-headless-shell") or shutil.which("chromium")

HELPERS = """
const solid = (row) => {
  const pixels = context.getImageData(GUTTER, row.top + 3, canvas.width - GUTTER, 1).data;
  let count = 0;
  for (let i = 0; i < pixels.length; i += 4)
    count += pixels[i + 3] > 200 && Math.abs(pixels[i] - pixels[i + 2]) > 40;
  return count;
};
const uploads = (timeline) => timelines[timeline].rows.find((row) => row.label.endsWith(" up"));
const click = (index) => byId("findings").children[index].click();
"""


@pytest.fixture
def browse(run, tmp_path):
    """Makes the page, and returns what the function body returns in it."""
    if not BROWSER:
        pytest.skip("needs Chromium")

    def evaluate(trace, body, *others):
        page = tmp_path / "page.html"
        assert run("interlace", "advise", "--html", page, trace, *others).returncode == 0
        assert not re.search(r"https?:|src=|href=", page.read_text().split('id="data"')[0])
        with page.open("a") as file:
            file.write(
                f"<script>{HELPERS} const result = JSON.stringify((() => {{ {body} }})());"
                "document.body.textContent = `[[${result}]]`;</script>"
            )
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,800"]
        command = [BROWSER, *options, f"--user-data-dir={tmp_path}/b", "--dump-dom", page.as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        found = re.search(r"<body>\[\[(.*)\]\]", dom.stdout)
        assert found, dom.stderr
        return json.loads(html.unescape(found[1]))

    return evaluate


def test_choosing_a_finding_highlights_its_operations(browse):
    seen = browse(
        SAMPLE,
        """const seen = { all: solid(uploads(0)), predicted: solid(uploads(1)) };
        click(1);
        seen.repeated = solid(uploads(0));
        seen.dropped = solid(uploads(1));
        seen.detail = byId("detail").textContent;
        seen.order = timelines.map((timeline) => timeline.heading.split(/[ :]/)[0]);
        return seen;""",
    )
    assert seen["order"] == ["Recorded", "Predicted"]
    assert 0 < seen["predicted"] < seen["all"] / 4
    assert 0.35 < seen["repeated"] / seen["all"] < 0.65
    assert seen["dropped"] == 0
    assert "uploaded again" in seen["detail"]


def test_the_page_offers_interlace_run_only_where_it_helps(browse, tmp_path):
    body = """return { offer: byId("run").hidden ? "" : byId("run").textContent,
                       detail: byId("detail").textContent,
                       marked: [...byId("findings").children].map(
                         (button) => button.textContent.includes("automatic")) };"""
    seen = browse(SAMPLE, body)
    assert seen["offer"].endswith("of the run: interlace run -- COMMAND")
    assert "interlace run saves" in seen["detail"]
    assert seen["marked"][:2] == [True, False]
    p = Program()
    for _ in range(200):
        p.launch(1, cost=20)
    seen = browse(p.save(tmp_path / "t"), body)
    assert (seen["offer"], seen["marked"]) == ("", [False])
    assert "Automatic" not in seen["detail"]


def test_the_page_has_the_figures_of_the_text_report(browse, run, tmp_path):
    p = Program()
    for _ in range(10):
        p.copy("HtoD", 1024)
        for _ in range(100):
            p.launch(4, cost=20)
        p.work(1000)
    path = p.save(tmp_path / "t")
    text = " ".join(run("interlace", "advise", path).stdout.split())
    seen = browse(
        path,
        """return { loop: byId("loop").textContent, detail: byId("detail").textContent,
                    first: byId("findings").children[0].textContent, end: timelines[1].end };""",
    )
    assert re.search(r"loop: \d+ steps of", text)[0] in seen["loop"]
    assert re.search(r"\d+% of a step", text)[0] in seen["first"]
    assert "Each stepsaves " in seen["detail"]
    predicted = float(re.search(r"run would take ([\d.]+) ms", text)[1])
    assert seen["end"] / 1e6 == pytest.approx(predicted, abs=0.01)


def test_the_wheel_zooms_around_the_pointer_which_names_a_bar(browse):
    seen = browse(
        SAMPLE,
        """const row = uploads(0), box = canvas.getBoundingClientRect();
        const at = { clientX: box.left + xOf((row.starts[5] + row.ends[5]) / 2),
                     clientY: box.top + row.top + 8 };
        const before = view.span;
        canvas.dispatchEvent(new WheelEvent("wheel", { ...at, deltaY: -900 }));
        canvas.dispatchEvent(new PointerEvent("pointermove", at));
        const seen = { zoom: before / view.span, tip: byId("tip").textContent };
        byId("whole").click();
        return { ...seen, whole: view.span / 1e3 - summary.recorded_us };""",
    )
    assert seen["zoom"] > 10
    assert seen["tip"].startswith("Memcpy HtoD (Pageable -> Device)\nupload")
    assert seen["whole"] == pytest.approx(0, abs=1)


def test_names_stay_text(browse, tmp_path):
    name = "</script><!--<script>window.ran = 1</script><img onerror='window.ran = 1' src=x>"
    p = Program()
    for _ in range(20):
        p.launch(1, name=name, cost=20)
    p.span("user_annotation", name, 0, p.now)
    seen = browse(
        p.save(tmp_path / "<b>.json"),
        """return { ran: window.ran ?? 0, names: data.names, title: byId("title").textContent,
                    foreign: document.querySelectorAll("img, h1 b").length };""",
    )
    assert (seen["ran"], seen["foreign"], seen["title"]) == (0, 0, "Interlace: <b>.json")
    assert name in seen["names"]


def test_a_trace_without_gpu_work_has_a_page(browse, tmp_path):
    (tmp_path / "t").write_text("[]")
    assert "No CUDA activity" in browse(tmp_path / "t", 'return byId("verdict").textContent;')


def test_drawing_costs_no_more_for_more_bars(browse, tmp_path):
    p = Program()
    for _ in range(30_000):
        p.launch(1, cost=8)
    seen = browse(
        p.save(tmp_path / "t"),
        """let drawn = 0;
        context.fillRect = () => drawn++;
        draw();
        return { drawn, bars: rows.reduce((sum, row) => sum + row.starts.length, 0) };""",
    )
    assert seen["bars"] == 120_000
    assert 1000 < seen["drawn"] < 8000


def test_the_roofline_has_each_kernel_under_its_roof(browse):
    seen = browse(
        SAMPLE.parent / "kernels" / "sound_kernels-first.json.gz",
        """const plot = byId("roofline"), dots = [], arc = CanvasRenderingContext2D.prototype.arc;
        CanvasRenderingContext2D.prototype.arc = function (...at) {
          dots.unshift(at.slice(0, 2));
          arc.apply(this, at);
        };
        drawRoofline();
        const names = [...byId("rows").rows].slice(1).map((row) => row.cells[0].textContent);
        return { size: [plot.clientWidth, plot.clientHeight],
                 dots: Object.fromEntries(names.map((n, i) => [n.split(" ")[1], dots[i]])) };""",
    )
    dots, (width, height) = seen["dots"], seen["size"]
    assert len(dots) >= 11
    assert all(0 < x < width and 0 < y < height for x, y in dots.values())
    assert dots["triad"][0] < dots["blackscholes"][0] < dots["sgemm"][0] < dots["nbody"][0]
    assert dots["sgemm"][1] < dots["nbody"][1] < dots["blackscholes"][1] < dots["triad"][1]


def test_there_is_no_roofline_without_counters(browse):
    assert browse(SAMPLE, 'return byId("kernels").offsetHeight;') == 0


def test_a_kernel_without_counters_can_have_a_remark(browse, tmp_path):
    p = Program()
    p.launch(1000, name="ncclDevKernel_SendRecv")
    assert "may wait" in browse(p.save(tmp_path / "t"), 'return byId("remarks").textContent;')


def test_a_number_stays_with_its_unit_in_a_narrow_table(browse):
    lines = browse(
        SAMPLE.parent / "kernels" / "sound_kernels-first.json.gz",
        """byId("rows").style.width = "200px";
        return [...byId("rows").rows[1].cells].slice(1, 5).map((cell) => {
          const range = document.createRange();
          range.selectNodeContents(cell);
          return range.getClientRects().length;
        });""",
    )
    assert lines == [1] * 4


def test_ranks_are_shown_side_by_side(browse, tmp_path):
    def step(rank):
        rank.compute(4000 if rank.number == 17 else 1000)
        yield from rank.collective(500)

    *others, last = Job(20, step).save(tmp_path)
    seen = browse(
        last,
        """const layers = timelines[0].rows;
        const tip = (row, time) => describeBarAt(xOf(time), row.top + 1).split("\\n")[1] ?? "";
        return { labels: layers.map((row) => row.label).filter(Boolean),
                 tips: [0, 17].map((rank) => [0, 1].map((i) => tip(layers[3 * rank + i], 2e6))),
                 detailed: [...new Set(timelines[1].rows.map((row) => row.label.split(":")[0]))],
                 table: byId("rank-rows").rows[18].textContent };""",
        *others,
    )
    assert seen["labels"] == [f"rank {number}" for number in range(20)]
    kinds = [[tip.split(",")[0] for tip in tips] for tips in seen["tips"]]
    assert kinds == [["", "waiting for a rank"], ["kernel", ""]]
    assert len(seen["detailed"]) == 3
    assert "rank 17" in seen["detailed"]
    assert seen["table"].endswith("10 of 10")
