import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from speech_lms import FAMILIES, GATED, examples, plain_model, tiny

from data.speechlm.token_batches import collate_tokens
from models.speechlm.adapting import grow_vocabulary, merge_lora, with_lora
from models.speechlm.mel_quantiser import MelQuantiser
from models.speechlm.row_attention import ROWS
from models.speechlm.sampling import probabilities, sample_speech
from models.speechlm.settings import CodecSettings, LoraSettings
from train_speechlm import compute_losses
from utils.settings import SamplingSettings

CODEBOOKS = [range(10, 20), range(20, 30), range(30, 40)]
END = 9
WITHOUT_ROWS = {
    "mamba": {"hidden_size": 16, "num_hidden_layers": 1},
    "lfm2": GATED | {"layer_types": ["conv", "full_attention"], "initializer_range": 0.002},
    "bloom": {"hidden_size": 16, "n_layer": 1, "n_head": 2},
}


def reference_loss(model, rows):
    """transformers' own loss, of one row at a time, with every target counting the same."""
    total = 0
    for row in rows:
        labels = row.tokens.masked_fill(~row.is_target, -100)
        targets = row.is_target.sum()
        total += model(row.tokens[None], labels=labels[None]).loss * targets
    return total / sum(row.is_target.sum() for row in rows)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("packs", "attention"), [(True, None), (True, "eager"), (False, None)])
def test_losses_and_gradients_equal_those_of_rows_alone(family, packs, attention):
    model, plain, rows = tiny(family, attention), plain_model(family), examples()
    losses = compute_losses(model, collate_tokens(rows, packs))
    expected = reference_loss(plain, rows)
    torch.testing.assert_close(losses["loss"], expected)
    for source in "ab":
        source_rows = [row for row in rows if row.source == source]
        torch.testing.assert_close(losses[f"loss/{source}"], reference_loss(plain, source_rows))
    (losses["loss"] + expected).backward()
    for weight, reference in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(weight.grad, reference.grad, atol=1e-5, rtol=1e-3)
    assert model.keeps_rows_apart()


@pytest.mark.parametrize("packs", [True, False])
def test_padding_may_reach_beyond_learnt_positions(packs):
    model, rows = tiny("gpt2", max_position_embeddings=9), examples((9, 3, 9), "aba")
    batch = collate_tokens(rows, packs, fixed=True)
    expected = reference_loss(model.transformer, rows)
    assert batch.positions.max() >= 9
    torch.testing.assert_close(compute_losses(model, batch)["loss"], expected)


def test_our_attention_is_chosen_only_where_it_computes_the_same():
    configs = {family: tiny(family).transformer.config for family in FAMILIES}
    chosen = {family for family in FAMILIES if configs[family]._attn_implementation == ROWS}
    assert chosen == FAMILIES.keys() - {"gemma2", "mistral", "doge"}


@pytest.mark.parametrize("family", WITHOUT_ROWS)
def test_a_model_that_sees_across_packed_rows_is_found_out_and_can_be_padded(family):
    model = tiny(family, **WITHOUT_ROWS[family])
    assert not model.keeps_rows_apart()
    assert model.keeps_rows_apart(packed=False)
    actual = compute_losses(model, collate_tokens(examples(), packs=False))["loss"]
    torch.testing.assert_close(actual, reference_loss(model.transformer, examples()))


def test_gradient_checkpointing_runs_layers_twice_for_the_same_gradients():
    models = [tiny().train(), tiny().train()]
    calls = []
    models[1].transformer.activation_checkpointing_enable()
    for model in models:
        model.transformer.model.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
        compute_losses(model, collate_tokens(examples(), packs=True))["loss"].backward()
    assert len(calls) == 3
    for first, second in zip(*(model.parameters() for model in models), strict=True):
        torch.testing.assert_close(first.grad, second.grad)


@pytest.mark.parametrize("tied", [True, False])
def test_lora_trains_new_tokens_leaves_old_ones_and_merges(tied):
    model, tokens = plain_model(vocab_size=30, tie_word_embeddings=tied), torch.arange(40)[None]
    before = model(tokens[:, :30]).logits
    grow_vocabulary(model, 30, 40)
    torch.testing.assert_close(model(tokens[:, :30]).logits[..., :30], before)
    start = {name: weight.clone() for name, weight in model.state_dict().items()}
    adapted = with_lora(model, LoraSettings(rank=2), range(30, 40))
    adapted(tokens, labels=tokens).loss.backward()
    torch.optim.SGD(adapted.parameters(), 0.1).step()
    plain = merge_lora(adapted)
    torch.testing.assert_close(plain(tokens).logits, adapted(tokens).logits, atol=1e-4, rtol=1e-4)
    for name, weight in plain.state_dict().items():
        if "embed" in name or "lm_head" in name:
            assert weight[:30].equal(start[name][:30])
            assert (weight[30:39] != start[name][30:39]).any(1).all()
        else:
            assert weight.equal(start[name]) == ("norm" in name)


@given(
    st.integers(0, 999), st.floats(0.1, 3), st.integers(1, 40), st.floats(0.05, 1), st.floats(1, 3)
)
def test_the_filters_are_those_of_transformers(seed, temperature, top_k, top_p, penalty):
    torch.manual_seed(seed)
    logits, before = 3 * torch.randn(30), torch.randint(30, (1, 8))
    processors = [
        transformers.RepetitionPenaltyLogitsProcessor(penalty),
        transformers.TemperatureLogitsWarper(temperature),
        transformers.TopKLogitsWarper(top_k),
        transformers.TopPLogitsWarper(top_p),
    ]
    filters = transformers.LogitsProcessorList(processors)
    settings = SamplingSettings(
        temperature=temperature, top_k=top_k, top_p=top_p, repetition_penalty=penalty
    )
    actual = probabilities(logits, torch.isin(torch.arange(30), before), settings)
    torch.testing.assert_close(actual, filters(before, logits[None].clone())[0].softmax(0))


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2", "mamba"])
def test_the_cache_gives_what_reading_everything_again_gives(family):
    sizes = WITHOUT_ROWS.get(family, {})
    read = []
    model, plain = tiny(family, **sizes).transformer, plain_model(family, **sizes)
    model.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    prompt = [1, 2, 3, 4, 5, 6, 7]
    drawn, _ = sample_speech(model, prompt, CODEBOOKS, END, 4, SamplingSettings(temperature=0))
    assert read == [7] + [1] * len(drawn)
    for place, token in enumerate(drawn):
        valid = CODEBOOKS[place % 3]
        logits = plain(torch.tensor([prompt + drawn[:place]])).logits[0, -1, valid]
        assert token == valid[logits.argmax()]


def test_only_whole_frames_of_valid_tokens_are_drawn_and_the_cap_is_told_apart():
    model = tiny().transformer
    outcomes = set()
    settings = SamplingSettings(temperature=10, top_k=None)
    for seed in range(20):
        torch.manual_seed(seed)
        drawn, stopped = sample_speech(model, [1], CODEBOOKS, END, 6, settings)
        assert all(token in CODEBOOKS[place % 3] for place, token in enumerate(drawn))
        assert len(drawn) in (range(3, 19, 3) if stopped else [18])
        outcomes.add(stopped)
    assert outcomes == {True, False}


def test_each_codebook_brings_an_unseen_mel_nearer():
    torch.manual_seed(0)
    shapes = torch.randn(8, 3)
    mels = [shapes @ torch.randn(3, 201) - 5 for _ in range(9)]
    errors = []
    for codebooks in (1, 2, 3):
        quantiser = MelQuantiser(CodecSettings(codebooks=codebooks, codebook_size=32), 8)
        quantiser.fit(mels[1:], seed=0)
        codes = quantiser.encode(mels[0])
        assert codes.shape == (101, codebooks)
        errors.append(float((quantiser.decode(codes)[:, :201] - mels[0]).square().mean()))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.2 * mels[0].var()
