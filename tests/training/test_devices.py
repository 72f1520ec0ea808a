"""Several devices and processes. Each test starts a script of `on_devices/`."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest

SCRIPTS = Path(__file__).parent / "on_devices"
pytestmark = pytest.mark.slow


def start(script, devices, *arguments):
    variables = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    if not arguments:
        variables["JAX_COMPILATION_CACHE_DIR"] = jax.config.jax_compilation_cache_dir or ""
    command = [sys.executable, SCRIPTS / script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)


def report(process):
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1])


def test_several_devices_take_the_steps_that_one_takes():
    found = report(start("one_host.py", 4))
    assert max(found["errors"].values()) < 2e-3, found
    for small, large in found["traffic"].values():
        assert 0 < large <= small


def test_two_processes_take_the_steps_that_one_takes(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    processes = [start("two_hosts.py", 1, port, rank, tmp_path) for rank in range(2)]
    try:
        first, second = map(report, processes)
    finally:
        processes[1].kill()
    assert first == second
    assert max(first["errors"].values()) < 2e-3, first
    assert "same key, state, data" in first["refusal"]
