import pickle
import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.cache import LostInWorkerError
from data.speechlm.documents import read_documents
from data.speechlm.packing import MixedPlan, packed
from data.speechlm.token_files import TokenFile
from data.speechlm.vocabulary import SPEECH_END, TokenRow, Vocabulary, plain_tokenizer
from utils.errors import UserError

VOCABULARY = Vocabulary(plain_tokenizer(), [5, 5, 5])


def plan(lengths, sources, **settings):
    defaults = {"batch_size": None, "batch_tokens": 1400, "packs": True, "group_by_length": True}
    return MixedPlan(np.array(lengths), sources, batches_per_step=2, seed=0, **defaults | settings)


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_text_survives_the_plain_tokenizer_and_never_becomes_speech(text):
    prompt = VOCABULARY.prompt(text + SPEECH_END)
    assert VOCABULARY.tokenizer.decode(prompt[1:-1]) == text + SPEECH_END
    assert not set(prompt[1:-1]) & set(VOCABULARY.added)


def test_a_transcribed_row_bears_loss_on_its_speech_and_its_end():
    codes = np.array([[0, 1, 2], [4, 4, 0]])
    tokens, prompt, frames = VOCABULARY.transcribed("hi", "ann", codes)
    decode = VOCABULARY.tokenizer.decode
    assert decode(tokens[:prompt]) == "<|text_start|>ann: hi<|speech_start|>"
    speech = "<|s0_0|><|s1_1|><|s2_2|><|s0_4|><|s1_4|><|s2_0|><|speech_end|>"
    assert (decode(tokens[prompt:]), frames) == (speech, 2)
    assert (VOCABULARY.codes(tokens[prompt:-1]) == codes).all()


@given(st.integers(1, 200), st.integers(4, 50))
def test_windows_predict_every_token_once_and_fit(length, max_tokens):
    codes = np.random.default_rng(length).integers(0, 5, (length, 3))
    text = "".join(map(str, codes[:, 0]))
    whole = [*VOCABULARY.tokenizer(text)["input_ids"][1:], VOCABULARY.tokenizer.eos_token_id]
    for rows, expected in (
        (VOCABULARY.untranscribed(codes, max_tokens), VOCABULARY.speech(codes)),
        (VOCABULARY.document(text, max_tokens), whole),
    ):
        assert [token for row in rows for token in row.tokens[row.prompt_length :]] == expected
        assert all(row.prompt_length < len(row.tokens) <= max_tokens for row in rows)


def test_a_token_file_is_written_once_mapped_and_mended(tmp_path):
    rows = [[TokenRow(range(5000), 1, 0), TokenRow([7, 8], 1, 0)], [TokenRow([9], 1, 3)]]
    calls = []
    for _ in range(2):
        file = TokenFile(tmp_path / "rows", lambda: calls.append(1) or rows)
    assert isinstance(file[1], np.memmap)
    assert (len(calls), file[1].tolist(), file.origins.tolist()) == (1, [7, 8], [0, 0, 1])
    sent = pickle.dumps(file)
    assert len(sent) < 2000
    assert pickle.loads(sent)[2].tolist() == [9]
    for damaged in (b"cut", bytes(4 * 5003)):
        (tmp_path / "rows/tokens.int32").write_bytes(damaged)
        assert TokenFile(tmp_path / "rows", lambda: rows)[2].tolist() == [9]

    file = TokenFile(tmp_path / "rows", lambda: rows)
    shutil.rmtree(tmp_path / "rows")
    assert file[2].tolist() == [9]
    with pytest.raises(LostInWorkerError):
        pickle.loads(sent)[2]


@given(st.lists(st.integers(1, 120), min_size=1, max_size=80))
def test_packing_keeps_each_row_once_and_within_the_budget(lengths):
    lengths = np.array(lengths)
    batches = packed(np.arange(len(lengths)), lengths, 100)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(lengths[batch].sum() <= 100 or len(batch) == 1 for batch in batches)


def test_batches_are_nearly_full():
    lengths = np.random.default_rng(0).integers(120, 600, 1000)
    batches = plan(lengths, [(1000, 1)]).batches(0)
    assert lengths.sum() / len(batches) > 0.93 * 1400


@pytest.mark.parametrize("settings", [{}, {"packs": False}, {"batch_size": 3}])
def test_a_weight_is_a_number_of_passes_and_its_fraction_takes_turns(settings):
    mixed = plan([100] * 30, [(10, 2), (20, 0.5)], **settings)
    halves = set()
    for epoch in range(12):
        assert len(mixed.batches(epoch)) % 2 == 0
        seen = Counter(row for batch in mixed.batches(epoch) for row in batch)
        assert [seen[row] for row in range(10)] == [2] * 10
        assert sorted(seen[row] for row in range(10, 30)) == [0] * 10 + [1] * 10
        halves |= seen.keys()
    assert len(halves) == 30


def test_starting_at_a_late_step_plans_that_epoch_alone():
    mixed = plan(range(100, 200), [(100, 1)])
    mixed.start_at(100_000, 2)
    first = list(islice(mixed, 2))
    assert mixed.batches.cache_info().misses == 1
    assert first == mixed.batches(100_000)[4:6]


def test_documents_are_paragraphs_or_records_and_faults_are_named(tmp_path):
    (tmp_path / "a.txt").write_bytes("One\r\nline.\r\n \r\n\r\nTwo é".encode("utf-16"))
    (tmp_path / "b.jsonl").write_text('\n{"text": "Three\\nmore", "id": 1}\n')
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    found = [("a.txt:1", "One\nline."), ("a.txt:5", "Two é"), ("b.jsonl:2", "Three\nmore")]
    assert read_documents(tmp_path) == found
    for bad in ('{"txt": "a"}', '{"text": 3}', "[1]", '{"text": "a', '{"text": "\\ud800"}', "null"):
        (tmp_path / "b.jsonl").write_text(f'{{"text": "a"}}\n{bad}\n')
        with pytest.raises(UserError, match=r"b\.jsonl, line 2"):
            read_documents(tmp_path)
    (tmp_path / "c.pdf").touch()
    with pytest.raises(UserError, match=r"c\.pdf"):
        read_documents(tmp_path)
