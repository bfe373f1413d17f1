import importlib
import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import RECIPE, ROOT, result_or_refusal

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
ALIASES = "a: &0 [1]\n" + "".join(f"a{n}: &{n + 1} [{f'*{n}, ' * 9}]\n" for n in range(9))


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
        SHIPPED.replace("seed: 1234", "seed: 1.234e3"),
        SHIPPED + "backup:\n  # private: false\n",
    ],
    ids=["notepad", "utf-16", "no-break spaces", "numbers", "words", "powers", "empty section"],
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


def test_an_override_reaches_a_part_whose_name_has_a_dot():
    recipe = ROOT / "Configs/style_bert_vits2_small.yml"
    config = load_config(Recipe, recipe, ["optimizer_params.parts.inputs.bert.start_step=7"])
    part = config.optimizer_params.parts["inputs.bert"]
    assert (part.start_step, part.lr_scale) == (7, 0.03)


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
        (ALIASES, "at most 100,000 values"),
        ("a: &a [1]\n*a : 1", "line 3: a key must be a name"),
        ("? " + ALIASES.replace("\n", "\n  ") + "\n: 1", "line 3: a key must be a name"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 300}]", "aliases stand for over 20,000,000"),
        ("audio: &a {<<: *a}", "nested more than 20 deep"),
        ("audio: {<<: 3}", "line 3: << takes a section's alias"),
        ("base: &a {n_mels: 64}", "unknown key 'base'"),
        ("audoi: &a {n_mels: 64}\naudio: *a", "Did you mean 'audio'"),
        ("base: &a {n_mles: 64}\naudio: {<<: *a}", "line 3: unknown key 'audio.n_mles'"),
        ("log_dir: !ENV RUNS", "line 3: the tag !ENV has no meaning"),
        (r'log_dir: "C:\U99999999"', "not valid YAML"),
        ("log_dir: ~nobody-by-this-name/run", "log_dir.*no such user"),
        ("log_dir: " + "x" * 300, "log_dir.*at most 255 characters"),
        ("epochs: 1.5e0", "epochs is '1.5'"),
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
        ("a." * 5000 + "a=1", "nested more than 20 deep"),
        ("max_steps", "write it as key=value"),
        ("batch_size.x=1", "batch_size is a value, not a section"),
        ("batch_size=null", "set batch_size or batch_seconds"),
    ],
    ids=lambda value: value[:24],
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


MERGES = """
shared: &shared {lr: 0.5, eps: 0.25, betas: [0.5, 0.5]}
optimizer_params: &generator
  lr: 0.125
  <<: *shared
discriminator_optimizer_params:
  <<: [{eps: 0.75}, *generator]
  warmup_steps: 7
"""


def test_merge_keys_mean_what_they_do_in_pyyaml(tmp_path):
    merged = yaml.safe_load(MINIMAL + MERGES)
    del merged["shared"]
    assert load(tmp_path, MINIMAL + MERGES) == Recipe.model_validate(merged)

    config = load(tmp_path, MINIMAL + MERGES, "optimizer_params.lr=1")
    assert (config.optimizer_params.lr, config.discriminator_optimizer_params.lr) == (1, 0.125)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("configs")


PIECES = st.sampled_from(
    [
        *"\n\t []{},:?-#!|>'\"\\%~\0\x85\ufeff",
        *(
            "\n  ",
            ": ",
            "- ",
            "&a ",
            "*a",
            "<<: ",
            "---\n",
            "!!set ",
            "\\ud800",
            "null",
            "1e99",
            "-1",
        ),
        *("audio: ", "text: ", "dictionary: ", "model: ", "log_dir: ", "epochs: ", "9" * 5000),
    ]
)


@given(
    st.lists(
        st.lists(PIECES | st.text(max_size=2), max_size=8).map("".join), min_size=3, max_size=6
    )
)
def test_any_text_gives_a_config_or_a_refusal(folder, texts):
    for text in texts:
        attempts = [(MINIMAL + text,), (f"{MINIMAL}log_dir: {text}",), (MINIMAL, f"text={text}")]
        for attempt in attempts:
            config = result_or_refusal(load, folder, *attempt)
            if isinstance(config, UserError):
                assert "recipe.yml" in config.message or "--set" in config.message
            else:
                assert isinstance(config, Recipe)


WORDS = st.sampled_from(["no", "010", "1e3", "null", "a: b", "#c", "größe 日本", "*", "<<", "it's"])
VALUES = st.fixed_dictionaries(
    {
        "train_data": st.lists(WORDS, min_size=1, max_size=2),
        "batch_size": st.integers(1, 999),
        "max_steps": st.none() | st.integers(1, 10**12),
        "keep_models": st.booleans(),
        "text": st.fixed_dictionaries(
            {"language": WORDS, "dictionary": st.dictionaries(WORDS, WORDS)}
        ),
        "optimizer_params": st.fixed_dictionaries({"lr": st.floats(1e-12, 1)}),
    }
)


@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_the_same_values_read_alike_however_they_are_written(folder, values, encoding, line_end):
    expected = Recipe.model_validate(values)
    for text in (
        yaml.safe_dump(values, allow_unicode=True, indent=4),
        yaml.safe_dump(values, default_flow_style=True, explicit_start=True, width=30),
        json.dumps(values, indent=2),
    ):
        assert load(folder, text.replace("\n", line_end).encode(encoding)) == expected
    overrides = (f"{key}={json.dumps(value)}" for key, value in values.items())
    assert load(folder, MINIMAL, *overrides) == expected
