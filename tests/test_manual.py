"""The manual's links lead somewhere, its commands are valid, and the README's really run."""

import importlib
import re
import shlex
from contextlib import suppress
from pathlib import Path

import pytest
import quick_voices
import soundfile
from accelerate.commands.launch import launch_command_parser
from support import ROOT, call, succeeds, write_corpus

from data import demo
from training.recipes import recipe_kind
from utils.config import load_config
from utils.errors import UserError

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The commands of extending.md run edited copies of the scripts, which do not exist here.
PAGES_WITH_COMMANDS = [page for page in PAGES if page.name != "extending.md"]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code_in(markdown, language):
    return "".join(code for kind, code in CODE_BLOCK.findall(markdown) if kind == language)


def commands_in(shell_code):
    """Each command, as a list of words."""
    lines = shell_code.replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words for words in commands if words]


def values_of(flag, words):
    return [words[index + 1] for index, word in enumerate(words) if word == flag]


def script_in(words):
    """The Python file that a command names, if any, and the arguments after it."""
    for index, word in enumerate(words):
        if word == "launcher.py":
            return Path(f"{words[index + 1]}.py"), words[index + 2 :]
        if word.endswith(".py"):
            return Path(word), words[index + 1 :]
    return None, []


def make_recipe(target):
    """The shell code of a Makefile target, with its variables filled in."""
    makefile = (ROOT / "Makefile").read_text(encoding="utf-8")
    variables = dict(re.findall(r"(?m)^(\w+) [:?]= (.*)", makefile))
    recipe = re.search(rf"(?m)^{target}:.*\n((?:\t.*\n)+)", makefile)
    assert recipe, f"the Makefile has no target {target}"
    return re.sub(r"\$\((\w+)\)", lambda variable: variables.get(variable[1], ""), recipe[1])


def fits_some_recipe(overrides):
    for path in ROOT.glob("Configs/*.yml"):
        schema = importlib.import_module(f"train_{recipe_kind(path.stem)}").Recipe
        with suppress(UserError):
            load_config(schema, path, overrides)
            return True
    return False


def check_flags(script, arguments):
    flags = {word for word in arguments if word.startswith("-") and word != "-"}
    if script.parent.name == "benchmarks":  # importing these would load the other trainers
        source = (ROOT / script).read_text(encoding="utf-8")
        known = set(re.findall(r'"(-[\w-]+)"', source))
        if "@OVERRIDES" in source:  # the option that benchmarks/common.py shares
            known.add("--set")
    else:
        options = importlib.import_module(script.stem).main.params
        known = {flag for option in options for flag in option.opts}
    assert flags <= known, f"{script} has no {flags - known}"


def check_command(words):
    if words[0] == "make":
        make_recipe(words[1])
    if "accelerate" in words:
        launch_command_parser().parse_args(words[words.index("launch") + 1 :])
    for word in words:
        if word.startswith("Configs/") or word.endswith(".py"):
            assert (ROOT / word).is_file(), word

    script, arguments = script_in(words)
    overrides = values_of("--set", words)
    if arguments:
        check_flags(script, arguments)
    if script and script.name.startswith("train_"):
        (recipe,) = values_of("-p", arguments)
        load_config(importlib.import_module(script.stem).Recipe, ROOT / recipe, overrides)
    elif overrides:
        assert fits_some_recipe(overrides), overrides


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_commands_use_scripts_flags_recipes_and_keys_that_exist(page):
    for words in commands_in(code_in(page.read_text(encoding="utf-8"), "bash")):
        check_command(words)


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_python_examples_import_names_that_exist(page):
    code = code_in(page.read_text(encoding="utf-8"), "python")
    for module, names in re.findall(r"(?m)^from ([\w.]+) import (.*)", code):
        for name in names.split(", "):
            assert hasattr(importlib.import_module(module), name), f"{module}.{name}"


def test_the_benchmarks_say_what_every_recipe_has_been_shown_to_do():
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    table = page.partition("## What each recipe")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+\.yml)`", table)
    assert sorted(listed) == sorted(path.name for path in ROOT.glob("Configs/*.yml"))


def test_the_quick_start_runs(tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    quick_start = readme.partition("## Quick start")[2].partition("\n## ")[0]
    shell_code = code_in(quick_start, "bash").replace("make voice\n", make_recipe("voice"))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "Configs").symlink_to(ROOT / "Configs")
    write_corpus(tmp_path / "corpora/mine")
    monkeypatch.setattr(demo, "SENTENCES", demo.SENTENCES[:2])
    monkeypatch.setattr(demo, "english_sentences", list)
    # These also switch off the base voice, which would be a download.
    tiny_run = [f"--set={setting}" for setting in (*quick_voices.TINY, "max_steps=2")]

    for words in commands_in(shell_code):
        if words == ["source", ".venv/bin/activate"]:
            continue
        script, arguments = script_in(words)
        if script.name.startswith("train_"):
            arguments += tiny_run
        succeeds(call(importlib.import_module(script.stem).main, *arguments))

    for audio in ("runs/vits_quick-demo/hello.wav", "hello.wav"):
        assert audio in quick_start
        assert soundfile.info(audio).frames > 0
    assert Path("mine.onnx").is_file()
    assert Path("mine.onnx.json").is_file()
