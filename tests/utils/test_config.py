import importlib
import re

import pytest
import yaml
from support import RECIPE, ROOT

import train_acoustic
import train_aligner
import train_speechlm
import train_vocoder
from inference.vocoder import USUAL_MELS
from train_vits import Recipe
from training.recipes import recipe_kind
from utils.config import flatten, load_config, load_sections
from utils.errors import UserError
from utils.settings import CorpusSettings

SHIPPED = RECIPE.read_text(encoding="utf-8")
MINIMAL = "train_data: demo\nbatch_size: 4\n"


def load(tmp_path, content, *overrides):
    path = tmp_path / "recipe.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(Recipe, path, overrides)


# These leave out the keys that are at their defaults.
SHORT_RECIPES = {ROOT / "Configs/vits_quick.yml", ROOT / "Configs/vocoder.yml"}


def written_keys(path):
    keys = flatten(yaml.safe_load(path.read_text(encoding="utf-8")))
    return {key.removesuffix(".demo") for key in keys}


@pytest.mark.parametrize("path", sorted(ROOT.glob("Configs/*.yml")), ids=lambda p: p.name)
def test_only_the_demo_has_a_time_limit_unless_the_user_sets_one(path):
    schema = importlib.import_module(f"train_{recipe_kind(path.stem)}").Recipe
    assert 1 <= load_config(schema, path).max_minutes <= 5
    assert load_config(schema, path, ["train_data=mine"]).max_minutes is None
    assert load_config(schema, path, ["train_data=[demo, mine]"]).max_minutes is None
    assert load_config(schema, path, ["train_data=mine", "max_minutes=30"]).max_minutes == 30
    assert load_config(schema, path, ["max_minutes=30"]).max_minutes == 30
    assert load_config(schema, path, ["max_minutes=null"]).max_minutes is None


@pytest.mark.parametrize(
    "path", sorted(set(ROOT.glob("Configs/*vits*.yml")) - SHORT_RECIPES), ids=lambda p: p.name
)
def test_recipes_are_complete(path):
    written = written_keys(path)
    config = load_config(Recipe, path)
    left_out = flatten(config.model_dump()).keys() - written
    if config.pretrained_model:  # which brings the sizes
        left_out = {key for key in left_out if not re.match(r"audio|model|.*\.parts\.", key)}
    optional = r"(duration|wavlm)_discriminator_optimizer_params"
    optional += r"|model\.quick|average_steps|segments_per_batch|lesson"  # the quick voice's
    optional += r"|loss_weights\.(waveform|pulse_shape|flow|alignment|lesson)"
    assert not {key for key in left_out if not re.match(optional, key)}


@pytest.mark.parametrize(
    "path", sorted(set(ROOT.glob("Configs/vocoder*.yml")) - SHORT_RECIPES), ids=lambda p: p.name
)
def test_vocoder_recipes_are_complete_and_share_one_mel_definition(path):
    written = written_keys(path)
    config = load_config(train_vocoder.Recipe, path)
    unused = (
        r"text|synthesis|scoring\.recogniser|model\.\w+$|loss_weights\.(pitch|waveform|pulse_shape)"
    )
    if not config.model.is_adversarial:
        unused += "|.*discriminator|loss_weights|stft_sizes|adversarial"
    assert not {k for k in flatten(config.model_dump()).keys() - written if not re.match(unused, k)}
    assert config.audio == USUAL_MELS


def test_the_default_vocoder_shares_that_mel_definition():
    assert load_config(train_vocoder.Recipe, ROOT / "Configs/vocoder.yml").audio == USUAL_MELS


@pytest.mark.parametrize("name", ["acoustic", "acoustic_small", "acoustic_adapter"])
def test_acoustic_recipes_are_complete_and_suit_the_vocoders(name):
    path = ROOT / f"Configs/{name}.yml"
    written = written_keys(path)
    config = load_config(train_acoustic.Recipe, path)
    unused = r"synthesis\.(duration_noise|sdp_ratio)" + "|audio|model" * config.adapter.is_used
    assert not {k for k in flatten(config.model_dump()).keys() - written if not re.match(unused, k)}
    assert config.audio == USUAL_MELS


@pytest.mark.parametrize("name", ["speechlm", "speechlm_finetune"])
def test_speechlm_recipes_are_complete_and_suit_the_vocoders(name):
    path = ROOT / f"Configs/{name}.yml"
    written = written_keys(path)
    config = load_config(train_speechlm.Recipe, path)
    assert all(key.startswith("synthesis") for key in flatten(config.model_dump()).keys() - written)
    assert config.audio == USUAL_MELS


@pytest.mark.parametrize(
    ("schema", "recipe"),
    [
        (Recipe, "vits"),
        (Recipe, "vits_quick"),
        (train_aligner.Recipe, "aligner"),
        (train_acoustic.Recipe, "acoustic"),
        (train_speechlm.Recipe, "speechlm_finetune"),
        *((train_vocoder.Recipe, path.stem) for path in sorted(ROOT.glob("Configs/vocoder*.yml"))),
    ],
)
def test_every_key_is_documented(schema, recipe):
    page = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    documented = {key.rpartition(".")[2] for key in re.findall(r"`([\w.]+)`", page)}
    keys = flatten(load_config(schema, ROOT / f"Configs/{recipe}.yml").model_dump())
    assert {key.rpartition(".")[2] for key in keys} <= documented


@pytest.mark.parametrize(
    "content",
    [
        SHIPPED.replace("\n", "\r\n").encode("utf-8-sig"),
        SHIPPED.encode("utf-16"),
        SHIPPED.replace("\n  ", "\n\xa0\xa0").replace("seed: ", "seed:\xa0"),
        "---\n" + SHIPPED.replace("2.0e-4", "2e-4").replace("seed: 1234", "seed: '01234'"),
        SHIPPED.replace(": null", ": None").replace(": true", ": Yes"),
    ],
    ids=["notepad", "utf-16", "no-break spaces", "numbers", "words"],
)
def test_other_ways_to_save_a_config_read_alike(tmp_path, content):
    assert load(tmp_path, content) == load_config(Recipe, RECIPE)


def test_overrides_take_yaml_values_and_keep_the_rest_of_a_section(tmp_path):
    overrides = [
        "train_data=[a, b c]",
        "text.language=no",
        "audio={n_mels: 64}",
        "max_minutes=null",
    ]
    config = load(tmp_path, SHIPPED.replace("f_min: 0", "f_min: 40"), *overrides)
    assert [str(path) for path in config.train_data] == ["a", "b c"]
    assert (config.text.language, config.max_minutes) == ("no", None)
    assert load(tmp_path, SHIPPED, "dataset_params.separator=|").dataset_params.separator == "|"
    assert (config.audio.n_mels, config.audio.f_min) == (64, 40)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("max_stpes: 5", "line 3: unknown key 'max_stpes'. Did you mean 'max_steps'?"),
        ("audio:\n  hop_lenght: 5", "line 4: unknown key 'audio.hop_lenght'.*'audio.hop_length'"),
        ("sample_rate: 16000", "Did you mean 'audio.sample_rate'?"),
        ("learning_rate: 0.1", "Did you mean 'optimizer_params.lr'?"),
        ("Seed: 1", "Did you mean 'seed'?"),
        ("min_seq_length: 1", "unknown key 'min_seq_length'"),
        ("audio.n_mels: 64", "nest it under its section"),
        ("batch_size: 8", "line 3: batch_size is set twice"),
        ("epochs: 1,000", "line 3: epochs is '1,000'"),
        ("epochs: 0", "epochs is '0'.*greater than 0"),
        ("epochs: true", "epochs is 'true'"),
        ("max_minutes: nan", "max_minutes is 'nan'"),
        ("audio: 22050", "audio is '22050': this is a section"),
        ("audio:\n\tn_mels: 3", "line 4: not valid YAML.*not tabs"),
        (r'log_dir: "C:\runs\new"', "log_dir.*use single quotes"),
        (r'log_dir: "C:\Users\me"', "line 3.*single quotes"),
        ("audio: {hop_length: 512}", "upsample_rates multiply to 256.*hop_length, 512"),
        ("audio: {sample_rate: 16000, f_max: 11025}", "f_max must"),
        ("audio: {mel_convention: speecht5}", "speecht5 is for vocoders"),
        ("segment_frames: 2", "segment_frames times"),
        ("dataset_params: {encoding: ansi2}", "dataset_params.encoding is 'ansi2'"),
        ("dataset_params: {columns: [audio, speaker]}", "name audio and text"),
        ("x: " + "[" * 5000, "nested more than 20 deep"),
        ("x: &x [*x]", "nested more than 20 deep"),
        (
            "a: &0 [1]\n" + "".join(f"a{n}: &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9)),
            "at most 100,000 values",
        ),
        ("# " + "x" * 1_000_000, "too large for a config"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_named(tmp_path, line, expected):
    with pytest.raises(UserError, match=expected) as raised:
        load(tmp_path, MINIMAL + line)
    assert "recipe.yml" in raised.value.message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("model.decodr.channels=4", "--set model.decodr.channels: .*'model.decoder'"),
        ("max_steps", "write it as key=value"),
        ("seed.x=1", "seed is a value, not a section"),
        ("batch_size=null", "set batch_size or batch_seconds"),
    ],
)
def test_mistakes_in_overrides_are_named(override, expected):
    with pytest.raises(UserError, match=expected):
        load_config(Recipe, RECIPE, [override])


def test_empty_missing_and_legacy_files_are_named(tmp_path):
    with pytest.raises(UserError, match="holds no 'key: value'"):
        load(tmp_path, "")
    with pytest.raises(UserError, match=r"Cannot read .*absent\.yml"):
        load_config(Recipe, tmp_path / "absent.yml")
    with pytest.raises(UserError, match=r"line 3: this is not utf-8 text\. Save it as UTF-8"):
        load(tmp_path, (MINIMAL + "log_dir: café").encode("cp1252"))


def test_sections_come_from_any_recipe_but_typos_still_count(tmp_path):
    assert load_sections(CorpusSettings, RECIPE, ["text.language=de"]).text.language == "de"
    (tmp_path / "typo.yml").write_text("seed: 1\ndataset_param: {max_seconds: 5}")
    with pytest.raises(UserError, match="Did you mean 'dataset_params'"):
        load_sections(CorpusSettings, tmp_path / "typo.yml")
    with pytest.raises(UserError, match="unknown key 'language'"):
        load_sections(CorpusSettings, None, ["language=de"])
