"""Times the page on a large corpus, in Chromium: python benchmarks/review_scale.py SPEECH

The clips are those of corpus_scale.py, which take 88 kB per second of audio.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import soundfile
from common import ROOT
from corpus_scale import write_corpus
from playwright.sync_api import Page, expect, sync_playwright

_ROUNDS = 5
_BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@click.command(context_settings={"show_default": True})
@click.argument("speech", type=click.Path(exists=True, path_type=Path))
@click.option("--rows", default=20_000)
@click.option("--seconds", default=1.5, help="The length of each clip.")
def main(speech: Path, rows: int, seconds: float) -> None:
    expect.set_options(timeout=3_600_000)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        write_corpus(folder / "corpus", speech, rows, seconds)
        listing = folder / "corpus/metadata.csv"
        lines = listing.read_text(encoding="utf-8").splitlines()
        listing.write_text("".join(f"{line.rpartition('|')[0]}\n" for line in lines), "utf-8")
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=_BROWSER_FLAGS
        )
        with _server(folder) as address:
            _time_opening("with an empty cache", browser.new_page(), address)
        with _server(folder) as address:
            tab = browser.new_page()
            _time_opening("after a restart", tab, address)
            _time_reviewing(tab)
            _time_recording(tab, address, folder / "corpus/wavs/clip0.wav")


@contextmanager
def _server(folder: Path) -> Iterator[str]:
    """Yields the address of the page."""
    command = [sys.executable, str(ROOT / "serve.py"), f"--corpus={folder / 'corpus'}", "--port=0"]
    environment = os.environ | {"VOXLOOP_CACHE": str(folder / "cache")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stdout or [] if "Open the page" in line).split()[-1]
        finally:
            server.terminate()


def _time_opening(state: str, tab: Page, address: str) -> None:
    began = time.perf_counter()
    tab.goto(f"{address}#review")
    _await_waveform(tab)
    print(f"The first clips, {state}: {time.perf_counter() - began:.1f} s", flush=True)


def _await_waveform(tab: Page) -> None:
    tab.locator(".clip .start:enabled").first.wait_for(timeout=0)


def _time_reviewing(tab: Page) -> None:
    def turn_page(number: int) -> None:
        tab.get_by_role("button", name="Next").click()
        expect(tab.locator("#clip-range")).to_contain_text(f"{20 * number + 21}–")
        _await_waveform(tab)

    def search(number: int) -> None:
        tab.get_by_role("searchbox").fill(f"clip{100 + number}")
        expect(tab.locator(".clip h2").first).to_contain_text(f"clip{100 + number}")

    def save(number: int) -> None:
        """Each but the first has the check of the one before running beside it."""
        clip = tab.locator(".clip").nth(number)
        clip.get_by_role("textbox").fill("Some other words.")
        tab.keyboard.press("Enter")
        expect(clip).to_contain_text("The text is saved")

    for title, action in {
        "Turning a page": turn_page,
        "A search": search,
        "A change": save,
    }.items():
        _report(title, action)
    expect(tab.locator("#check-again")).to_have_text("Check again")


def _time_recording(tab: Page, address: str, clip: Path) -> None:
    audio, sample_rate = soundfile.read(clip, dtype="float32")

    def add_take(number: int) -> None:
        query = f"text=Take+{number}.&sample_rate={sample_rate}"
        response = tab.request.post(f"{address}api/recording/takes?{query}", data=audio.tobytes())
        assert response.ok, response.text()

    began = time.perf_counter()
    tab.get_by_role("link", name="Record", exact=True).click()
    expect(tab.locator("#prompt")).to_be_visible()
    print(f"The first prompt: {time.perf_counter() - began:.1f} s", flush=True)
    _report("Saving a take", add_take)


def _report(title: str, action: Callable[[int], None]) -> None:
    waits = []
    for number in range(_ROUNDS):
        began = time.perf_counter()
        action(number)
        waits.append(time.perf_counter() - began)
    print(f"{title}: {statistics.median(waits):.2f} s, at most {max(waits):.2f} s", flush=True)


if __name__ == "__main__":
    main()
