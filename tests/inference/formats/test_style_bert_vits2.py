"""Reading and writing Style-Bert-VITS2's files, against its own classes and its own program."""

import json
import shutil
import warnings

import numpy as np
import pytest
import sbv2_reference as peer
import torch
from safetensors.torch import load_file
from sbv2_reference import JAPANESE, MANDARIN
from support import call, succeeds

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
    assert "Warning" not in exported(folder, tmp_path / "out")

    controls = {"style": "Glad", "style_weight": 0.7, "assist_text": "今日", "sdp_ratio": 0.5}
    audio = Voice.load(folder).speak(
        text, "bob", language=language, assist_weight=0.4, **controls, **QUIET
    )
    controls |= {"use_assist_text": True, "assist_text_weight": 0.4, "noise": 0, "noise_w": 0}
    program = sbv2_program(tmp_path / "out", wide_bert)
    rate, expected = program.infer(text, {"ja": "JP", "zh": "ZH"}[language], 1, **controls)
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
    config = json.loads((out / "config.json").read_text())
    vectors = np.load(out / "style_vectors.npy")
    config["data"]["style2id"]["Mine"] = 2
    (out / "config.json").write_text(json.dumps(config))
    np.save(out / "style_vectors.npy", np.vstack([vectors, np.ones((1, 256), "f")]))
    assert "Mine" in exported(folder, out)
    assert Voice.load(out).style_vector("Mine").sub(1).abs().max() < 1e-6

    before = (folder / "config.json").read_bytes()
    result = call(export.main, out, "--format", "style-bert-vits2", "-o", folder)
    assert "holds another model" in result.output
    assert (folder / "config.json").read_bytes() == before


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
