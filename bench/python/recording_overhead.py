"""The case advise/overhead_torch: a launch-bound PyTorch loop, with and without the recorder.

Run as a program, it generates text at batch 1 with a small Llama whose weights are random, and
prints its time and its tokens. That program does not import Interlace.
"""

import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TURNS = 2
REPEATS = 10
NEW_TOKENS = 32
MEASURED_RANGE = "measured"


def generate(device: str) -> None:
    torch, transformers = map(importlib.import_module, ("torch", "transformers"))
    torch.manual_seed(1)
    config = transformers.LlamaConfig(
        vocab_size=4096,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=12,
        num_attention_heads=4,
        eos_token_id=None,
    )
    model = transformers.LlamaForCausalLM(config).to(device).eval()
    prompt = torch.randint(config.vocab_size, (1, 16)).to(device)
    mask = torch.ones_like(prompt)

    def tokens() -> object:
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "pad_token_id": 0}
        return model.generate(prompt, attention_mask=mask, **options).tolist()

    tokens()
    outputs, times = [], []
    with torch.cuda.nvtx.range(MEASURED_RANGE):
        for _ in range(REPEATS):
            start = time.perf_counter()
            outputs.append(tokens())
            times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": times, "tokens": outputs}))


def measure(interlace: str, device: str = "cuda") -> tuple[dict[str, float], bool]:
    """Returns the median seconds of one `generate`, and whether tokens and lines were right.

    `predicted` is the recorded time less the overhead that the advisor takes out, so it should
    equal `unprofiled`.
    """
    program = [sys.executable, __file__, device]
    times: dict[str, list[float]] = {"interlace": [], "unprofiled": []}
    tokens = []
    with tempfile.TemporaryDirectory() as directory:
        trace = str(Path(directory) / "trace.json")
        starts = {"interlace": [interlace, "record", "-o", trace, "--"], "unprofiled": []}
        for turn in range(TURNS):
            for name in sorted(starts, reverse=turn % 2 == 1):
                printed = json.loads(subprocess.check_output([*starts[name], *program]))
                times[name] += printed["seconds"]
                tokens.append(printed["tokens"])
        advise = [interlace, "advise", "--json", "--range", MEASURED_RANGE, trace]
        advice = json.loads(subprocess.check_output(advise))
    seconds = {name: statistics.median(taken) for name, taken in times.items()}
    summary = advice["summary"]
    seconds["predicted"] = seconds["interlace"] * (
        1 - summary["overhead_us"] / summary["recorded_us"]
    )
    sites = [place.get("site", "") for found in advice["findings"] for place in found["places"]]
    has_lines = bool(sites) and all(site.startswith(Path(__file__).name) for site in sites)
    return seconds, has_lines and summary["complete"] and tokens.count(tokens[0]) == len(tokens)


if __name__ == "__main__":
    generate(sys.argv[1])
