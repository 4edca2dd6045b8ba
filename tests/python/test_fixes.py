"""The Python code that the advisor prints parses, names functions that exist, and runs."""

import ast
import functools
import gc
import importlib
import os
import re
from pathlib import Path
from typing import Any

import interlace
import numpy as np
import pytest

TABLE = Path(__file__).parents[2] / "src" / "advise" / "fix_table.c"
MODULES = {"PYTORCH": "torch", "CUPY": "cupy", "JAX": "jax", "TENSORFLOW": "tensorflow"}
C_STRINGS = r'(?:"(?:[^"\\]|\\.)*"\s*)+'


def snippets() -> list[Any]:
    found = []
    for row in TABLE.read_text().split("{FOR(")[1:]:
        strategy, framework = row.split(")")[0].split(", ")
        for strings in re.findall(rf"\.(?:code|with_interlace) =\s*({C_STRINGS})", row):
            if framework in MODULES:
                module = MODULES[framework]
                code = ast.literal_eval(f"({strings})")
                found.append(pytest.param(module, code, id=f"{strategy}-{module}"))
    assert len(found) > 30
    return found


each_snippet = pytest.mark.parametrize(("module", "code"), snippets())


@each_snippet
def test_it_parses_and_fits_the_report(module, code):
    ast.parse(code)
    assert max(map(len, code.splitlines())) <= 86


@each_snippet
def test_what_it_names_exists(module, code):
    pytest.importorskip(module)
    for node in ast.walk(ast.parse(code)):
        text = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
        if re.fullmatch(r"(torch|cupyx?|jax|numpy|interlace)(\.\w+)+", text):
            root, *path = text.split(".")
            assert functools.reduce(getattr, path, importlib.import_module(root)) is not None


def variables(module: Any, on_host: Any, on_device: Any) -> dict[str, Any]:
    """Returns what the user's program is taken to have defined."""
    host = np.ones((4, 3, 8, 8), np.float32)
    names = {module.__name__: module, "array": host, "rows": slice(1, 3), "steps": 3}
    names |= {name: on_host(host) for name in ("host", "table", "labels", "next_batch")}
    names |= {name: on_device(host) for name in ("x", "ahead", "images")}
    names |= {name: on_device(host).sum() for name in ("total", "loss", "error")}
    names |= {"pieces": [on_host(host)] * 2, "losses": [], "next_pinned": host}
    names |= {"lengths": [3, 1, 2, 4], "data": [host] * 4, "rank": 1, "world_size": 2, "epoch": 0}
    names |= {"one": lambda x: x * x, "other": lambda x: x + 1}
    return names | {"step": lambda x: x * 2, "prepare": lambda i: on_host(host + i)}


def torch_variables(torch: Any, device: str) -> dict[str, Any]:
    model = torch.nn.Conv2d(3, 3, 1).to(device)
    model.generation_config = type("GenerationConfig", (), {})()
    names = variables(torch, torch.from_numpy, lambda x: torch.from_numpy(x).to(device))
    names |= {"model": model, "DataLoader": torch.utils.data.DataLoader}
    names |= {"dataset": names["pieces"], "batch_size": 2, "position": 16}
    names |= {"shape": (4, 3), "dtype": torch.float32, "finished": names["x"] > 0}
    names |= {"sent": names["x"], "received": names["ahead"], "independent_layer": model}
    names |= {"sampler": None, "collate": list, "state_on_cpu": {}, "path": os.devnull}
    return names | {"pinned": names["host"].half()}


def join_job(torch: Any, names: dict[str, Any], code: str, request: Any) -> None:
    """Makes this the only rank of a job, whose collectives do nothing and open no socket."""
    store = importlib.import_module("torch.testing._internal.distributed.fake_pg").FakeStore()
    torch.distributed.init_process_group("fake", store=store, rank=0, world_size=1)
    request.addfinalizer(torch.distributed.destroy_process_group)
    blocks = [torch.nn.Linear(2, 2).to(names["x"].device) for _ in range(2)]
    names["model"] = torch.nn.Sequential(*blocks)
    # Such code is printed only for a program that has wrapped its model already.
    if "register_comm_hook" in code:
        names["model"] = torch.nn.parallel.DistributedDataParallel(names["model"])
    if "FSDPModule" in code:
        for module in (*blocks, names["model"]):
            importlib.import_module("torch.distributed.fsdp").fully_shard(module)


def on_the_cpu(code: str) -> str:
    """Takes out what only says that the data goes to a GPU."""
    code = code.replace('"cuda"', '"cpu"').replace("pin_memory=True", "pin_memory=False")
    return re.sub(r'(framework="\w+")\)', r'\1, device="host")', code)


@each_snippet
@pytest.mark.filterwarnings("ignore")
def test_it_runs(module, code, monkeypatch, tmp_path, request):
    framework = pytest.importorskip(module)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    request.addfinalizer(gc.enable)
    if module == "torch":
        has_gpu = framework.cuda.is_available()
        names = torch_variables(framework, "cuda" if has_gpu else "cpu")
    elif module == "jax":
        has_gpu = framework.default_backend() == "gpu"
        names = variables(framework, np.asarray, framework.numpy.asarray)
        names["filters"] = framework.numpy.ones((1, 1, 8, 2))
    elif module == "tensorflow":
        has_gpu = bool(framework.config.list_physical_devices("GPU"))
        names = variables(framework, np.asarray, np.asarray)
        names |= {"tf": framework, "dataset": framework.data.Dataset.range(4), "prepare": abs}
    else:
        has_gpu = framework.cuda.is_available()
        if not has_gpu or "memPrefetchAsync" in code:
            pytest.skip("needs a GPU, and managed memory for a prefetch")
        names = variables(framework, np.asarray, framework.asarray)
    if not has_gpu and ("torch.cuda." in code or "reduce-overhead" in code):
        pytest.skip("needs a GPU's streams or graphs")
    if "torch.distributed" in code:
        join_job(framework, names, code, request)
    if "interlace.load(" in code:
        names |= {"path": tmp_path / "w.safetensors", "pickled": tmp_path / "w.pt"}
        names["interlace"] = interlace
        interlace.save(names["model"].state_dict(), names["path"])
        framework.save(names["model"].state_dict(), names["pickled"])
    exec(code if has_gpu else on_the_cpu(code), names)
