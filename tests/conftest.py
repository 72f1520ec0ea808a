import os
import subprocess
import sys
import textwrap

import jax
import pytest


@pytest.fixture
def run_python(tmp_path):
    """Runs code in a new process, in a scratch folder, and returns what it prints."""

    def run(code, **variables):
        variables["JAX_COMPILATION_CACHE_DIR"] = jax.config.jax_compilation_cache_dir or ""
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(
            command, env=os.environ | variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def compilations():
    """The names of the functions compiled during the test."""
    names = []

    def record(event, _, fun_name=None, **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield names
    jax.monitoring.unregister_event_duration_listener(record)
