"""Writes the trace that a small CUDA program would leave. Times are in microseconds."""

import json

from conftest import run_program

MIB = 1 << 20
LEGACY = 7
LAUNCH, LATENCY, PAUSE, WAKE = 4, 3, 1, 3
LEAST_PINNING_US = 1800
BYTES_PER_US = {"Pinned": 50_000, "Pageable": 8_000}
RATES = {
    "upload_bytes_per_second": 50e9,
    "download_bytes_per_second": 50e9,
    "duplex_bytes_per_second": 50e9,
    "memcpy_bytes_per_second": 10e9,
    "copy_seconds": 2e-6,
    "launch_seconds": 4e-6,
    "round_trip_seconds": 10e-6,
}


class Program:
    """Stream 7 is the legacy default stream, and streams above 99 are non-blocking."""

    def __init__(self):
        self.events = []
        self.now = 0
        self.thread = 1
        self.ready = {}
        self.engines = {}
        self.recorded = {}
        self.correlation = 0

    def span(self, category, name, start, length, **arguments):
        place = {"pid": 0, "tid": arguments["stream"]} if "stream" in arguments else {}
        event = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length}
        self.events.append({"pid": 100, "tid": self.thread, **event, "args": arguments})
        if category not in ("cuda_runtime", "cuda_driver"):
            self.events[-1].update(place)

    def work(self, length, name=None):
        if name:
            self.span("user_annotation", name, self.now, length)
        self.now += length

    def call(self, name, until, **arguments):
        self.correlation += 1
        if "stream" in arguments:
            arguments["device"] = 0
        length = until - self.now
        self.span("cuda_runtime", name, self.now, length, correlation=self.correlation, **arguments)
        self.now = until + 1

    def ready_time(self, stream):
        waits_for = [stream] if stream > 99 else [stream, LEGACY]
        if stream == LEGACY:
            waits_for = [other for other in self.ready if other <= 99]
        return max((self.ready.get(other, 0) for other in waits_for), default=0)

    def run(self, category, name, queued, length, stream, engine, **arguments):
        start = max(queued + LATENCY, self.ready_time(stream) + PAUSE, self.engines.get(engine, 0))
        where = {"stream": stream, "device": 0, "correlation": self.correlation + 1}
        self.span(category, name, start, length, **where, **arguments)
        self.ready[stream] = start + length
        if engine:
            self.engines[engine] = start + length
        return start + length

    def launch(self, length, stream=LEGACY, blocks=100_000, name="kernel", cost=LAUNCH):
        engine = "processors" if blocks >= 100 else None
        shape = {"grid": [blocks, 1, 1], "block": [256, 1, 1]}
        self.run("kernel", name, self.now + cost, length, stream, engine, **shape)
        self.call("cudaLaunchKernel", self.now + cost)

    def memset(self, stream):
        self.run("gpu_memset", "Memset (Device)", self.now + LAUNCH, 2, stream, None, bytes=64)
        self.call("cudaMemsetAsync", self.now + LAUNCH)

    def copy(
        self, way, size, memory="Pinned", stream=None, contents=None, site="app.cu:1", places=None
    ):
        """A copy without a stream is a blocking cudaMemcpy. `places` is (host, GPU) addresses."""
        kinds = f"{memory} -> Device" if way == "HtoD" else f"Device -> {memory}"
        blocks = stream is None or memory == "Pageable"
        length = 2 + size / BYTES_PER_US[memory]
        queued = self.now + (0 if blocks else LAUNCH)
        end = self.run(
            "gpu_memcpy",
            f"Memcpy {way} ({kinds})",
            queued,
            length,
            stream or LEGACY,
            way,
            bytes=size,
        )
        operands = {"from": "0x1000", "to": "0x2000", "bytes": size, "site": site}
        if places:
            operands["from"], operands["to"] = map(hex, places if way == "HtoD" else places[::-1])
        operands["fingerprint"] = hex(contents or 1000 + self.correlation)
        name = "cudaMemcpy" if stream is None else "cudaMemcpyAsync"
        self.call(name, end + WAKE if blocks else queued, **operands)

    def sync(self, stream=None):
        if stream is None:
            self.call("cudaDeviceSynchronize", max(self.now, *self.ready.values()) + WAKE)
        else:
            until = max(self.now, self.ready_time(stream)) + WAKE
            self.call("cudaStreamSynchronize", until, stream=stream)

    def record(self, event, stream):
        self.recorded[event] = self.ready_time(stream)
        self.call("cudaEventRecord", self.now + 1, stream=stream, event=event)

    def wait_for(self, event, stream):
        self.ready[stream] = max(self.ready_time(stream), self.recorded[event])
        self.call("cudaStreamWaitEvent", self.now + 1, stream=stream, event=event)

    def malloc(self, length=150, name="cudaMalloc", **operands):
        self.call(name, self.now + length, **operands)

    def free(self, length=100, name="cudaFree", **operands):
        self.call(name, max([self.now, *self.ready.values()]) + length, **operands)

    @property
    def length(self):
        return max(event["ts"] + event["dur"] for event in self.events)

    def trace(self, **header):
        def label(stream):
            kind = "non_blocking" if stream > 99 else "legacy" if stream == LEGACY else "blocking"
            arguments = {"stream": stream, "device": 0, "stream_kind": kind}
            return {"ph": "M", "name": "thread_name", "args": arguments}

        return {
            "interlace": {"version": 1, "complete": True, "rates": RATES, **header},
            "deviceProperties": [{"name": "test", "numSms": 100, "totalGlobalMem": 1 << 30}],
            "traceEvents": [*map(label, self.ready), *self.events],
        }

    def save(self, path, **header):
        path.write_text(json.dumps(self.trace(**header)))
        return path


def advise(*arguments):
    result = run_program("interlace", "advise", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def predicted_us(advice):
    """Returns the time of the run with its first finding fixed, and with no recorder."""
    summary = advice["summary"]
    return summary["recorded_us"] - summary["overhead_us"] - advice["findings"][0]["gain_us"]


def unrecorded_us(advice):
    return advice["summary"]["recorded_us"] - advice["summary"]["overhead_us"]


def pinning_us(size):
    return max(size / 1460, LEAST_PINNING_US)


def staged_us(size, threads=4):
    return 90 + size / min(6_000 * threads, 50_000)


def staging_setup_us(copy_mib, rings_mib):
    """The threads start, and the ring has each of these sizes for one copy.

    A ring has eight slots, and one that is not at its full size needs more pieces.
    """
    best_piece_mib = min(copy_mib / 8, 3)
    further = sum(copy_mib / (ring / 8) - copy_mib / best_piece_mib for ring in rings_mib)
    return 1000 + rings_mib[-1] * MIB * 0.18e-3 + 10 * further


def every_id(advice):
    """Returns the ids of the findings and of their alternatives."""
    return [f["id"] for lead in advice["findings"] for f in (lead, *lead["alternatives"])]


def ids(advice):
    return [finding["id"] for finding in advice["findings"]]
