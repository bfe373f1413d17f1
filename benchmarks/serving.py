"""Measures serve.py with the real openai client: the wait for first audio, and a sustained load."""

import itertools
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import click
import openai
import psutil
from common import ROOT

EVERYDAY = (ROOT / "benchmarks/everyday.txt").read_text(encoding="utf-8").splitlines()
FORMATS = ("mp3", "opus", "aac", "flac", "wav", "pcm")
_SENTENCES_PER_REQUEST = 3


class Timing(NamedTuple):
    first_audio: float
    whole: float


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--clients", default=20)
@click.option("--minutes", default=5.0)
def main(model: str, clients: int, minutes: float) -> None:
    """Serve MODEL to one client, and then to several that each ask again as soon as they are done.

    Every request has three everyday sentences. The clients share the server's cores.
    """
    with _server(model) as (process, address):
        client = openai.OpenAI(base_url=address, api_key="none", max_retries=0)
        with suppress(openai.BadRequestError):  # the client imports much at its first request
            client.audio.speech.create(model="tts-1", voice="alloy", input="")
        for audio_format in ("mp3", "pcm"):
            waits = [_request(client, number, audio_format).first_audio for number in range(50)]
            print(f"One client, {audio_format}: first audio {_spread(waits)}")
        if minutes:
            _sustain(client, process, clients, minutes)


def _sustain(client: openai.OpenAI, process: psutil.Process, clients: int, minutes: float) -> None:
    end = time.monotonic() + 60 * minutes
    numbers = itertools.count()
    timings: list[Timing] = []
    failures: list[Exception] = []

    def keep_asking() -> None:
        while time.monotonic() < end:
            number = next(numbers)
            try:
                timings.append(_request(client, number, FORMATS[number % len(FORMATS)]))
            except Exception as error:
                failures.append(error)

    megabytes = []
    with ThreadPoolExecutor(clients) as pool:
        for _ in range(clients):
            pool.submit(keep_asking)
        for _ in range(10):
            time.sleep(6 * minutes)
            megabytes.append(round(process.memory_info().rss / 1e6))
    print(f"{clients} clients: {len(timings):,} requests, {len(failures)} failures {failures[:3]}")
    print(f"  first audio {_spread([timing.first_audio for timing in timings])}")
    print(f"  whole request {_spread([timing.whole for timing in timings])}")
    print(f"  resident MB, after each tenth of the time: {megabytes}")


def _request(client: openai.OpenAI, number: int, audio_format: Any) -> Timing:
    text = " ".join(
        EVERYDAY[(number + offset) % len(EVERYDAY)] for offset in range(_SENTENCES_PER_REQUEST)
    )
    began = time.perf_counter()
    arrivals = []
    size = 0
    with client.audio.speech.with_streaming_response.create(
        model="tts-1", voice="alloy", input=text, response_format=audio_format
    ) as response:
        for chunk in response.iter_bytes():
            size += len(chunk)
            if size > 1000:  # more than a header
                arrivals.append(time.perf_counter() - began)
    return Timing(arrivals[0], arrivals[-1])


def _spread(seconds: list[float]) -> str:
    return f"after {statistics.median(seconds):.2f} s (median), {max(seconds):.2f} s at most"


@contextmanager
def _server(model: str) -> Iterator[tuple[psutil.Process, str]]:
    command = [sys.executable, str(ROOT / "serve.py"), model, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            addresses = (re.search(r"http://\S+", line) for line in server.stdout)
            yield psutil.Process(server.pid), next(filter(None, addresses))[0]
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
