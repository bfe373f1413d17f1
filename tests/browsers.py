"""serve.py as its own process, and the system's Chromium with a WAV file as its microphone."""

import os
import re
import shutil
import time
from contextlib import contextmanager

import pytest
from forks import ROOT, Fork

_FLAGS = (
    "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    "disable-sync use-fake-device-for-media-stream"
)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


@contextmanager
def serving(*arguments, port=0, **options):
    """The running command, with its `port` and the `address` of its page."""
    with Fork(ROOT / "serve.py", *arguments, f"--port={port}", **options) as server:
        wait_until(lambda: "Open the page" in server.output or not server.process.is_alive())
        found = re.search(r"Open the page at (\S+:(\d+)/)", server.output)
        assert found, server.output
        server.address, server.port = found.groups()
        yield server
        assert "Traceback" not in server.output


@contextmanager
def chromium(microphone):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs requirements-dev.txt")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    flags = [f"--{flag}" for flag in _FLAGS.split()]
    flags.append(f"--use-file-for-fake-audio-capture={microphone}")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield driver.chromium.launch(
            executable_path=program, args=flags, chromium_sandbox=not is_root
        )
