import base64
import io
import json
import os
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import av
import httpx
import numpy as np
import pytest
import soundfile
import uvicorn
from browsers import wait_until
from fastapi import APIRouter
from forks import Fork
from support import call, fails
from tone_voices import RATE, SAMPLES_PER_CHARACTER, pitch_of, tone_voice

import serve
from inference.serving.app import build_app
from inference.serving.catalogue import Catalogue, model_names
from inference.serving.worker import Worker
from inference.speaking.engines import TorchEngine
from inference.voice import Voice

openai = pytest.importorskip("openai", reason="needs requirements-dev.txt")

TEXT = "This is the first sentence. And a second."
SECONDS = (len(TEXT) - 1) * SAMPLES_PER_CHARACTER / RATE + 0.2
REQUEST = {"model": "tts-1", "voice": "alloy", "input": TEXT}


def client_of(address, key="none"):
    http = httpx.Client(trust_env=False)
    return openai.OpenAI(base_url=address, api_key=key, max_retries=0, http_client=http)


class Served:
    """A server in this process. Each sentence of its voice takes one of the `permits`."""

    def __init__(self, run, monkeypatch):
        self.voice = tone_voice(run, monkeypatch)
        self.permits = threading.Semaphore(10**6)
        tones = Voice.raw_audio

        def waiting(*arguments, **controls):
            assert self.permits.acquire(timeout=120)
            return tones(*arguments, **controls)

        monkeypatch.setattr(Voice, "raw_audio", waiting)
        catalogue = Catalogue()
        for name in ("mine", "other"):
            catalogue.add(name, self.voice, TorchEngine(self.voice))
        self.worker = Worker(max_requests=2)
        app = build_app(catalogue, self.worker, key=None, page=APIRouter())
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        listener = serve.listening_socket("127.0.0.1", 0)
        self.port = listener.getsockname()[1]
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}/v1", trust_env=False)
        self.client = client_of(str(self.http.base_url))
        threading.Thread(target=self.server.run, args=[[listener]], daemon=True).start()

    def speech(self, **fields):
        return self.client.audio.speech.create(**REQUEST | fields)

    def streaming(self, **fields):
        return self.client.audio.speech.with_streaming_response.create(**REQUEST | fields)


@pytest.fixture(scope="module")
def _served(trained):
    with pytest.MonkeyPatch.context() as monkeypatch:
        served = Served(trained, monkeypatch)
        yield served
        served.server.should_exit = True


@pytest.fixture
def served(_served):
    wait_until(lambda: _served.worker.requests == 0)
    _served.permits = threading.Semaphore(10**6)
    _served.voice.spoken.clear()
    return _served


@pytest.mark.parametrize(
    ("audio_format", "container"),
    [(None, "mp3"), ("opus", "ogg"), ("aac", "aac"), ("flac", "flac"), ("wav", "wav")],
)
def test_each_format_decodes_to_the_whole_text(served, audio_format, container):
    response = served.speech(**{"response_format": audio_format} if audio_format else {})
    with av.open(io.BytesIO(response.content)) as file:
        seconds = sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))
        assert (file.format.name, seconds) == (container, pytest.approx(SECONDS, abs=0.12))
    assert response.response.headers["content-type"].startswith("audio/")
    if container in ("flac", "wav"):
        assert len(soundfile.read(io.BytesIO(response.content))[0]) == round(SECONDS * RATE)


def test_pcm_is_at_24_khz_and_events_carry_the_same_bytes(served):
    pcm = served.speech(response_format="pcm", voice="ann").content
    samples = np.frombuffer(pcm, "<i2")
    assert len(samples) / 24000 == pytest.approx(SECONDS, abs=0.002)
    assert pitch_of(samples[:24000].astype(float), 24000) == pytest.approx(400, abs=1)

    served.voice.spoken.clear()
    text = served.speech(response_format="pcm", voice="ann", stream_format="sse").text
    *deltas, done = (json.loads(event.removeprefix("data: ")) for event in text.split("\n\n")[:-1])
    assert b"".join(base64.b64decode(delta["audio"]) for delta in deltas) == pcm
    assert (done["type"], done["usage"]["total_tokens"]) == ("speech.audio.done", len(TEXT))


def test_requests_choose_speakers_and_speed(served):
    def audio(**fields):
        content = served.speech(response_format="wav", input="A sentence of one tone.", **fields)
        return soundfile.read(io.BytesIO(content.content))[0]

    voices = served.http.get("audio/voices").json()["data"]
    assert [voice["id"] for voice in voices] == ["mine:bob", "mine:ann", "other:bob", "other:ann"]
    assert [model.id for model in served.client.models.list()] == ["mine", "other"]
    assert served.client.models.retrieve("other").owned_by == "voxloop"
    for fields, hertz in [
        ({"model": "gpt-4o-mini-tts-2025-03-20", "voice": "marin", "instructions": "Smile."}, 200),
        ({"model": "other", "voice": {"id": "other:ann"}}, 400),
        ({"voice": "other"}, 200),
    ]:
        assert pitch_of(audio(**fields)) == pytest.approx(hertz, abs=2)
    assert len(audio(speed=2)) == len(audio()) / 2


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"voice": "eve"}, 400, "voice"),
        ({"model": "mine", "voice": "other:ann"}, 400, "voice"),
        ({"model": "../runs/mine"}, 404, "model"),
        ({"input": ""}, 400, "input"),
        ({"input": "…"}, 400, "input"),
        ({"input": "a" * 4097}, 400, "input"),
        ({"input": '<speak><audio src="a.wav"/></speak>'}, 400, "input"),
        ({"input": "<speak>Hi." + '<break time="60s"/>' * 11 + "</speak>"}, 400, "input"),
        (
            {"input": '<speak><prosody rate="50%">Hi.</prosody></speak>', "speed": 0.25},
            400,
            "input",
        ),
        ({"speed": 5}, 400, "speed"),
        ({"response_format": "ogg"}, 400, "response_format"),
        ({"instructions": "a" * 2**17}, 413, None),
    ],
)
def test_refusals_have_openais_form(served, fields, status, param):
    with pytest.raises(openai.APIStatusError) as refusal:
        served.speech(**fields)
    assert (refusal.value.status_code, refusal.value.param) == (status, param)
    assert refusal.value.body.keys() == {"message", "type", "param", "code"}
    assert not served.voice.spoken


def test_other_bodies_and_routes_get_that_form_too(served):
    for body in (b"{", b"[]", b"\xff", b"[" * 10**5, iter([b" " * 2**16] * 3)):
        assert served.http.post("audio/speech", content=body).json()["error"]["message"]
    assert "POST /v1/audio/speech" in served.http.get("chat").json()["error"]["message"]


def test_a_web_page_cannot_use_a_server_without_a_key(served):
    for header in ({"Origin": "https://example.com"}, {"Host": f"example.com:{served.port}"}):
        assert served.http.post("audio/speech", json=REQUEST, headers=header).status_code == 403
    assert served.http.get("models", headers={"Host": f"localhost:{served.port}"}).is_success


@pytest.mark.parametrize("audio_format", ["mp3", "opus", "aac", "wav", "pcm"])
def test_the_first_sentence_arrives_alone_and_leaving_stops_the_rest(served, audio_format):
    served.permits = threading.Semaphore(1)
    with served.streaming(input=f"{TEXT} " * 20, response_format=audio_format) as response:
        assert next(response.iter_bytes(3000))
        assert len(served.voice.spoken) == 1
    wait_until(lambda: served.worker.requests == 0)
    served.permits.release(100)
    served.speech(input="Last.")
    assert len(served.voice.spoken) <= 3  # with the one that had begun when the client left


def test_a_full_server_refuses_at_once_and_then_serves_those_that_waited(served):
    served.permits = threading.Semaphore(0)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(served.speech, response_format="pcm") for _ in range(2)]
        wait_until(lambda: served.worker.requests == 2)
        with pytest.raises(openai.RateLimitError):
            served.speech()
        served.permits.release(4)
        assert len({len(request.result().content) for request in waiting}) == 1
    first, second = TEXT.replace(". ", ".|").split("|")
    assert served.voice.spoken == [first, first, second, second]  # nobody waits for a whole text


def test_models_get_short_names_that_differ():
    sources = ["runs/a", "runs/a/model", "runs/a/best", "hf://o/r/x/en_US-b-low.onnx", "v.1.onnx"]
    assert model_names(sources) == ["a", "a-2", "a-best", "en_US-b-low", "v.1"]


def test_another_address_needs_a_key_and_a_busy_port_is_named(trained):
    assert "VOXLOOP_API_KEY" in fails(call(serve.main, trained, "--host=0.0.0.0"))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}" in fails(call(serve.main, trained, f"--port={port}"))


def test_the_real_command_serves_real_models_to_whoever_has_the_key(trained, acoustic):
    with Fork("serve.py", trained, acoustic, "--port=0", VOXLOOP_API_KEY="secret") as server:
        wait_until(lambda: "Listening" in server.output or not server.process.is_alive())
        address = re.search(r"http://127.0.0.1\S+", server.output)[0]
        with pytest.raises(openai.AuthenticationError):
            client_of(address, "wrong").models.list()
        client = client_of(address, "secret")
        for model in client.models.list():
            fields = REQUEST | {"model": model.id, "response_format": "wav"}
            audio, _ = soundfile.read(io.BytesIO(client.audio.speech.create(**fields).content))
            assert audio.std() > 0.01
        assert model.id == "run-2"
        os.kill(server.process.pid, signal.SIGINT)
        assert server.wait() == 0
        assert "Traceback" not in server.output
