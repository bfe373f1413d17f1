"""Each job of the page, through a real browser and the real command."""

import http.server
import re
import shutil
import signal
import threading
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import psutil
import pytest
import soundfile
from browsers import chromium, serving, wait_until
from forks import Fork
from reviews import contents_of
from scipy.signal import correlate
from support import (
    RATE,
    call,
    fails,
    read_lines,
    spoken,
    succeeds,
    train,
    training_arguments,
    write_clip,
    write_corpus,
)

import serve
from data.audio.conversion import resample, to_pcm16
from data.demo import SENTENCES
from utils.dictionaries import read_dictionary

expect = pytest.importorskip("playwright.sync_api", reason="needs requirements-dev.txt").expect

MICROPHONE_RATE = 44100  # that of Chromium's stand-in device
SAID = "Good morning."
BLOCKS_TO_MID_WORD = 18  # of 1,024 samples each
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    """It plays from its start whenever it is opened.

    On a busy machine, a take begins most of a second after that, so the speech comes much later.
    """
    silences = 3 * MICROPHONE_RATE, 10 * MICROPHONE_RATE
    audio = np.pad(resample(spoken(SAID), RATE, MICROPHONE_RATE), silences)
    audio += np.random.default_rng(0).normal(0, 1e-4, len(audio))
    file = tmp_path_factory.mktemp("microphone") / "said.wav"
    soundfile.write(file, to_pcm16(audio), MICROPHONE_RATE)
    return file


@pytest.fixture(scope="module")
def browser(microphone):
    with chromium(microphone) as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    """No tab may raise an error, or ask anything of another machine."""
    faults = []
    with ExitStack() as stack:

        def open_tab(address, permissions=("microphone",), script=None):
            context = browser.new_context(permissions=permissions)
            stack.callback(context.close)
            tab = context.new_page()
            tab.set_default_timeout(30_000)
            tab.on("pageerror", faults.append)
            tab.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
            if script:
                tab.add_init_script(script)
            tab.goto(address)
            return tab

        yield open_tab
    assert not faults


def button(area, name):
    return area.get_by_role("button", name=name, exact=True)


def fits_a_phone(tab):
    tab.set_viewport_size({"width": 320, "height": 640})
    fits = tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.set_viewport_size({"width": 1280, "height": 720})
    return fits


# The page sets its meter once for each block of samples. Following those, and not a clock, finds
# the same moment of the speech however busy the machine is.
FOLLOW_THE_SPEECH = """(meter, stopsAfterBlocks) => {
    let spokenBlocks = 0;
    window.speechIsOver = new Promise(resolve => {
        const observer = new MutationObserver(() => {
            if (spokenBlocks === 0 && meter.ariaValueNow <= -20) return;
            spokenBlocks += 1;
            if (spokenBlocks === stopsAfterBlocks) document.querySelector("#take").click();
            else if (meter.ariaValueNow >= -45) return;
            observer.disconnect();
            resolve();
        });
        observer.observe(meter, {attributeFilter: ["aria-valuenow"]});
    });
}"""


def record(tab, key="Space", stops_after_blocks=None):
    """Leaving the view closes the microphone, so that the take hears its file from the start."""
    for view in ("Listen", "Record"):
        tab.get_by_role("link", name=view, exact=True).click()
    expect(tab.locator("#prompt")).to_be_visible()
    tab.locator("#meter").evaluate(FOLLOW_THE_SPEECH, stops_after_blocks)
    tab.keyboard.press(key)
    tab.evaluate("speechIsOver")
    if stops_after_blocks is None:
        expect(tab.locator("#take-state")).to_have_text("Recording")
        tab.keyboard.press("Space")


@contextmanager
def answering_late(tab, address):
    """The server answers at once, but the tab hears of it only after the block."""
    held = []
    tab.route(address, lambda route: held.append((route, route.fetch())), times=1)
    yield
    ((route, answer),) = held
    with tab.expect_request_finished(lambda request: request == route.request):
        route.fulfill(response=answer)


def warns_before_closing(tab):
    return not tab.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_takes_are_exact_outlast_a_kill_and_train(open_tab, microphone, tmp_path):
    corpus = tmp_path / "corpus"
    script = tmp_path / "script.txt"
    script.write_text(f"{SAID}\n\nGood evening.\n\n{MARKUP}\n")
    with serving("--corpus", corpus, "--script", script) as server:
        tab = open_tab(server.address)
        expect(tab.locator("#prompt")).to_have_text(SAID)
        expect(tab.locator("#record-view code")).to_contain_text(f"train_data={corpus}")
        assert not corpus.exists()
        assert fits_a_phone(tab)
        with answering_late(tab, "**/api/recording?"):  # with a list of takes that lacks this one
            record(tab)
            expect(tab.locator("#take-state")).to_have_text("Saved")
        tab.keyboard.press("h")
        expect(button(tab, "Hear")).to_have_attribute("aria-pressed", "true")
        tab.keyboard.press("n")
        expect(tab.locator("#prompt")).to_have_text("Good evening.")

    # The server was killed. The next take waits in the tab until there is one again.
    record(tab)
    expect(tab.locator("#take-state")).to_have_text("Not saved")
    expect(tab.locator("#offline")).to_contain_text("Start serve.py again")
    with serving("--corpus", corpus, "--script", script, port=server.port) as server:
        expect(tab.locator("#offline")).to_be_empty()
        button(tab, "Save again").click()
        expect(tab.locator("#take-state")).to_have_text("Saved")
        tab.close()
        tab = open_tab(server.address)
        expect(tab.locator("#prompt")).to_have_text(MARKUP)
        seconds = sum(soundfile.info(file).duration for file in corpus.glob("wavs/*"))
        expect(tab.locator("#minutes")).to_have_text(f"0 min {int(seconds)} s")

    played, _ = soundfile.read(microphone)
    take, rate = soundfile.read(corpus / "wavs/take_0001.wav")
    start = correlate(played, take, "valid").argmax()
    assert rate == MICROPHONE_RATE
    # A busy machine may drop a block, so most samples must match, and not all.
    assert np.median(np.abs(take - played[start : start + len(take)])) < 2**-15

    succeeds(train(corpus, tmp_path / "run", "max_steps=1", "validate_every=null"))
    manifest = read_lines(tmp_path / "run/train_data/manifest.jsonl")
    assert [clip["text"] for clip in manifest] == [SAID, "Good evening."]
    assert read_lines(tmp_path / "run/metrics.jsonl")[-1]["step"] == 1


def test_recording_says_what_to_do_when_it_cannot_go_on(open_tab, tmp_path):
    with serving("--corpus", tmp_path / "corpus") as server:
        no_device = """navigator.mediaDevices.getUserMedia =
            () => Promise.reject(new DOMException("", "NotFoundError"))"""
        no_tls = "delete Navigator.prototype.mediaDevices"
        for options, advice in [
            ({"permissions": []}, "Allow it in the site settings"),
            ({"script": no_device}, "Plug one in"),
            ({"script": no_tls}, "over HTTPS"),
        ]:
            tab = open_tab(server.address, **options)
            button(tab, "Record").click()
            expect(tab.locator("#take-notice")).to_contain_text(advice)
        for address, advice in [
            ("#review", "There are no clips yet"),
            ("#listen", "No voice is loaded"),
            ("#listen/training", "No run is open"),
            ("#listen/blind", "needs two voices"),
        ]:
            tab.goto(server.address + address)
            expect(tab.get_by_role("heading", name=advice)).to_be_visible()

        tab = open_tab(server.address)
        tab.get_by_text("Read your own text").click()
        tab.get_by_label("Your text").fill(SAID)
        button(tab, "Use this text").click()
        expect(tab.locator("#prompt")).to_have_text(SAID)
        process = psutil.Process(server.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (20_000, limits[1]))
        record(tab)
        expect(tab.locator("#take-notice")).to_contain_text("Make room on that disk")
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        button(tab, "Save again").click()
        expect(tab.locator("#take-state")).to_have_text("Saved")
        tab.keyboard.press("r")
        expect(tab.locator("#take-state")).to_have_text("Recording")
        tab.keyboard.press("Escape")
        expect(tab.locator("#take-state")).to_have_text("Saved")
        tab.get_by_label("Microphone", exact=True).select_option(index=2)
        expect(tab.locator("#take-notice")).to_contain_text("Speak as you will read")
        chosen = tab.get_by_label("Microphone", exact=True).input_value()
        record(tab, "r", stops_after_blocks=BLOCKS_TO_MID_WORD)
        expect(tab.get_by_label("Microphone", exact=True)).to_have_value(chosen)
        expect(tab.locator("#take-notice")).to_contain_text("Cut off: it ends in the middle")
    assert (tmp_path / "corpus/metadata.csv").read_text() == f"take_0002|{SAID}\n"


def test_a_review_in_two_tabs_reaches_training_and_keeps_the_files(open_tab, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=4)
    soundfile.write(corpus / "wavs/clip2.wav", (20 * spoken(SENTENCES[2])).clip(-1, 1), RATE)
    write_clip(corpus / "wavs/<i>x.wav", SENTENCES[4])
    with (corpus / "metadata.csv").open("a") as listing:
        listing.write(f"<i>x|{MARKUP}\nabsent|It has no file.\n")
    files = contents_of(corpus)

    def card(tab, name):
        return tab.locator(".clip").filter(has=tab.get_by_role("heading", name=name, exact=True))

    def saves(clip, message):
        expect(clip.locator(".save-notice")).to_contain_text(message)

    with serving("--corpus", corpus) as server:
        tab = open_tab(server.address)
        expect(card(tab, "absent")).to_contain_text("Mend metadata.csv, line 6")
        assert tab.locator(".clip h2").all_inner_texts()[:3] == ["<i>x", "absent", "clip2"]
        expect(card(tab, "clip2")).to_contain_text("Clipped")
        expect(card(tab, "<i>x").get_by_label("Transcript")).to_have_value(MARKUP)
        assert tab.locator("main img, main i").count() == 0
        assert fits_a_phone(tab)

        other_tab = open_tab(server.address)
        card(other_tab, "<i>x").get_by_label("Transcript").fill("From the other tab.")
        card(tab, "<i>x").get_by_label("Transcript").fill(SENTENCES[4])
        tab.keyboard.press("Enter")
        saves(card(tab, "<i>x"), "The text is saved")
        other_tab.keyboard.press("Enter")
        saves(card(other_tab, "<i>x"), "Your text was: From the other tab.")
        expect(card(other_tab, "<i>x").get_by_label("Transcript")).to_have_value(SENTENCES[4])
        other_tab.get_by_role("radio", name="Left out").check()
        expect(other_tab.locator("#list-notice")).to_contain_text("Save or drop the change")
        button(other_tab, "Drop my change").click()
        button(other_tab, "List them").click()
        expect(other_tab.locator("#clip-range")).to_contain_text("No clip matches")
        expect(card(tab, "<i>x")).not_to_contain_text("Impossible speaking rate")

        trimmed = card(tab, "clip0")
        button(trimmed, "Play").click()
        expect(button(trimmed, "Play")).to_have_attribute("aria-pressed", "true")
        trimmed.get_by_label("Trim the start").fill("0.04")
        tab.keyboard.press("ArrowRight")
        saves(trimmed, "The trim is saved")
        expect(trimmed).to_contain_text("trimmed to 0.05")
        # A handle that is let go where it began sends no "change", and leaves nothing to save.
        trimmed.get_by_label("Trim the start").dispatch_event("input")
        assert warns_before_closing(tab)
        trimmed.get_by_label("Trim the start").dispatch_event("pointerup")
        wait_until(lambda: not warns_before_closing(tab))

        assert contents_of(corpus).items() >= files.items()
        write_clip(corpus / "wavs/late.wav", SENTENCES[5])
        with (corpus / "metadata.csv").open("a") as listing:
            listing.write(f"late|{SENTENCES[5]}\n")
        files |= {name: (corpus / name).read_bytes() for name in ("metadata.csv", "wavs/late.wav")}
        for name in ("clip2", "clip3"):
            button(card(tab, name), "Leave out").click()
            saves(card(tab, name), "Left out")
        expect(tab.locator("#list-notice")).to_contain_text("1 more clip can be listed")
        button(tab, "List them").click()
        expect(card(tab, "late")).to_be_visible()

        tab.route("**/audio?*", lambda route: route.abort())
        tab.reload()
        tab.get_by_role("radio", name="Left out").check()
        expect(tab.locator(".clip h2")).to_have_text(["clip2", "clip3"])
    tab.unroute("**/audio?*")

    # Without the server, the sound fails too, which must not hide that the change is unsaved.
    unsaved = card(tab, "clip3")
    button(unsaved, "Undo").click()
    saves(unsaved, "Not saved")
    button(unsaved, "Play").click()
    expect(unsaved.locator(".audio-notice")).to_contain_text("The sound did not load")
    saves(unsaved, "Not saved")
    with serving("--corpus", corpus, port=server.port):
        button(unsaved.locator(".save-notice"), "Try again").click()
        saves(unsaved, "Undone")
        button(unsaved, "Play").click()
        expect(unsaved.get_by_label("Trim the start")).to_be_enabled()
        expect(unsaved.locator(".audio-notice")).to_be_empty()

    assert contents_of(corpus).keys() - files.keys() == {"review.journal"}
    assert contents_of(corpus).items() >= files.items()
    succeeds(train(corpus, tmp_path / "run", "max_steps=1", "validate_every=null"))
    clips = {clip["id"]: clip for clip in read_lines(tmp_path / "run/train_data/manifest.jsonl")}
    assert clips.keys() == {"clip0", "clip1", "clip3", "<i>x", "late"}
    assert (clips["<i>x"]["text"], clips["clip0"]["offset"]) == (SENTENCES[4], 0.05)


@pytest.fixture(scope="module")
def listening(trained, corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("listening")
    run = shutil.copytree(trained, folder / "run")
    with serving(run, "--corpus", corpus, cwd=folder) as server:
        server.run = run
        server.choices = folder / "runs/choices.jsonl"
        yield server


def test_a_voice_speaks_with_its_speaker_speed_and_mended_words(open_tab, listening):
    tab = open_tab(listening.address + "#listen")

    def downloaded(link):
        with tab.expect_download() as download:
            tab.get_by_role("link", name=link).click()
        return download.value.path()

    def seconds_after(press):
        before = tab.locator("#spoken").get_attribute("src") or ""
        button(tab, press).click()
        expect(tab.locator("#spoken")).to_have_attribute("src", re.compile(f"^(?!{before}$)blob"))
        return soundfile.info(downloaded("Download WAV")).duration

    tab.get_by_role("textbox", name="Text", exact=True).fill("Ask the XQ team about it today.")
    tab.locator("#speak").get_by_label("Speaker").select_option("ann")
    with tab.expect_request("**/api/speech?") as request:
        usual = seconds_after("Speak")
    assert request.value.post_data_json["voice"]["speaker"] == "ann"
    tab.get_by_label("Speed").fill("0.5")
    slow = seconds_after("Speak")
    assert slow > 1.2 * usual

    tab.get_by_label("Word", exact=True).fill("XQ")
    tab.get_by_label("Say it as").fill("/NO/")
    button(tab, "Mend and hear").click()
    expect(tab.locator("#mend-notice")).to_contain_text("must be IPA")
    respelling = 'extraordinarily "quiet" and unquestionably quarrelsome quartermaster'
    tab.get_by_label("Say it as").fill(respelling)
    assert seconds_after("Mend and hear") > 1.5 * slow
    assert fits_a_phone(tab)
    tab.reload()
    assert read_dictionary(downloaded("download the dictionary")) == {"XQ": respelling}


def test_blind_choices_are_stored_and_counted_for_the_voice_that_was_heard(open_tab, listening):
    tab = open_tab(listening.address + "#listen/blind")
    one, other = (tab.get_by_role("group", name=name) for name in ("One voice", "The other"))
    other.get_by_label("Voice").select_option("run, step 6")
    button(tab, "Start").click()
    expect(tab.locator("#blind-notice")).to_contain_text("the same voice")

    one.get_by_label("Voice").select_option("run, step 2")
    tab.get_by_text("Use your own sentences").click()
    tab.get_by_label("One on each line").fill("One.\nTwo.\nSix.")
    with tab.expect_response("**/api/blind/trial?") as response:
        button(tab, "Start").click()
    assert response.value.json().keys() == {"trial", "text", "audio"}
    for number, answer in enumerate("abn", start=1):
        expect(tab.locator("#trial-number")).to_have_text(f"Pair {number} of 3")
        expect(button(tab, "A is better")).to_be_disabled()
        for key in "12":
            tab.keyboard.press(key)
            expect(tab.locator("#trial [aria-pressed=true]")).to_have_count(0)
        expect(button(tab, "A is better")).to_be_enabled()
        tab.keyboard.press(answer)
    expect(tab.locator("#result-verdict")).to_contain_text("too few")

    choices = read_lines(listening.choices)
    assert sorted(choice["text"] for choice in choices) == ["One.", "Six.", "Two."]
    assert [choice["preferred"] for choice in choices] == ["first", "second", "neither"]
    wins = sum("step 2" in choice[choice["preferred"]]["name"] for choice in choices[:2])
    interval = ["0% to 84%", "1% to 99%", "16% to 100%"][wins]
    expect(tab.locator("#result-words")).to_contain_text(
        f"step 2 is {50 * wins}%, with a 95% confidence interval of {interval}"
    )
    assert fits_a_phone(tab)


def test_each_voice_is_played_first_about_as_often(listening):
    voices = [{"model": "run", "speaker": speaker} for speaker in ("ann", "bob")]
    before = len(read_lines(listening.choices)) if listening.choices.exists() else 0
    with httpx.Client(base_url=listening.address + "api/blind", trust_env=False) as client:
        for _ in range(30):
            trial = client.post("trial", json={"voices": voices, "sentences": ["A."]}).json()
            answer = {"trial": trial["trial"], "preferred": "first"}
            assert client.post("choice", json=answer).is_success
        assert client.post("choice", json=answer).status_code == 409
        result = client.post("result", json={"voices": voices}).json()
    assert result["wins"] + result["losses"] == 30
    assert min(result["wins"], result["losses"]) >= 3  # by chance, it fails once in a million
    kept = listening.choices.read_text().splitlines(keepends=True)[:before]
    listening.choices.write_text("".join(kept))


def test_a_blind_result_outlasts_the_save_that_was_heard(listening):
    voices = [{"model": "run", "step": step} for step in (4, 6)]
    with httpx.Client(base_url=listening.address + "api/blind", trust_env=False) as client:
        assert client.post("trial", json={"voices": voices, "sentences": ["A."]}).is_success
        shutil.rmtree(listening.run / "checkpoints/step_4")
        assert "no longer has step 4" in client.post("trial", json={"voices": voices}).text
        result = client.post("result", json={"voices": voices}).json()
    assert [name.rpartition(", ")[2] for name in result["names"]] == ["step 4", "step 6"]


def test_a_run_is_followed_from_before_its_first_save(open_tab, corpus, tmp_path):
    run = tmp_path / "run"
    settings = "max_steps=100000", "save_every=100000", "validate_every=3", "validation_samples=1"
    with Fork("train_vits.py", *training_arguments(corpus, run, *settings)) as training:
        wait_until(lambda: (run / "samples/step_3").exists() or not training.process.is_alive())
        trainer = psutil.Process(training.process.pid)
        trainer.suspend()  # which leaves the cores to the rest
        with serving(run) as server:
            tab = open_tab(server.address)
            expect(tab.locator("#run-state")).to_have_text("Training")
            expect(tab.locator("#run-words")).to_contain_text("left")
            expect(tab.locator("#scores")).to_contain_text("Validation loss")
            trainer.send_signal(signal.SIGTERM)
            trainer.resume()
            training.wait()
            step = read_lines(run / "metrics.jsonl")[-1]["step"]
            expect(tab.locator("#run-state")).to_have_text("Not training")
            expect(tab.locator("#run-step")).to_have_text(f"Step {step}")
            assert fits_a_phone(tab)

            def heard(name):
                with tab.expect_response("**/api/run/audio*") as response:
                    tab.get_by_role("button", name=name).click()
                assert response.value.ok
                return response.value.header_value("content-length")

            held_out = [c for c in read_lines(run / "train_data/manifest.jsonl") if c["held_out"]]
            expect(tab.locator("#sentence-text")).to_have_text(held_out[0]["text"])
            assert int(heard("Recording")) == 44 + 2 * len(spoken(held_out[0]["text"]))
            sample = next(run.glob("samples/step_0/*synthesised.wav"))
            assert int(heard("Step 0")) == sample.stat().st_size
            shutil.rmtree(run / f"samples/step_{step}", ignore_errors=True)
            assert int(heard(f"Step {step}")) > 1000  # which the save itself has spoken
            tab.get_by_role("link", name="Speak").click()
            expect(tab.locator("#speak-voice option").first).to_have_text(f"run, step {step}")


@contextmanager
def another_origin(page):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(page.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_origin_can_neither_read_nor_change_anything(open_tab, listening, corpus):
    api = listening.address + "api/"
    with httpx.Client(base_url=api, trust_env=False) as client:
        key = client.get("review/order", timeout=120).json()[0]
        for path in ("review/clips/..%2F..%2Fa/audio", "run?name=..", "recording/audio?name=../a"):
            assert client.get(path).is_client_error
        assert client.get(listening.address + "static/%2e%2e/site.py").status_code == 404
    attempts = """async ([api, key]) => {
        const change = {revision: 0, text: "Changed.", trim: null, verdict: null};
        const post = {method: "POST", mode: "no-cors", body: JSON.stringify(change)};
        const audio = new Audio(`${api}review/clips/${key}/audio`);
        return [
            await new Promise(end => {
                audio.onloadedmetadata = () => end(true);
                audio.onerror = () => end(false);
            }),
            await fetch(`${api}review/order`).then(() => true, () => false),
            await fetch(`${api}review/clips/${key}`, post).then(() => true, () => false),
        ];
    }"""
    with another_origin(f'<iframe src="{listening.address}"></iframe>') as address:
        tab = open_tab(address)
        assert tab.evaluate(attempts, [api, key]) == [False, False, False]
        assert tab.frames[1].locator("nav").count() == 0
    assert not (corpus / "review.journal").exists()


def test_with_a_key_the_page_asks_for_it(open_tab, corpus):
    with serving("--corpus", corpus, VOXLOOP_API_KEY="sécret") as server:
        assert httpx.get(server.address + "api/overview", trust_env=False).status_code == 401
        tab = open_tab(server.address + "#record")
        tab.get_by_label("Key").fill("wrong")
        tab.keyboard.press("Enter")
        expect(tab.locator("#key-notice")).to_contain_text("not the server's key")
        tab.get_by_label("Key").fill("sécret")
        tab.keyboard.press("Enter")
        expect(tab.locator("#record-trouble")).to_contain_text("another kind of corpus")


def test_arguments_that_cannot_work_are_refused_at_the_start(tmp_path):
    (tmp_path / "notes.txt").write_text("* * *\n")
    for arguments, cause in [
        (["--corpus", tmp_path / "absent.csv"], "does not exist"),
        (["--corpus", "hf://datasets/a/b"], "Download it"),
        (["--corpus", tmp_path, "--script", tmp_path / "notes.txt"], "holds no sentence"),
        (["--choices", tmp_path / "notes.txt"], "line 1 is not a JSON object"),
    ]:
        assert cause in fails(call(serve.main, *arguments))
