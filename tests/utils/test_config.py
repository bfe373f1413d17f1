import importlib
import re

import pytest
import yaml
from support import RECIPE, ROOT

from models.vocoders.settings import VocoderSettings
from train_vits import Recipe
from training.recipes import recipe_kind
from utils.config import flatten, load_config, load_sections
from utils.errors import UserError
from utils.settings import USUAL_MELS, CorpusSettings

RECIPES = sorted(ROOT.glob("Configs/*.yml"))
# vits.yml, with a few keys spelled out at their defaults for the tests to rewrite.
SHIPPED = RECIPE.read_text(encoding="utf-8")
SHIPPED += "seed: 1234\nprogress_bar: true\naudio:\n  f_min: 0\n"
MINIMAL = "train_data: demo\nbatch_size: 4\n"


def load(tmp_path, content, *overrides, schema=Recipe):
    path = tmp_path / "recipe.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(schema, path, overrides)


def schema_of(kind):
    return importlib.import_module(f"train_{kind}").Recipe


def load_shipped(path, *overrides):
    return load_config(schema_of(recipe_kind(path.stem)), path, overrides)


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_only_the_demo_has_a_time_limit_unless_the_user_sets_one(path):
    assert 1 <= load_shipped(path).max_minutes <= 5
    assert load_shipped(path, "train_data=mine").max_minutes is None
    assert load_shipped(path, "train_data=[demo, mine]").max_minutes is None
    assert load_shipped(path, "train_data=mine", "max_minutes=30").max_minutes == 30
    assert load_shipped(path, "max_minutes=30").max_minutes == 30
    assert load_shipped(path, "max_minutes=null").max_minutes is None


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_recipes_are_short_and_open_with_the_keys_that_people_change(path):
    text = path.read_text(encoding="utf-8")
    keys = list(yaml.safe_load(text))
    assert keys[:3] == ["train_data", "max_minutes", "max_steps"]
    assert keys[3] in ("batch_size", "batch_seconds")
    assert keys[4] == "pretrained_model"
    assert len(text.splitlines()) <= 80


def test_vocoders_and_the_models_that_need_one_share_a_mel_definition():
    for path in RECIPES:
        if recipe_kind(path.stem) in ("vocoder", "acoustic", "speechlm"):
            assert load_shipped(path).audio == USUAL_MELS, path.name


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("vits", ["model.quick={}"]),
        ("aligner", []),
        ("acoustic", []),
        ("speechlm", []),
        *(("vocoder", [f"model.{network}={{}}"]) for network in VocoderSettings.model_fields),
    ],
)
def test_the_reference_gives_every_key_with_its_default(tmp_path, kind, overrides):
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    documented = [
        (key.rpartition(".")[2], yaml.safe_load(default))
        for key, default in re.findall(r"`([\w.]+): ([^`]+)`", page)
    ]
    config = load(tmp_path, MINIMAL, *overrides, schema=schema_of(kind))
    defaults = flatten(config.model_dump(mode="json"))

    # A recipe must set the first two. The page describes the sections as a whole.
    exceptions = ("train_data", "batch_size", "loss_starts.")
    absent_sections = {f"model.{network}" for network in VocoderSettings.model_fields}
    undocumented = {
        key: default
        for key, default in defaults.items()
        if (key.rpartition(".")[2], default) not in documented
        and not key.startswith(exceptions)
        and key not in absent_sections
    }
    assert not undocumented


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
    overrides = "train_data=[a, b c]", "text.language=no", "audio={n_mels: 64}", "max_minutes=null"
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
        ("batch_size.x=1", "batch_size is a value, not a section"),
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
