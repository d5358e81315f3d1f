"""A Dask cluster on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest


@pytest.fixture
def cluster(tmp_path):
    """Yield the address of a scheduler, and the processes of its two workers."""
    directory = tmp_path / "cluster"
    directory.mkdir()
    loopback_options = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    with ExitStack() as stack:

        def start_process(*arguments):
            command = [Path(sys.executable).with_name("dask"), *arguments, *loopback_options]
            process = subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start_process("scheduler", "--port", "0", "--scheduler-file", "address.json")
        address_file = directory / "address.json"
        while not (address_file.exists() and address_file.read_text().strip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(address_file.read_text())["address"]
        yield (
            address,
            [start_process("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)],
        )
