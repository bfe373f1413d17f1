"""Reading and writing Style-Bert-VITS2's files, against its own classes and its own program."""

import json
import shutil
import warnings

import numpy as np
import pytest
import sbv2_reference as peer
import torch
from safetensors.torch import load_file, save_file
from sbv2_reference import JAPANESE, MANDARIN
from support import call, fails, succeeds

import export
from inference.formats.sources import read_model
from inference.voice import Voice
from models.layers.sequences import length_mask
from models.vits.duration_discriminator import DurationDiscriminator
from models.vits.durations import DurationPass
from models.vits.model import build_vits
from models.vocoders.wavlm_discriminator import WavLmDiscriminator
from utils.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
both_kinds = pytest.mark.parametrize("jp_extra", [False, True], ids=["standard", "jp_extra"])
QUIET = {"noise": 0.0, "duration_noise": 0.0}


@pytest.fixture(scope="module")
def wide_bert(tmp_path_factory):
    return peer.write_bert(tmp_path_factory.mktemp("wide"), channels=1024)


def exported(model, folder):
    return succeeds(call(export.main, model, "--format", "style-bert-vits2", "-o", folder))


def refused_export(model, folder):
    return fails(call(export.main, model, "--format", "style-bert-vits2", "-o", folder))


def change_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def sbv2_program(folder, bert):
    with warnings.catch_warnings(action="ignore"):
        from style_bert_vits2.constants import Languages
        from style_bert_vits2.nlp import bert_models
        from style_bert_vits2.tts_model import TTSModel

    for language in (Languages.JP, Languages.ZH):
        bert_models.load_model(language, str(bert))
        bert_models.load_tokenizer(language, str(bert))
    weights = max(folder.glob("*.safetensors"))
    return TTSModel(weights, folder / "config.json", folder / "style_vectors.npy", "cpu")


@both_kinds
def test_our_output_equals_that_of_its_own_class(tmp_path, jp_extra):
    folder, sbv2 = peer.write_assets(tmp_path, jp_extra)
    vits = Voice.load(folder).model
    tokens, tones, languages = (torch.randint(count, (1, 23)) for count in (112, 12, 3))
    lengths = torch.tensor([23])
    speaker = torch.tensor([1])
    bert_languages = ["ja"] if jp_extra else ["zh", "ja", "en"]
    berts = {name: torch.randn(1, 23, 1024) for name in bert_languages}
    style = torch.randn(1, 256)
    extras = {"tones": tones, "languages": languages, "style": style}
    extras |= {f"bert_{name}": features for name, features in berts.items()}

    bert_inputs = [features.mT for features in berts.values()]
    inputs = tokens, lengths, speaker, tones, languages, *bert_inputs, style
    for ratio in (0.0, 0.3, 1.0):
        speech = vits.synthesize(tokens, lengths, speaker, sdp_ratio=ratio, extras=extras, **QUIET)
        with torch.no_grad():
            expected = sbv2.infer(*inputs, noise_scale=0, noise_scale_w=0, sdp_ratio=ratio)[0]
        assert expected.std() > 0.01
        torch.testing.assert_close(speech.audio, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("jp_extra", "language", "text"),
    [(False, "ja", JAPANESE), (False, "zh", MANDARIN), (True, "ja", JAPANESE)],
)
def test_its_program_speaks_our_export_as_we_do(tmp_path, wide_bert, jp_extra, language, text):
    """From the text on: phones, tones, blanks, BERT features, assist text, style and weight."""
    folder, _ = peer.write_assets(tmp_path, jp_extra)
    peer.link_berts(tmp_path, wide_bert)
    change_config(folder, lambda config: config.update(voxloop={"card": {"default_speaker_id": 1}}))
    assert "Warning" not in exported(folder, tmp_path / "out")
    # The BERTs lie in a folder of this machine.
    assert str(tmp_path).encode() not in b"".join(contents(tmp_path / "out").values())

    controls = {"style": "Glad", "style_weight": 0.7, "assist_text": "今日", "sdp_ratio": 0.5}
    audio = Voice.load(folder).speak(
        text, "bob", language=language, assist_weight=0.4, **controls, **QUIET
    )
    controls |= {"use_assist_text": True, "assist_text_weight": 0.4, "noise": 0, "noise_w": 0}
    program = sbv2_program(tmp_path / "out", wide_bert)
    rate, expected = program.infer(text, {"ja": "JP", "zh": "ZH"}[language], **controls)
    assert rate == 44100
    # The program normalises its audio.
    np.testing.assert_allclose(audio / audio.abs().max(), expected / 32767, atol=1e-3)


@both_kinds
def test_an_export_has_the_tensors_that_it_saves(tmp_path, jp_extra):
    folder, _ = peer.write_assets(tmp_path, jp_extra)
    exported(folder, tmp_path / "out")
    written = load_file(tmp_path / "out" / "out_e0_s0.safetensors")
    expected = load_file(folder / "voice_e7_s1000.safetensors")
    assert written.keys() == expected.keys()
    for name in written.keys() - {"iteration"}:
        assert torch.equal(written[name], expected[name])


def test_styles_in_the_target_folder_are_kept_and_another_model_is_not_touched(tmp_path):
    folder, _ = peer.write_assets(tmp_path, False)
    out = tmp_path / "out"
    exported(folder, out)
    change_config(out, lambda config: config["data"]["style2id"].update(Mine=2))
    vectors = np.load(out / "style_vectors.npy")
    np.save(out / "style_vectors.npy", np.vstack([vectors, np.ones((1, 256), "f")]))
    edited = contents(out)
    assert "Mine" in exported(folder, out)
    for name in ("config.json", "style_vectors.npy"):
        assert (out / name).read_bytes() == edited[name]
    assert "Neutral, Glad, Mine" in (out / "MODEL_CARD.md").read_text()
    assert Voice.load(out).style_vector("Mine").sub(1).abs().max() < 1e-6

    before = contents(folder), contents(out)
    assert "holds another model" in refused_export(out, folder)
    assert "replace the input" in refused_export(out, out)
    assert (contents(folder), contents(out)) == before
    np.save(folder / "style_vectors.npy", vectors + 1)  # the edited files lack these styles
    assert "edited since: config.json, style_vectors.npy" in refused_export(folder, out)
    assert contents(out) == before[1]


@pytest.fixture(scope="module")
def assets(tmp_path_factory):
    """A standard model's folder. Tests must not change it."""
    return peer.write_assets(tmp_path_factory.mktemp("assets"), False)[0]


@pytest.mark.parametrize("name", ["style_vectors.npy", "MODEL_CARD.md", "out_e0_s0.safetensors"])
def test_a_users_file_in_the_target_folder_is_not_replaced(assets, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    assert name in refused_export(assets, tmp_path / "out")
    assert contents(tmp_path / "out") == {name: b"mine"}


@pytest.mark.parametrize("name", ["D_major", ".hidden"])
def test_any_folders_name_gives_weights_that_are_found(assets, tmp_path, name):
    exported(assets, tmp_path / name)
    assert read_model(tmp_path / name).card.speakers == ["ann", "bob"]


def test_jp_extra_is_refused_for_a_voice_in_another_language(tmp_path):
    folder, _ = peer.write_assets(tmp_path, True)
    change_config(
        folder, lambda config: config.update(voxloop={"card": {"default_language": "en"}})
    )
    assert "a Japanese corpus" in refused_export(folder, tmp_path / "out")


def test_only_a_base_model_does_without_its_files_and_only_in_training(assets, tmp_path):
    tensors = load_file(assets / "voice_e7_s1000.safetensors")
    base, checkpoint = tmp_path / "G_0.safetensors", tmp_path / "G_500.safetensors"
    save_file({name: tensors[name] for name in tensors.keys() - {"emb_g.weight"}}, base)
    save_file(tensors, checkpoint)

    def refusal(file, for_training=False):
        with pytest.raises(UserError) as error:
            read_model(file, for_training)
        return error.value.message

    assert "needs its config.json" in refusal(base)
    assert "needs its config.json" in refusal(checkpoint, for_training=True)
    published_blocks = {
        "resblock_kernel_sizes": [3, 7, 11],
        "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    }
    published = tmp_path / "published" / "G_0.safetensors"
    peer.save(peer.peer_generator(False, **published_blocks), published, without=("emb_g.",))
    assert read_model(published, for_training=True).card.audio.sample_rate == 44100
    shutil.copy(assets / "config.json", tmp_path)
    assert "has no speakers" in refusal(base)
    assert "needs its style_vectors.npy" in refusal(checkpoint)
    assert read_model(checkpoint, for_training=True).card.styles == []
    save_file(tensors | {"enc_p.emb.weight": torch.zeros(140, 16)}, checkpoint)
    assert "140 symbols" in refusal(checkpoint, for_training=True)


def test_a_model_that_it_cannot_build_is_refused_by_key(trained, tmp_path):
    result = call(export.main, trained, "--format", "style-bert-vits2", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "model.flow_type transformer" in result.output
    assert not (tmp_path / "out").exists()


@both_kinds
def test_a_base_models_training_networks_compute_what_its_own_do(tmp_path, wavlm, jp_extra):
    from transformers import WavLMModel

    generator = peer.peer_generator(jp_extra)
    durations = peer.classes(jp_extra).DurationDiscriminator(16, 16, 3, 0.1, gin_channels=12)
    head = peer.randomised(peer.models_jp_extra.WavLMDiscriminator(16, 3, 4))
    folder = tmp_path / "Data" / "voice"
    peer.save(generator, folder / "models" / "G_0.safetensors", without=("emb_g.",))
    peer.save(peer.randomised(durations), folder / "models" / "DUR_0.safetensors")
    peer.save(head, folder / "models" / "WD_0.safetensors")
    (folder / "config.json").write_text(json.dumps(peer.peer_config(jp_extra)))
    stored = read_model(folder, for_training=True)

    vits = build_vits(stored.card).eval()
    vits.load_state_dict(stored.weights)
    spectrogram = torch.rand(2, 1025, 9)
    lengths = torch.tensor([9, 9])
    speaker = torch.randn(2, 1, 12)
    mask = length_mask(lengths, 9)
    _, mean, *_ = generator.enc_q(spectrogram, lengths, g=speaker.mT)
    torch.testing.assert_close(vits.posterior_encoder(spectrogram, mask, speaker).mean, mean.mT)

    sizes = stored.sections["duration_discriminator"]
    discriminator = DurationDiscriminator(16, 12, **sizes).eval()
    discriminator.load_state_dict(stored.network("duration_discriminator"))
    states, real, fake = torch.randn(2, 9, 16), torch.randn(2, 9, 1), torch.randn(2, 9, 1)
    speaker_input = speaker.mT if jp_extra else None  # as each of its two trainers calls it
    expected = durations(states.mT, mask.mT.float(), real.mT, fake.mT, speaker_input)
    verdicts = discriminator(DurationPass(states, mask, speaker, real, fake))
    torch.testing.assert_close([verdict.scores[0] for verdict in verdicts], expected)

    listener = WavLMModel.from_pretrained(wavlm)
    sizes = stored.sections["wavlm_discriminator"]
    discriminator = WavLmDiscriminator(listener, 16000, **sizes).eval()
    discriminator.load_state_dict(stored.network("wavlm_discriminator"))
    audio = torch.randn(2, 1, 4000)
    hidden = torch.cat(listener(audio[:, 0], output_hidden_states=True).hidden_states, dim=2)
    torch.testing.assert_close(discriminator(audio, audio)[0].scores[0][..., 0], head(hidden.mT))


def test_a_training_checkpoint_brings_its_moments(tmp_path):
    generator = peer.peer_generator(False)
    optimizer = torch.optim.AdamW(generator.parameters())
    sum(parameter.square().sum() for parameter in generator.parameters()).backward()
    optimizer.step()
    content = {"model": generator.state_dict(), "optimizer": optimizer.state_dict(), "iteration": 3}
    torch.save(content, tmp_path / "G_90.pth")
    (tmp_path / "config.json").write_text(json.dumps(peer.peer_config(False)))
    stored = read_model(tmp_path, for_training=True)
    moment = stored.training["optimizer/generator/inputs.bert.en.weight/exp_avg"]
    assert torch.equal(moment, optimizer.state[generator.enc_p.en_bert_proj.weight]["exp_avg"])
    assert stored.card.speakers == ["ann", "bob"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: np.save(folder / "style_vectors.npy", np.zeros((3, 256))), "style2id"),
        (lambda folder: np.save(folder / "style_vectors.npy", np.zeros((2, 9))), "style_vectors"),
        (lambda folder: (folder / "style_vectors.npy").write_text("x"), "style_vectors.npy"),
        (
            lambda folder: shutil.copy(
                folder / "voice_e2_s300.safetensors", folder / "v_s2000.safetensors"
            ),
            "damaged",
        ),
        (
            lambda folder: [path.unlink() for path in folder.glob("*.safetensors")],
            "no .safetensors",
        ),
    ],
)
def test_a_damaged_folder_is_named(tmp_path, damage, message):
    folder, _ = peer.write_assets(tmp_path, False)
    damage(folder)
    with pytest.raises(UserError, match=message):
        read_model(folder)
