import json

import pytest

NO_GPUS = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def info(run, tmp_path):
    def ask(*arguments, **env):
        env = {"INTERLACE_CACHE": str(tmp_path / "cache"), **NO_GPUS, **env}
        result = run("interlace", "info", "--json", *arguments, env=env)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return ask


def host_rates(report):
    assert report["devices"][-1]["name"] == "host"
    return report["devices"][-1]["rates"]


def warnings(report):
    return {warning["id"] for warning in report["warnings"]}


def test_text_names_the_devices_and_the_reason_for_no_gpu(run):
    result = run("interlace", "info", env=NO_GPUS)
    assert result.returncode == 0
    assert result.stdout.startswith("no GPU: ")
    assert "\nhost: " in result.stdout
    assert "GB/s on 1 thread" in result.stdout


def test_a_gpu_is_described(run, no_gpu):
    if no_gpu:
        pytest.skip(no_gpu)
    gpu = json.loads(run("interlace", "info", "--json").stdout)["devices"][0]
    assert gpu["name"] == "cuda:0"
    assert gpu["capability"] >= 75
    assert 1e8 < gpu["rates"]["duplex_bytes_per_second"] < 1e12


def test_rates_are_measured_once(info):
    first, second = host_rates(info()), host_rates(info())
    assert (first["cached"], second["cached"]) == (False, True)
    assert second["upload_bytes_per_second"] == pytest.approx(first["upload_bytes_per_second"])
    assert not host_rates(info("--calibrate"))["cached"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[:-12],
        lambda text: bytes(range(256)) * 99,
        lambda text: text.replace(b"rates 1", b"rates 0"),
        lambda text: text.replace(b"threads", b"strands"),
        lambda text: text.replace(b"_nanoseconds ", b"_nanoseconds -"),
        lambda text: text.replace(b"_per_second ", b"_per_second 99999999"),
    ],
)
def test_a_damaged_cache_is_measured_again_and_repaired(info, tmp_path, damage):
    info()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert not host_rates(info())["cached"]
    assert host_rates(info())["cached"]


def test_a_cache_that_cannot_be_written_is_only_a_warning(info, tmp_path):
    (tmp_path / "file").touch()
    report = info(INTERLACE_CACHE=str(tmp_path / "file" / "cache"))
    assert "no_cache" in warnings(report)
    assert host_rates(report)["round_trip_seconds"] > 0


def test_the_cache_follows_xdg(info, tmp_path):
    report = info(INTERLACE_CACHE="", XDG_CACHE_HOME=str(tmp_path / "xdg"))
    assert report["cache"] == str(tmp_path / "xdg" / "interlace")
    assert len(list((tmp_path / "xdg" / "interlace").iterdir())) == 1


def test_harmful_settings_are_named(info):
    harmful = {"blocking_launches", "few_connections"}
    assert harmful <= warnings(info(CUDA_LAUNCH_BLOCKING="1", CUDA_DEVICE_MAX_CONNECTIONS="1"))
    assert not harmful & warnings(info(CUDA_LAUNCH_BLOCKING="0", CUDA_DEVICE_MAX_CONNECTIONS="32"))


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["info", "--nonsense"]])
def test_wrong_usage(run, arguments):
    result = run("interlace", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "interlace" in result.stderr


def test_help_and_version(run):
    assert "--calibrate" in run("interlace", "--help").stdout
    assert "measure the rates again" in run("interlace", "info", "--help").stdout
    assert run("interlace", "--version").stdout.startswith("interlace 0.")


def test_the_kernels_can_be_chosen(info, run):
    assert info(INTERLACE_KERNELS="generic")["devices"][-1]["kernels"] == "generic"
    result = run("interlace", "info", env={**NO_GPUS, "INTERLACE_KERNELS": "sse"})
    assert result.returncode == 1
    assert 'INTERLACE_KERNELS is "sse"' in result.stdout
