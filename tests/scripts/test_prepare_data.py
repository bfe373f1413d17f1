import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support import RATE, fails, prepare, read_lines, run, spoken, succeeds, train, write_corpus

from data.demo import SENTENCES

MARKUP = "<img src=x onerror=document.title=1></td><script>document.title=1</script> & {{ 7*7 }}"

# Added to a copy of the report, without its content policy: loads every player, then reports.
PROBE = """<script>
const load = player => new Promise(done => {
  player.onloadedmetadata = () => done(player.duration);
  player.onerror = () => done(null);
  player.preload = "metadata";
  player.load();
});
Promise.all([...document.querySelectorAll("audio")].map(load)).then(durations => {
  const found = {durations, title: document.title, text: document.body.innerText,
    elements: document.querySelectorAll("img, script").length,
    bars: [...document.querySelectorAll("rect")].filter(bar => bar.getBBox().height > 0).length};
  document.body.textContent = "FOUND" + JSON.stringify(found) + "FOUND";
});
</script>"""


@pytest.fixture
def faulty(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=6, speakers=["ann", "<b>bob</b>"])
    soundfile.write(corpus / "wavs/clip1.wav", np.zeros(2 * RATE), RATE)
    soundfile.write(corpus / "wavs/clip2.wav", np.clip(9 * spoken(SENTENCES[2]), -1, 1), RATE)
    (corpus / "wavs/clip4.wav").unlink()
    listed = (corpus / "metadata.csv").read_text().replace(SENTENCES[1], MARKUP)
    (corpus / "metadata.csv").write_text(listed)
    return corpus


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_script_writes_its_three_files_and_leaves_the_corpus_alone(faulty, tmp_path):
    before = files_in(faulty)
    output = run("prepare_data.py", faulty, "--out", tmp_path / "out")
    assert files_in(faulty) == before
    assert "Rejected 2: 1 silent, 1 missing audio" in output
    assert "Doubtful but kept 1: 1 clipped" in output
    assert len(output.splitlines()) < 16

    kept = read_lines(tmp_path / "out/manifest.jsonl")
    assert [row["id"] for row in kept] == ["clip0", "clip2", "clip3", "clip5"]
    assert kept[0] == {
        "id": "clip0",
        "audio": str(faulty / "wavs/clip0.wav"),
        "text": SENTENCES[0],
        "speaker": "ann",
        "language": None,
        "style": None,
        "seconds": round(len(spoken(SENTENCES[0])) / RATE, 3),
        "format_version": 1,
    }
    rejected = read_lines(tmp_path / "out/rejected.jsonl")
    source = str(faulty / "metadata.csv")
    places = [(row["id"], row["source"], row["line"]) for row in rejected]
    assert places == [("clip1", source, 2), ("clip4", source, 5)]


def test_a_manifest_reads_back_as_itself_and_trains(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    clip0, clip1 = {"audio_filepath": "wavs/clip0.wav"}, {"audio_filepath": "wavs/clip1.wav"}
    records = [
        clip0 | {"text": "No. 1 sang.", "normalized_text": "Number one sang."},
        clip1 | {"text": "Please.", "offset": 0, "duration": 0.8, "style": "calm"},
        clip1 | {"text": "My chair.", "offset": 1.0, "lang": "EN"},
    ]
    (corpus / "nemo.json").write_text("\n".join(map(json.dumps, records)))
    prepare(corpus / "nemo.json", "--out", tmp_path / "first")
    prepare(tmp_path / "first", "--out", tmp_path / "second")
    first = read_lines(tmp_path / "first/manifest.jsonl")
    assert [row["id"] for row in first] == ["clip0", "clip1", "clip1_1000"]
    assert first == read_lines(tmp_path / "second/manifest.jsonl")
    assert "Kept 3 clips" in train(tmp_path / "first", tmp_path / "run", "max_steps=1").output


def test_the_report_works_alone_in_a_real_browser(faulty, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    prepare(faulty, "--out", tmp_path / "out")
    shutil.rmtree(faulty)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    probed = tmp_path / "probed.html"
    probed.write_text(page.replace("default-src 'none';", "") + PROBE, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-sync disable-component-update virtual-time-budget=60000 dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    found = json.loads(html.unescape(dom.split("FOUND")[1]))

    assert found["title"].endswith("corpus report")
    assert found["elements"] == 1  # the probe itself
    expected = [MARKUP, "<b>bob</b>", "metadata.csv, line 5", "missing audio", "clipped"]
    for text in [*expected, "Symbol coverage"]:
        assert text in found["text"]
    assert found["durations"] == pytest.approx([2, len(spoken(SENTENCES[2])) / RATE], abs=0.15)
    assert found["bars"] >= 6


def test_failures_exit_with_their_cause(faulty, tmp_path):
    def error(*arguments):
        return fails(prepare(*arguments))

    assert "would write into the corpus" in error(faulty, "--out", faulty / "report")
    assert "would write into the corpus" in error(faulty / "metadata.csv", "--out", faulty)
    out = ("--out", tmp_path / "out")
    assert "No clip can be used" in error(faulty, *out, "--set", "dataset_params.max_seconds=0.5")
    assert len(read_lines(tmp_path / "out/rejected.jsonl")) == 6
    assert "would write into" in error(tmp_path / "out/manifest.jsonl", *out)
    (faulty / "metadata.csv").write_text("clip0|今日は晴れです。", encoding="utf-8")
    assert "Set text.language" in error(faulty, *out)
    assert "Set text.language" in train(faulty, tmp_path / "run", "max_steps=1").stderr
    assert prepare(faulty, *out, "--set", "text.phonemizer=characters").exit_code == 0


def test_a_missing_extra_gives_its_install_command(faulty, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "silero_vad", None)
    result = prepare(faulty, "--out", tmp_path / "out", "--transcribe")
    assert "-m pip install silero-vad" in result.stderr


def test_common_voice_mp3s_go_through(speech, tmp_path):
    corpora = speech / "common_voice_ja", speech / "common_voice_zh-CN"
    succeeds(prepare(*corpora, "--out", tmp_path, "--set", "text.phonemizer=characters"))
    kept = read_lines(tmp_path / "manifest.jsonl")
    assert len(kept) == 100
    assert {row["language"] for row in kept} == {"ja", "zh-cn"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_in_a_legacy_encoding_survive(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=1) / "wavs"
    name = os.fsdecode("录音".encode("gbk"))
    (corpus / "clip0.wav").rename(corpus / f"{name}.wav")
    (corpus / f"{name}.txt").write_text(SENTENCES[0])
    assert prepare(corpus, "--out", tmp_path / "out").exit_code == 0
    assert os.path.isfile(read_lines(tmp_path / "out/manifest.jsonl")[0]["audio"])


@pytest.mark.parametrize("layout", ["manifest", "list", "sidecars"])
def test_another_corpus_is_no_place_for_the_records(tmp_path, layout):
    other = write_corpus(tmp_path / "other")
    if layout != "list":
        (other / "metadata.csv").unlink()
    if layout == "manifest":
        (other / "manifest.jsonl").write_text('{"audio": "wavs/clip0.wav", "text": "Mine."}\n')
    if layout == "sidecars":
        (other / "wavs/clip0.txt").write_text("Mine.")
    before = files_in(other)
    assert str(other) in fails(prepare(write_corpus(tmp_path / "corpus"), "--out", other))
    assert files_in(other) == before


def test_records_are_renewed_until_the_user_edits_them(tmp_path):
    out = tmp_path / "out"
    succeeds(prepare(write_corpus(tmp_path / "first"), "--out", out))
    succeeds(prepare(write_corpus(tmp_path / "second", clips=2), "--out", out))
    assert len(read_lines(out / "manifest.jsonl")) == 2
    edited = (out / "manifest.jsonl").read_text().replace(SENTENCES[0], "Corrected.")
    (out / "manifest.jsonl").write_text(edited)
    assert "edited since: manifest.jsonl" in fails(prepare(tmp_path / "second", "--out", out))
    assert (out / "manifest.jsonl").read_text() == edited
