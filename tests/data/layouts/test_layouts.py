import json

import pytest

from data.layouts.detect import read_corpus
from data.naming import with_speakers, with_unique_ids, without_repeats
from data.rows import Row, kind_of
from utils.errors import UserError
from utils.settings import DatasetSettings


def build(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(*corpora):
    rows = [row for corpus in corpora for row in read_corpus(corpus, DatasetSettings())]
    return with_speakers(with_unique_ids(without_repeats(rows)))


def found(rows):
    return [
        (row.id, row.speaker, row.text) if isinstance(row, Row) else (row.id, kind_of(row.reason))
        for row in rows
    ]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


LAYOUTS = {
    "style-bert-vits2": (
        {"esd.list": "calm/a.wav|ann|EN|Hi there.", "raw/calm/a.flac": ""},
        [("a", "ann", "Hi there.")],
    ),
    "sidecars": (
        {"a.wav": "", "A.TXT": "Hi\r\nthere.".encode("utf-16"), "b.mp3": "", "b.lab": "Yes."}
        | {"c.wav": "", "d.txt": "Lost.", "README.txt": "About", "._a.wav": ""}
        | {"e.wav": "", "e.lab": "#\n0.1 125 pau\n", "f.wav": "", "f.txt": b"caf\xe9"},
        [
            ("a", "default", "Hi there."),
            ("b", "default", "Yes."),
            ("c", "no transcript"),
            ("e", "no transcript"),
            ("f", "unreadable transcript"),
            ("d", "missing audio"),
        ],
    ),
    "a folder per speaker": (
        {"ann/wavs/1.wav": "", "ann/wavs/1.txt": "One.", "bob/1.wav": "", "bob/1.txt": "Two."},
        [("ann_1", "ann", "One."), ("bob_1", "bob", "Two.")],
    ),
    "libritts": (
        {
            "dev-clean/84/12/84_12_0.wav": "",
            "dev-clean/84/12/84_12_0.original.txt": "Dr. X",
            "dev-clean/84/12/84_12_0.normalized.txt": "Doctor X",
            "dev-clean/84/12/84_12.trans.tsv": "84_12_0\tDr. X\tDoctor X",
            "SPEAKERS.txt": "84 | F",
        },
        [("84_12_0", "84", "Dr. X")],
    ),
    "vctk": (
        {"txt/p1/p1_001.txt": "Call her.", "txt/p1/p1_002.txt": "Lost."}
        | {
            f"wav48_silence_trimmed/{name}.flac": ""
            for name in ("p1/p1_001_mic1", "p1/p1_001_mic2", "p2/p2_001_mic1")
        },
        [
            ("p1_001_mic1", "p1", "Call her."),
            ("p1_002", "missing audio"),
            ("p2_001_mic1", "no transcript"),
        ],
    ),
    "festvox": (
        {"etc/txt.done.data": '( a "Say \\"hi\\"." )\nnonsense\n', "wav/a.wav": ""},
        [("a", "default", 'Say "hi".'), ("line 2", "unreadable line")],
    ),
    "common voice": (
        {"validated.tsv": 'client_id\tpath\tsentence\tage\nx\ta.mp3\t"Hi\t\ny\tb.mp3\tNo."\n'}
        | {"invalidated.tsv": "client_id\tpath\tsentence\nx\tc.mp3\tBad.\n"}
        | {f"clips/{name}.mp3": "" for name in "abc"},
        [("a", "x", '"Hi'), ("b", "y", 'No."')],
    ),
    "audio folder with splits": (
        {"train/metadata.csv": "file_name,transcription\na.wav,One.", "train/a.wav": ""}
        | {"test/metadata.jsonl": jsonl({"file_name": "a.wav", "text": "Two."}), "test/a.wav": ""},
        [("test_a", "default", "Two."), ("train_a", "default", "One.")],
    ),
    "nemo": (
        {
            "train_manifest.json": jsonl(
                {"audio_filepath": "a.wav", "text": "One.", "duration": 2, "speaker": 3},
                {"audio_filepath": "b.wav", "text": "Two.", "speaker": 3.0}
                | {"offset": 1.5, "duration": 2},
                {"audio_filepath": "b.wav", "speaker": 3},
                {"audio_filepath": "b.wav", "text": "Who?"},
            )
            + "{broken\n",
            "a.wav": "",
            "b.wav": "",
        },
        [
            ("a", "3", "One."),
            ("b_1500", "3", "Two."),
            ("b", "no transcript"),
            ("b", "no speaker"),
            ("line 5", "unreadable line"),
        ],
    ),
    "wav_path": (
        {"x.jsonl": jsonl({"wav_path": "a.wav", "transcript": "One.", "speaker_id": "s"})}
        | {"a.wav": ""},
        [("a", "s", "One.")],
    ),
    "kaldi": (
        {
            "wav.scp": "r1 audio/long.wav\nr2 flac -c -d -s audio/b.flac |\n"
            "r3 sox a.wav -t wav - speed 1.1 |\n",
            "segments": "u1 r1 0 1.5\nu2 r2 1.5 -1\nu3 r3 0 1\nu4 r1 3 2\nu5 r1 4 5\n",
            "text": "u1 One.\nu2\tTwo.\nu3 Three.\nu4 Four.\nu6 Six.\n",
            "utt2spk": "u1 ann\nu2 Ann\nu3 bob\nu4 bob\n",
        }
        | {"audio/long.wav": "", "audio/b.flac": "", "a.wav": ""},
        [
            ("u1", "ann", "One."),
            ("u2", "ann", "Two."),
            ("u3", "missing audio"),
            ("u4", "bad segment"),
            ("u6", "bad segment"),
            ("u5", "no transcript"),
        ],
    ),
    "sidecars with twins and labels": (
        {"a.mp3": "", "a.wav": "", "a.txt": "One."}
        | {"b.wav": "", "b.lab": "0.000\t2.500\thh"}
        | {"runs/x/train.log": "", "runs/x/train_data/report.html": "", "runs/x/samples/s.wav": ""},
        [("a", "duplicate"), ("a", "default", "One."), ("b", "no transcript")],
    ),
    "texts in a folder of their own": (
        {"txt/a.txt": "One.", "wavs/a.wav": "", "wavs_old/b.wav": ""},
        [("a", "default", "One.")],
    ),
    "two of our manifests": (
        {
            f"{n}/manifest.jsonl": jsonl({"audio": f"{n}.wav", "text": "Hi.", "speaker": "default"})
            for n in "ab"
        }
        | {"a/a.wav": "", "b/b.wav": ""},
        [("a", "a", "Hi."), ("b", "b", "Hi.")],
    ),
    "notes above the clips": (
        {"todo.txt": "Recorded in May.\na is noisy\nBuy a stand."}
        | {"wavs/a.wav": "", "wavs/a.txt": "Hi."},
        [("a", "default", "Hi.")],
    ),
    "a list with any name": (
        {"lines.txt": "a|One.\na.wav|Again.", "notes.txt": "Recorded in May, at home."}
        | {"wavs/a.wav": ""},
        [("a", "default", "One."), ("a", "duplicate")],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_detected(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    assert found(read(build(tmp_path, files))) == expected


def test_segments_and_normalised_text_are_kept(tmp_path):
    kaldi = read(build(tmp_path / "k", LAYOUTS["kaldi"][0]))
    assert [row.span for row in kaldi[:2]] == [(0, 1.5), (1.5, None)]
    assert read(build(tmp_path / "n", LAYOUTS["nemo"][0]))[1].span == (1.5, 3.5)
    assert read(build(tmp_path / "l", LAYOUTS["libritts"][0]))[0].spoken == "Doctor X"


def test_corpora_combine_and_only_colliding_ids_are_prefixed(tmp_path):
    build(tmp_path / "ann", {"metadata.csv": "a|One.\nb|Two.", "wavs/a.wav": "", "wavs/b.wav": ""})
    build(tmp_path / "bob", {"metadata.csv": "A|Three.\nann_a|Four.", "A.wav": "", "ann_a.wav": ""})
    expected = [
        ("2_ann_a", "ann", "One."),
        ("b", "ann", "Two."),
        ("bob_A", "bob", "Three."),
        ("ann_a", "bob", "Four."),
    ]
    assert found(read(tmp_path / "ann", tmp_path / "bob")) == expected
    assert found(read(tmp_path)) == expected


def test_a_list_may_lie_below_the_folder_that_its_paths_start_from(tmp_path):
    build(tmp_path, {"filelists/train.txt": "wavs/a.wav|One.", "wavs/a.wav": ""})
    assert read(tmp_path / "filelists" / "train.txt")[0].audio == tmp_path / "wavs" / "a.wav"


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ({}, "absent", "does not exist"),
        ({}, ".", "no clips in"),
        ({"a.wav": ""}, ".", "--transcribe"),
        ({"a.wav": ""}, "a.wav", "--transcribe"),
        ({"a.wav": "", "list.xlsx": "PK"}, ".", r"Save list\.xlsx as CSV"),
        (
            {"a.wav": "", "x.txt": "a|One.", "y.txt": "a|Two."},
            ".",
            r"several lists: x\.txt, y\.txt",
        ),
        ({"a.wav": "", "x.txt": b"a|Caf\xe9."}, ".", r"x\.txt, line 1.*dataset_params\.encoding"),
        ({"m.jsonl": jsonl({"format_version": 99})}, "m.jsonl", "format version 99"),
    ],
)
def test_what_is_no_corpus_is_explained(tmp_path, files, name, expected):
    with pytest.raises(UserError, match=expected):
        read(build(tmp_path, files) / name)


def test_links_that_lead_in_a_circle_are_passed_over_or_explained(tmp_path):
    files = {"mine/a.wav": "", "mine/a.txt": "One.", "mine/b.wav": ""}
    corpus = build(tmp_path, files | {"other/c.wav": "", "other/c.txt": "Not mine."}) / "mine"
    for name, target in {"self": "self", "here": ".", "above": "..", "b.txt": "b.txt"}.items():
        (corpus / name).symlink_to(target)
    assert found(read(corpus)) == [("a", "default", "One."), ("b", "unreadable transcript")]
    with pytest.raises(UserError, match=r"Cannot read the corpus .*self: .*links"):
        read(corpus / "self")
    (corpus / "metadata.csv").symlink_to("metadata.csv")
    with pytest.raises(UserError, match=r"Cannot read .*metadata\.csv: .*links"):
        read(corpus)


RECORDS = [{"audio": "a.wav", "text": f"Say {n}. " * 9, "offset": n} for n in range(1500)]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=1),
        json.dumps({"name": "mine", "tags": ["x"], "clips": RECORDS}),
        json.dumps(dict(enumerate(RECORDS)), indent=1),
        jsonl(RECORDS[:700], RECORDS[700:]),
        jsonl(RECORDS[0] | {"samples": [0.5] * 50_000}, *RECORDS[1:]),
    ],
    ids=["one line", "indented", "wrapped", "by id", "joined arrays", "a long line"],
)
def test_json_is_read_however_it_is_laid_out(tmp_path, content):
    rows = read(build(tmp_path, {"clips.json": content, "a.wav": ""}))
    assert [row.text for row in rows] == [record["text"].strip() for record in RECORDS]


@pytest.mark.parametrize("depth", [2, 900, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"path":', "}")])
def test_deeply_nested_json_costs_only_its_line(tmp_path, depth, opening, closing):
    nested = f'{{"audio": "a.wav", "text": {opening * depth}"Hi."{closing * depth}}}\n'
    content = nested + jsonl({"audio": "a.wav", "text": "One."})
    deep, plain = read(build(tmp_path, {"metadata.jsonl": content, "a.wav": ""}))
    assert (kind_of(deep.reason), plain.text) == ("unreadable line", "One.")


def test_json_numbers_are_never_rounded(tmp_path):
    speakers = ["1234567.0", "1234568.0", "1234567", "12345678901234567891.0", "1.10", "1.1"]
    speakers += ['{"name": "ann"}', '{"id": 7}']
    lines = (
        f'{{"audio": "a.wav", "offset": {n}, "text": 3141592.65, "speaker": {speaker}}}\n'
        for n, speaker in enumerate(speakers)
    )
    rows = read(build(tmp_path, {"metadata.jsonl": "".join(lines), "a.wav": ""}))
    expected = ["1234567", "1234568", "1234567", "12345678901234567891", "1.10", "1.1", "ann", "7"]
    assert [row.speaker for row in rows] == expected
    assert rows[0].text == "3141592.65"


@pytest.mark.parametrize(
    ("name", "clips", "speakers"),
    [
        ("LJSpeech-1.1", 100, 1),
        ("kathleen", 1132, 1),
        ("kathleen/data", 1132, 1),
        ("cmu_arctic", 600, 2),
        ("emodb", 155, 4),
    ],
)
def test_real_corpora_are_read_whole(speech, name, clips, speakers):
    rows = read(speech / name)
    assert len({row.id for row in rows if isinstance(row, Row)}) == len(rows) == clips
    assert len({row.speaker for row in rows}) == speakers
    assert not any("original_48k" in str(row.audio) for row in rows)
