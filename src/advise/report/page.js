// Names come from a trace, so they reach the page only as textContent or on the canvas.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const summary = data.summary;

const KINDS = [
  ["kernel", "#2f9e63"], ["upload", "#2f7de1"], ["download", "#9a5cd6"], ["other copy", "#1aa3b0"],
  ["memset", "#b59b2a"], ["call", "#7d8796"], ["wait", "#e07b39"], ["range", "#a9b2c0"],
  ["host work", "#d64550"], ["transfer", "#3d4fc4"], ["waiting for a rank", "#e86fae"],
];
const sideBySide = data.side_by_side ?? [];
const CROWDED = data.recorded.length > 8 || sideBySide.length > 4;
const GUTTER = sideBySide.length ? 200 : 160, AXIS = 22, HEADING = 26, LEAST_SPAN = 200;
const ROW = CROWDED ? 13 : 20, RANK_ROW = sideBySide.length > 16 ? 12 : 28;

// Formats a time that is given in nanoseconds.
function duration(time, digits = 3) {
  const [unit, size] = time >= 1e9 ? ["s", 1e9] : time >= 1e6 ? ["ms", 1e6] : ["µs", 1e3];
  return `${+(time / size).toPrecision(digits)} ${unit}`;
}

const percent = (part) => `${+(100 * part).toFixed(part < 0.1 ? 1 : 0)}%`;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// ---- Bars: page.h describes their encoding ----

function decode({ label, bars: text }) {
  const LAST = "]".charCodeAt(0), OTHER = "0".charCodeAt(0);
  let numbers = 0, at = 0;
  for (let i = 0; i < text.length; i++) numbers += text.charCodeAt(i) >= LAST;
  const next = () => {
    for (let number = 0, weight = 1; ; weight *= 32) {
      const letter = text.charCodeAt(at++);
      if (letter >= LAST) return number + (letter - LAST) * weight;
      number += (letter - OTHER) * weight;
    }
  };
  const count = numbers / 4;
  const row = {
    label, starts: new Float64Array(count), ends: new Float64Array(count),
    tags: new Uint32Array(count), marks: new Uint32Array(count),
  };
  for (let i = 0, start = 0; i < count; i++) {
    row.starts[i] = start += next();
    row.ends[i] = start + next();
    row.tags[i] = next();
    row.marks[i] = next();
  }
  row.all = row.chosen = select(row, 0);
  return row;
}

const kindOf = (row, bar) => KINDS[row.tags[bar] % KINDS.length];
const nameOf = (row, bar) => data.names[Math.floor(row.tags[bar] / KINDS.length)] || kindOf(row, bar)[0];

// Selects the bars with this mark, or all bars if it is 0. `maxEnds` holds the latest end so far,
// so that a binary search can skip bars.
function select(row, mark) {
  const bars = new Uint32Array(row.starts.length), maxEnds = new Float64Array(row.starts.length);
  let count = 0;
  for (let i = 0, end = 0; i < bars.length; i++) {
    if (mark && !(row.marks[i] & mark)) continue;
    bars[count] = i;
    maxEnds[count++] = end = Math.max(end, row.ends[i]);
  }
  return { bars: bars.subarray(0, count), maxEnds: maxEnds.subarray(0, count) };
}

function firstPast(maxEnds, time, low = 0) {
  for (let high = maxEnds.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (maxEnds[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

const whole = Math.max(summary.recorded_us * 1e3, LEAST_SPAN);
const predicted = whole - (summary.overhead_us + summary.combined_gain_us) * 1e3;
const timelines = [
  { heading: `Recorded: ${duration(whole)}`, end: whole, rows: data.recorded },
  { heading: `Predicted with all remedies and no profiler: ${duration(predicted)}`, end: predicted,
    rows: data.predicted },
].filter((timeline) => timeline.rows.length > 0);
let height = AXIS;

// A rank's line has its computation in the upper half, and its communication in the lower.
function layOutRanks() {
  const timeline = { heading: "All ranks: computation above communication", end: whole, top: height };
  height += HEADING;
  timeline.rows = sideBySide.flatMap((layers) => {
    const top = height, thickness = RANK_ROW / 2 - 1;
    height += RANK_ROW;
    return layers.map((layer, i) => Object.assign(decode(layer), {
      top: top + (i ? thickness + 1 : 1), thickness, margin: 0, middle: top + RANK_ROW / 2, plain: true,
    }));
  });
  timeline.bottom = height;
  height += 8;
  return timeline;
}

const ranksTimeline = sideBySide.length ? [layOutRanks()] : [];
for (const timeline of timelines) {
  timeline.top = height;
  timeline.rows = timeline.rows.sort((a, b) => a.order - b.order).map(decode);
  height += HEADING;
  for (const row of timeline.rows) {
    Object.assign(row, { top: height, thickness: ROW - 4, margin: 2, middle: height + ROW / 2 });
    height += ROW;
  }
  timeline.bottom = height;
  height += 8;
}
timelines.unshift(...ranksTimeline);
const rows = timelines.flatMap((timeline) => timeline.rows);

// ---- Drawing: its cost depends on the pixels, and hardly on the bars ----

const canvas = byId("timeline"), context = canvas.getContext("2d");
const view = { start: 0, span: whole, mark: 0 };
const perPixel = () => view.span / Math.max(canvas.clientWidth - GUTTER, 1);
const xOf = (time) => GUTTER + (time - view.start) / perPixel();
const timeAt = (x) => view.start + (x - GUTTER) * perPixel();

function drawBars(row, { bars, maxEnds }, labelled) {
  const step = perPixel(), until = view.start + view.span;
  for (let drawn = view.start, i = firstPast(maxEnds, drawn); i < bars.length; ) {
    const bar = bars[i];
    if (row.starts[bar] > until) break;
    const start = Math.max(row.starts[bar], drawn);
    drawn = Math.max(Math.min(row.ends[bar], until), start + step);
    const x = GUTTER + (start - view.start) / step, width = (drawn - start) / step;
    context.fillStyle = kindOf(row, bar)[1];
    context.fillRect(x, row.top + row.margin, width > 3 ? width - 0.7 : width, row.thickness);
    if (labelled && width > 36 && !row.plain) {
      const name = nameOf(row, bar).replace(/^void /, "");
      context.fillStyle = "#fff";
      context.fillText(name.slice(0, (width - 6) / 6.7), x + 3, row.middle, width - 6);
    }
    if (drawn >= until) break;
    i = firstPast(maxEnds, drawn, i + 1);
  }
}

function drawAxis(colour) {
  const rough = 120 * perPixel(), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.max(Math.ceil(Math.log10((view.start + view.span) / step)) + 1, 1);
  for (let tick = Math.ceil(view.start / step); tick * step < view.start + view.span; tick++) {
    context.fillStyle = colour("line");
    context.fillRect(xOf(tick * step), 4, 1, height);
    context.fillStyle = colour("faint");
    context.fillText(tick ? duration(tick * step, digits) : "0", xOf(tick * step) + 4, AXIS / 2);
  }
}

function draw() {
  const style = getComputedStyle(canvas), colour = (name) => style.getPropertyValue(`--${name}`);
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  context.font = "11px system-ui, sans-serif";
  drawAxis(colour);
  for (const row of rows) {
    context.fillStyle = colour("faint");
    context.fillText(row.label, 0, row.middle, GUTTER - 8);
    context.globalAlpha = view.mark && !row.plain ? 0.22 : 1;
    drawBars(row, row.all, !view.mark);
    context.globalAlpha = 1;
    if (view.mark) drawBars(row, row.chosen, true);
  }
  context.font = "600 13px system-ui, sans-serif";
  for (const { heading, end, top, bottom } of timelines) {
    context.fillStyle = colour("panel");
    context.fillRect(0, top, canvas.clientWidth, HEADING - 4);
    context.fillStyle = colour("ink");
    context.fillText(heading, 6, top + HEADING / 2 - 2);
    if (end > view.start) context.fillRect(xOf(end) - 1, top + HEADING - 4, 1, bottom - top - HEADING + 6);
  }
}

function show(start, span) {
  view.span = Math.min(Math.max(span, LEAST_SPAN), whole);
  view.start = Math.min(Math.max(start, 0), whole - view.span);
  draw();
}

function zoom(factor, around = view.start + view.span / 2) {
  const span = Math.min(Math.max(view.span * factor, LEAST_SPAN), whole);
  show(around - ((around - view.start) * span) / view.span, span);
}

// Remedies can shorten start-up, so the predicted steady state may begin earlier.
function showSteady() {
  const early = data.startup_gain_us;
  show((summary.startup_us - early) * 1e3, (summary.steady_us + early) * 1.02e3 || whole);
}

// ---- Pointer and keys ----

function barAt(row, x) {
  const bar = row.all.bars[firstPast(row.all.maxEnds, timeAt(x - 1))];
  return bar === undefined || row.starts[bar] > timeAt(x + 1) ? undefined : bar;
}

// Of layers that lie on each other, the last is drawn on top.
function describeBarAt(x, y) {
  const row = rows.findLast((each) =>
    y >= each.top && y < each.top + each.thickness + 2 * each.margin && barAt(each, x) !== undefined);
  if (!row || x < GUTTER) return "";
  const bar = barAt(row, x);
  return `${nameOf(row, bar).slice(0, 400)}\n${kindOf(row, bar)[0]}, ` +
    `${duration(row.ends[bar] - row.starts[bar])} from ${duration(row.starts[bar], 7)}`;
}

let dragTime = null;
canvas.onpointerdown = (event) => {
  dragTime = timeAt(event.offsetX);
  if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
};
canvas.onpointerup = canvas.onpointercancel = () => (dragTime = null);
canvas.onpointerleave = () => (byId("tip").hidden = true);
canvas.onpointermove = (event) => {
  const tip = byId("tip");
  if (dragTime !== null) show(view.start + dragTime - timeAt(event.offsetX), view.span);
  tip.textContent = dragTime === null ? describeBarAt(event.offsetX, event.offsetY) : "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 510), 0)}px`;
  tip.style.top = `${event.clientY + 14}px`;
};
canvas.addEventListener("wheel", (event) => {
  if (event.offsetX < GUTTER) return;
  event.preventDefault();
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) show(timeAt(GUTTER + event.deltaX), view.span);
  else zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.08 : 0.003)), timeAt(event.offsetX));
}, { passive: false });
canvas.onkeydown = ({ key }) => {
  const moves = { ArrowLeft: -0.2, ArrowRight: 0.2 }, zooms = { "+": 0.5, "=": 0.5, "-": 2 };
  if (key in moves) show(view.start + moves[key] * view.span, view.span);
  if (key in zooms) zoom(zooms[key]);
};
byId("whole").onclick = () => show(0, whole);
byId("steady").onclick = showSteady;
byId("closer").onclick = () => zoom(0.5);
byId("further").onclick = () => zoom(2);
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;

// ---- Findings ----

// As in the text report, a gain is a share of a step without the profiler's overhead.
const stepLength = summary.step_us - summary.step_overhead_us;
const shortensStep = (finding) => finding.step_gain_us > stepLength / 100;

function explain(finding, parent) {
  add(parent, "h2", finding.title);
  add(parent, "p", finding.evidence);
  const list = add(parent, "dl");
  const entries = [
    ["Each step", shortensStep(finding) &&
      `saves ${duration(finding.step_gain_us * 1e3)} of ${duration(stepLength * 1e3)}`],
    ["Where", finding.places.map((place) => place.text).join("\n")],
    ["Assumes", finding.assumption],
    ["Fix", finding.fix],
    ["Covers", finding.alternatives.map((other) => `${other.id} (${duration(other.gain_us * 1e3)})`).join(", ")],
    ["Automatic", finding.automatic &&
      `interlace run saves ${duration(finding.run_gain_us * 1e3)} with no change to the program.`],
    [{ cuda: "CUDA", pytorch: "PyTorch", cupy: "CuPy", jax: "JAX", tensorflow: "TensorFlow" }[finding.framework],
      finding.code[finding.framework], "code"],
    ["Interlace", finding.code.interlace, "code"],
  ];
  for (const [term, text, style = ""] of entries.filter((entry) => entry[1])) {
    add(list, "dt", term);
    add(list, "dd", text).className = style;
  }
}

// Choosing the selected finding again clears the selection.
function choose(index) {
  view.mark = view.mark === data.marks[index] ? 0 : data.marks[index];
  for (const row of rows) row.chosen = view.mark ? select(row, view.mark) : row.all;
  [...byId("findings").children].forEach((button, i) =>
    button.setAttribute("aria-pressed", data.marks[i] === view.mark));
  byId("detail").replaceChildren();
  if (view.mark) explain(data.findings[index], byId("detail"));
  draw();
}

data.findings.forEach((finding, index) => {
  const button = add(byId("findings"), "button");
  add(button, "b", `${index + 1}. ${finding.title}`);
  const ofRun = percent(finding.gain_us / summary.recorded_us);
  add(button, "span", `saves ${duration(finding.gain_us * 1e3)}, ${ofRun} of the run`);
  add(button, "span", shortensStep(finding)
    ? `${percent(finding.step_gain_us / stepLength)} of a step`
    : `${percent(finding.steady_gain_us / summary.steady_us || 0)} of the steady state`);
  if (finding.automatic) add(button, "span", "automatic with interlace run");
  if (finding.less_certain) add(button, "span", "less certain");
  add(button, "i").style.width = percent(Math.min(finding.gain_us / data.findings[0].gain_us, 1));
  button.onclick = () => choose(index);
});

function listRanks() {
  const columns = ["compute_us", "transfer_us", "waiting_us", "exposed_communication_us"];
  const head = add(byId("rank-rows"), "tr");
  for (const title of ["", "compute", "transfer", "waiting", "exposed", "last to arrive"]) add(head, "th", title);
  for (const rank of data.ranks) {
    const line = add(byId("rank-rows"), "tr");
    add(line, "td", rank.label);
    for (const column of columns) add(line, "td", duration(rank[column] * 1e3));
    add(line, "td", `${rank.last_arrivals} of ${rank.matched}`);
  }
  byId("ranks").hidden = false;
}

const communicates = data.ranks.length > 0;
if (sideBySide.length) listRanks();
document.title = byId("title").textContent = `Interlace: ${data.title}`;
byId("overview").textContent =
  `${summary.kernels} kernels and ${summary.copies} copies${summary.gpu && ` on ${summary.gpu}`}. ` +
  `Start-up ${duration(summary.startup_us * 1e3)}, steady state ${duration(summary.steady_us * 1e3)}: ` +
  `kernels ${percent(summary.kernel_share)}, neither kernels nor copies ${percent(1 - summary.busy_share)}, ` +
  `bus ${percent(summary.bus_share)}.` +
  (communicates ? ` Exposed communication: ${duration(summary.exposed_communication_us * 1e3)}.` : "");
byId("loop").hidden = !summary.steps;
byId("loop").textContent = `Main loop: ${summary.steps} step${summary.steps === 1 ? "" : "s"} of ` +
  `${duration(summary.step_us * 1e3)}${data.loop_has_warm_up ? ", after its warm-up" : ""}.`;
byId("verdict").textContent = data.verdict;
byId("run-offer").textContent = data.run_offer;
byId("run").hidden = !data.run_offer;
for (const warning of data.warnings) add(byId("warnings"), "li", warning);
for (const { copies, exposed_us: time, text } of data.exposed_copies)
  add(byId("obstacles"), "li",
    `Copies that overlapped no kernel because of ${text}: ${copies}, for ${duration(time * 1e3)}.`);
for (const [name, colour] of communicates ? KINDS : KINDS.slice(0, -2)) {
  add(byId("legend"), "i").style.background = colour;
  byId("legend").append(name.replaceAll(" ", "\u00a0"));
}
if (CROWDED) byId("controls").before(byId("detail")); // Below many rows it would be out of sight.
if (data.findings.length > 0) choose(0);
showSteady();
