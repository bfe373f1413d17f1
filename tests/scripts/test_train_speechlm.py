import itertools
import json
import math
import re
import shutil

import pytest
import torch
import transformers
from forks import LAUNCH, run_on_two_forks
from run_folders import metrics, model_weights, same_at_step, same_tensors
from speech_lms import arguments, train, write_codec, write_text_model
from support import ROOT, call, fails, read_lines, run_forked, succeeds, write_clip, write_corpus

import synthesize
import train_speechlm
from data.demo import SENTENCES
from data.speechlm.vocabulary import Vocabulary, plain_tokenizer
from inference.speechlm.voice import SpeechLmVoice
from utils.model_folder import read_card, read_notes, read_tensors
from utils.run.schedules import learning_rate
from utils.run.settings import CosineSettings

CODEC = "model/codec.safetensors"
KINDS = "sources={talks: {kind: untranscribed, weight: 2}, books: {kind: text, weight: 0.5}}"
NOISY = "model.sizes.attention_dropout=0.1"
FIVE_STEPS = [NOISY, "max_steps=5", "save_every=3", "validate_every=null"]
# The script, with each rank noting whether a batch's gradients are sent to the others.
WATCHED = """
import os, sys
sys.path.insert(0, {root!r})
import train_speechlm

def watched(model, batch, compute=train_speechlm.compute_losses):
    if model.training:
        with open(os.path.dirname(__file__) + "/rank" + os.environ["RANK"], "a") as file:
            print(int(model.require_backward_grad_sync), file=file)
    return compute(model, batch)
train_speechlm.compute_losses = watched
train_speechlm.main()
"""


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_corpus(folder / "read", clips=7, speakers=["ann", "bob"])
    for number, text in enumerate(SENTENCES[7:10]):
        write_clip(folder / f"talks/talk{number}.wav", text)
    (folder / "books.txt").write_text("\n\n".join(SENTENCES[:5]))
    return f"[{folder}/read, {folder}/talks, {folder}/books.txt]"


def watch_passes(monkeypatch):
    """Return a list that gets the model and the batch of every pass."""
    compute_losses = train_speechlm.compute_losses
    passes = []

    def watched(model, batch):
        passes.append((model, batch))
        return compute_losses(model, batch)

    monkeypatch.setattr(train_speechlm, "compute_losses", watched)
    return passes


def test_a_real_launch_mixes_three_kinds_counts_them_and_resumes_exactly(mixture, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    settings = [KINDS, NOISY, "epochs=2", "health_figures=true", "validate_every=2"]
    extras = ["validation_samples=1", "phrases=[Hello.]", "dataset_params.loader_workers=1"]
    run_forked(*LAUNCH, "train_speechlm.py", *arguments(mixture, whole, *settings, *extras))
    first, *records, last = metrics(whole)
    vocabulary_size = len(model_weights(whole)["model.embed_tokens.weight"])
    assert first["val/loss"] == pytest.approx(math.log(vocabulary_size), abs=0.1)
    rows = {name: last[f"train/rows/{name}"] for name in ("read", "talks", "books")}
    assert rows == {"read": 2 * 6, "talks": 2 * 2 * 2, "books": 2 * 2}
    assert len({last[f"val/loss/{name}"] for name in rows}) == 3
    read, talks = (
        sum(clip["seconds"] for clip in read_lines(whole / f"train_data/{name}/manifest.jsonl"))
        for name in ("read", "talks")
    )
    epoch_seconds = read * 6 / 7 + talks * 4 / 3
    assert last["train/audio_seconds"] == pytest.approx(2 * epoch_seconds, rel=0.15)
    for name in ("parameters", "gradients"):
        figures = [abs(last[f"val/{name}_{kind}"]) for kind in ("max_abs", "mean_abs", "mean")]
        assert figures == sorted(set(figures), reverse=True)
    assert 0 <= last["val/stop_rate"] <= 1
    assert all(0 <= record["perf/padding_share"] < 0.5 for record in records)
    kinds = {path.name.partition("_")[2] for path in (whole / "samples/step_2").iterdir()}
    assert kinds == {"1.wav", "recording.wav", "reconstructed.wav", "continued.wav", "mel.png"}

    for steps in (1, 3, "null"):
        succeeds(train(mixture, cut, *settings, f"max_steps={steps}"))
    assert same_at_step(last["step"], whole, cut)
    assert metrics(cut)[-1]["train/tokens"] == last["train/tokens"]


def test_accumulation_padding_and_two_processes_each_equal_one_large_batch(mixture, tmp_path):
    """A high eps keeps Adam linear."""
    same = [KINDS, "max_steps=2", "optimizer_params={eps: 1, lr: 0.1, max_grad_norm: 99}"]
    succeeds(train(mixture, tmp_path / "large", *same, "batch_size=12"))
    summed = "batch_size=4", "gradient_accumulation_steps=3", "pack=false"
    succeeds(train(mixture, tmp_path / "summed", *same, *summed))
    shared = "batch_size=3", "gradient_accumulation_steps=2", "gradient_checkpointing=true"
    (tmp_path / "watched.py").write_text(WATCHED.format(root=str(ROOT)))
    options = arguments(mixture, tmp_path / "shared", *same, *shared)
    run_on_two_forks(tmp_path / "watched.py", *options)
    assert read_lines(tmp_path / "rank0") == read_lines(tmp_path / "rank1") == [0, 1, 0, 1]
    for other in ("summed", "shared"):
        both = tmp_path / "large", tmp_path / other
        torch.testing.assert_close(*map(model_weights, both), atol=2e-6, rtol=1e-4)
        for large, record in zip(*map(metrics, both), strict=True):
            for name in large:
                if name.startswith(("train/", "val/")):
                    assert record[name] == pytest.approx(large[name], rel=1e-4), name


def test_the_rate_is_that_of_transformers_cosine_schedule():
    settings = CosineSettings(
        lr=1, warmup_steps=10, decay_start=10, decay_steps=90, decay_to=0.1, epoch_decay=1
    )
    optimizer = torch.optim.SGD([torch.zeros(1)], 1)
    (reference,) = transformers.optimization.get_cosine_with_min_lr_schedule_with_warmup(
        optimizer, 10, 100, min_lr_rate=0.1
    ).lr_lambdas
    for step in range(101):
        expected = reference(step + 1 if step < 10 else step)  # their warm-up begins at 0
        assert learning_rate(settings, step, 0) == pytest.approx(expected)
    assert learning_rate(settings, 500, 0) == pytest.approx(0.1)


@pytest.mark.parametrize(("family", "lora"), [("llama", "null"), ("llama", 2), ("gpt2", 2)])
def test_a_text_model_resumes_exactly_and_is_saved_for_plain_transformers(
    family, lora, corpus, tmp_path, monkeypatch
):
    base = write_text_model(tmp_path / "base", family)
    settings = f"pretrained_model={base}", f"lora={{rank: {lora}, dropout: 0.1}}"
    passes = watch_passes(monkeypatch)

    def fine_tune(name, limit):
        result = train(corpus, tmp_path / name, *settings, limit, recipe="speechlm_finetune")
        return succeeds(result)

    fine_tune("cut", "max_steps=1")
    assert "Grown by 35 tokens" in fine_tune("whole", "max_steps=3")
    base_model = transformers.AutoModelForCausalLM.from_pretrained(base)
    base_table = base_model.get_input_embeddings().weight.clone()
    shutil.rmtree(base)
    fine_tune("cut", "max_steps=3")
    assert same_at_step(3, tmp_path / "whole", tmp_path / "cut")
    assert [note.source for note in read_card(tmp_path / "cut/model").base_models] == ["base"]

    plain, report = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "cut/model", output_loading_info=True
    )
    assert not any(report.values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "cut/model")
    tokens = tokenizer("<|text_start|>Hi é<|speech_start|><|s0_3|>", return_tensors="pt").input_ids
    vocabulary = SpeechLmVoice.load(tmp_path / "cut").vocabulary
    assert tokens[0].tolist() == [*vocabulary.prompt("Hi é"), vocabulary.codebooks[0][3]]
    assert plain.generation_config.eos_token_id == vocabulary.end
    model, _ = passes[-1]
    live = model.transformer.eval()
    torch.testing.assert_close(plain(tokens).logits, live(tokens).logits)
    assert plain.get_input_embeddings().weight[: len(base_table)].equal(base_table) == (lora == 2)


def test_pretraining_without_transcripts_hands_on_its_weights_and_codec(corpus, tmp_path):
    first = tmp_path / "first"
    kind = f"sources={{{corpus.name}: {{kind: untranscribed}}}}"
    succeeds(train(corpus, first, kind, "max_steps=2", "validation_samples=1"))
    other = write_corpus(tmp_path / "other")
    start = f"pretrained_model={first}"
    for name, only, step in (("weights", "true", 1), ("moments", "false", 3)):
        still = f"load_only_params={only}", "optimizer_params.lr=1e-9", "model.codec.codebooks=3"
        succeeds(train(other, tmp_path / name, start, *still, "max_steps=1"))
        torch.testing.assert_close(model_weights(tmp_path / name), model_weights(first))
        assert same_tensors(first / CODEC, tmp_path / name / CODEC)
        state = read_tensors(tmp_path / name / "checkpoints/step_1/training.safetensors")
        assert {int(count) for key, count in state.items() if key.endswith("/step")} == {step}


def test_any_architecture_reads_text_as_it_did_and_reuses_its_tokens(corpus, tmp_path):
    settings = ["model.architecture=qwen2"]
    for steps in (1, 2):
        cache = f"dataset_params.cache_dir={tmp_path}/cache"
        succeeds(train(corpus, tmp_path / "run", *settings, cache, f"max_steps={steps}"))
    assert len(list(tmp_path.glob("cache/tokens/*/"))) == 1
    stored = SpeechLmVoice.load(tmp_path / "run").vocabulary
    assert stored.prompt("hə lˈoʊ") == Vocabulary(plain_tokenizer(), [16, 16]).prompt("hə lˈoʊ")


def test_a_phrase_that_cannot_be_spoken_costs_no_checkpoint(corpus, tmp_path):
    kind = f"sources={{{corpus.name}: {{kind: untranscribed}}}}"
    long = f"phrases=[{'word ' * 20}]"
    limits = "max_row_tokens=64", "sampling.max_characters=200", "max_steps=1"
    output = succeeds(train(corpus, tmp_path, kind, long, *limits))
    assert "Some samples are missing" in output
    assert (tmp_path / "checkpoints/step_1").is_dir()


def test_a_pretrained_codec_trains_and_speaks(corpus, tmp_path):
    write_codec(tmp_path / "dac", "dac")
    settings = f"model.codec.name={tmp_path / 'dac'}", "audio.sample_rate=16000", "max_steps=1"
    succeeds(train(corpus, tmp_path / "run", *settings, "validation_samples=1"))
    voice = SpeechLmVoice.load(tmp_path / "run")
    [utterance] = voice.utterances("Hello.", max_seconds=0.04)
    assert len(utterance.audio) == 640


def test_the_best_is_not_replaced_by_a_worse_one_after_a_resume(corpus, tmp_path):
    succeeds(train(corpus, tmp_path, "max_steps=2", "validate_every=1"))
    best = read_notes(tmp_path / "best/model.safetensors")
    succeeds(train(corpus, tmp_path, "max_steps=3", "optimizer_params.lr=5", "resume_from=step_2"))
    assert metrics(tmp_path)[-1]["val/loss"] > best["loss"]
    assert read_notes(tmp_path / "best/model.safetensors") == best


@pytest.fixture(scope="module")
def unbroken(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    succeeds(train(corpus, folder, *FIVE_STEPS))
    return folder


@pytest.mark.parametrize("fault", ["forward", "update", "weights"])
def test_a_runtime_error_keeps_a_checkpoint_only_of_a_sound_state(
    fault, corpus, unbroken, tmp_path, monkeypatch
):
    place = (torch.optim.AdamW, "step") if fault == "update" else (train_speechlm, "compute_losses")
    original = getattr(*place)
    call_numbers = itertools.count(1)

    def failing(owner, *args, **kwargs):
        result = original(owner, *args, **kwargs)
        if next(call_numbers) < 5:
            return result
        if fault == "weights":
            next(owner.parameters()).data[0] = math.nan
        raise RuntimeError("on purpose")

    with monkeypatch.context() as patch:
        patch.setattr(*place, failing)
        with pytest.raises(RuntimeError, match="on purpose"):
            train(corpus, tmp_path, *FIVE_STEPS)
    kept = {path.name for path in (tmp_path / "checkpoints").iterdir()}
    assert kept == ({"step_3", "step_4"} if fault == "forward" else {"step_3"})
    succeeds(train(corpus, tmp_path, *FIVE_STEPS))
    assert same_at_step(5, unbroken, tmp_path)


def test_a_clip_too_long_for_a_row_is_named_and_never_cut(tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus")
    text = " ".join(SENTENCES[:3])
    write_clip(corpus / "wavs/long.wav", text)
    with (corpus / "metadata.csv").open("a") as file:
        file.write(f"long|{text}\n")
    passes = watch_passes(monkeypatch)
    output = succeeds(train(corpus, tmp_path / "run", "max_row_tokens=200", "epochs=1"))
    (rejected,) = read_lines(tmp_path / "run/train_data/rejected.jsonl")
    assert rejected["id"] == "long"
    assert "max_row_tokens" in output
    end = read_card(tmp_path / "run/model").transformer["eos_token_id"]
    assert passes
    for _, batch in passes:
        assert (batch.tokens[batch.counts_for == 0] == end).sum() == len(batch.ids)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model.sizes.hiden_size=8", "llama has no 'hiden_size'. Did you mean 'hidden_size'?"),
        ("model.sizes.num_attention_heads=3", "model.sizes: "),
        ("model.sizes.hidden_size=wide", "model.sizes: "),
        ("model.architecture=null", "Set model.architecture"),
        ("model.architecture=/absent", "model.architecture: cannot load"),
        ("model={architecture: bloom, sizes: {hidden_size: 8, n_head: 2}}", "Set pack to false"),
        ("sources={nobody: {weight: 2}}", "sources has 'nobody'"),
        ("model.architecture=bert", "is not causal"),
        ("lora.rank=2", "lora adapts a pretrained_model"),
        ("model={architecture: mistral} attention=rows", "mistral cannot take 'rows'"),
        ("model.sizes.num_key_value_heads=3", "model.sizes: "),
        ("pretrained_model=owner/repo", "hf://owner/repo"),
        ("phrases=['...']", "phrases: There is nothing to pronounce"),
    ],
)
def test_mistakes_are_named(settings, expected, corpus, tmp_path):
    result = train(corpus, tmp_path, *re.split(r" (?=\w+=)", settings), "max_steps=1")
    assert expected in fails(result)


def test_another_mixture_is_not_continued_and_damage_is_named(mixture, corpus, tmp_path):
    folder = tmp_path / "run"
    succeeds(train(mixture, folder, KINDS, "max_steps=1"))
    (tmp_path / "news.jsonl").write_text(json.dumps({"text": "News."}))
    result = train(
        tmp_path / "news.jsonl", folder, "sources={news: {kind: text}}", "resume_from=step_1"
    )
    assert "was trained on another corpus" in result.output
    for name in ("codec.safetensors", "tokenizer.json"):
        copy = shutil.copytree(folder / "model", tmp_path / name.partition(".")[0])
        (copy / name).write_bytes((copy / name).read_bytes()[:100])
        result = call(synthesize.main, copy, "--text=Hello", "-o", tmp_path / "out.wav")
        assert "missing or damaged" in result.output
