"""A model's README.md, with the metadata by which the hub lists it."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml

from data.text.languages import language_family
from inference.any_voice import KINDS_THAT_SPEAK
from inference.formats import hub
from inference.formats.export_files import as_text
from inference.formats.licences import base_model_facts
from inference.loadable import KIND_NAMES
from inference.publishing.samples import Sample
from inference.publishing.scores import Scores
from inference.scoring.reports.figures import (
    SCORE_FORMATS,
    duration_text,
    interval_text,
    score_text,
)
from inference.vocoder import GRIFFIN_LIM
from utils.errors import counted
from utils.model_folder import ModelCard
from utils.names import model_name
from utils.settings import HUB
from utils.versions import VERSION

README = "README.md"

_PIPELINES = dict.fromkeys(KINDS_THAT_SPEAK, "text-to-speech") | {"vocoder": "audio-to-audio"}
_FINE_TUNING = {  # the recipe for each kind
    "vits": "vits_finetune",
    "acoustic": "acoustic",
    "speechlm": "speechlm_finetune",
    "vocoder": "vocoder",
    "aligner": "aligner",
}
_SEAL = re.compile(r"(?s)(.*)<!-- Written by voxloop: (\w+) -->\n")


class Speech(NamedTuple):
    clips: int
    seconds: float


class CardFacts(NamedTuple):
    name: str
    repo_id: str | None
    card: ModelCard
    licence: str | None
    step: int | None
    has_local_base: bool  # its run began from a model on the user's disk
    training_seconds: float | None
    speech: Speech | None
    scores: Sequence[Scores]
    samples: Sequence[Sample]
    vocoder: str | None


def model_card(facts: CardFacts) -> str:
    metadata = yaml.safe_dump(_metadata(facts), sort_keys=False, allow_unicode=True)
    sections = [
        f"---\n{metadata}---",
        f"# {as_text(facts.name)}",
        f"This is {KIND_NAMES[facts.card.kind]} for voxloop. The repository holds no recordings, "
        "transcripts or training code.",
        "\n".join(f"- {subject}: {as_text(fact)}" for subject, fact in _listed_facts(facts)),
        *_samples_section(facts),
        *_scores_section(facts.scores),
        "## How to run it",
        *_usage(facts),
    ]
    text = "\n\n".join(sections) + "\n\n"
    return f"{text}<!-- Written by voxloop: {_seal_of(text)} -->\n"


def is_unedited_card(text: str) -> bool:
    """Whether `model_card` wrote this text, as it stands."""
    sealed = _SEAL.fullmatch(text)
    return sealed is not None and sealed[2] == _seal_of(sealed[1])


def _seal_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _metadata(facts: CardFacts) -> dict[str, Any]:
    card = facts.card
    languages = [] if card.kind == "vocoder" else map(language_family, card.text.languages)
    # The hub asks for the model that this one was trained from, and not for that one's ancestors.
    parents = [str(hub.address_of(base.source)) for base in (card.base_models or [])[-1:]]
    addresses = [hub.parse_address(parent) for parent in parents if parent.startswith(HUB)]
    metadata = {
        "pipeline_tag": _PIPELINES.get(card.kind),
        "library_name": "voxloop",
        "language": list(dict.fromkeys(languages)),
        "license": facts.licence or "unknown",
        "base_model": [address.id for address in addresses if address.type == "model"],
        "tags": ["voxloop", card.kind],
        "widget": [
            {"text": sample.text, "output": {"url": sample.file_name}} for sample in facts.samples
        ],
    }
    return {key: value for key, value in metadata.items() if value}


def _listed_facts(facts: CardFacts) -> Iterator[tuple[str, str]]:
    card = facts.card
    if card.kind != "vocoder":
        yield "Languages", ", ".join(card.text.languages)
    if card.speakers and card.kind != "vocoder":
        yield "Speakers", ", ".join(card.speakers)
    if card.styles:
        yield "Styles", ", ".join(card.styles)
    yield "Sample rate", f"{card.audio.sample_rate:,} Hz"
    speech = "not recorded"
    if facts.speech:
        speech = f"{duration_text(facts.speech.seconds)}, in {counted(facts.speech.clips, 'clip')}"
    yield "Speech that its run trained on", speech
    if facts.step is not None:
        time = f", in {duration_text(facts.training_seconds)}" if facts.training_seconds else ""
        yield "Training", counted(facts.step, "step") + time
    if card.text.dictionary:
        yield (
            "Pronunciation dictionary",
            f"{counted(len(card.text.dictionary), 'word')}, in config.json",
        )
    if facts.has_local_base:
        yield "Fine-tuned from", "a model on its author's disk, whose speech is not counted here"
    yield "Published base models", base_model_facts(card)
    yield "Licence", facts.licence or "none is stated"
    yield "Exported by", f"voxloop {VERSION}"


def _samples_section(facts: CardFacts) -> Iterator[str]:
    if facts.samples:
        yield "## Samples"
    # The hub does not resolve a relative address within a tag, but a folder has no other.
    home = f"https://huggingface.co/{quote(facts.repo_id)}/resolve/main/" if facts.repo_id else ""
    for sample in facts.samples:
        speaker = f" by {as_text(sample.speaker)}" if sample.speaker else ""
        yield f"[{sample.file_name}]({sample.file_name}){speaker}: {as_text(sample.text)}"
        yield f'<audio controls src="{home}{sample.file_name}"></audio>'


def _scores_section(all_scores: Sequence[Scores]) -> Iterator[str]:
    if not all_scores:
        return
    yield "## Scores"
    for scores in all_scores:
        model = scores.model
        settings = {name: value for name, value in model["settings"].items() if value is not None}
        if "vocoder" in settings:
            settings["vocoder"] = model_name(settings["vocoder"])
        spoken_with = ", ".join(f"{name} {value}" for name, value in settings.items())
        yield as_text(f"On {scores.material}, with {spoken_with}:")
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in _score_cells(scores))
    versions = ", ".join(f"{name} {version}" for name, version in model["versions"].items())
    yield (
        "Models and formulas gave these scores, and no listener did. An interval is a bootstrap "
        "over the sentences, and does not cover the training seed. Where there is none, the "
        "sentences were too few, or all scored alike. `score.py` measured them, with "
        f"{as_text(versions)}."
    )


def _score_cells(scores: Scores) -> Iterator[list[str]]:
    headings = [
        "",
        "Score",
        "95% interval",
        *(["Recordings"] if scores.recordings else []),
        "Judge",
    ]
    yield headings
    yield ["---"] * len(headings)
    for name, (title, *_) in SCORE_FORMATS.items():
        if name not in scores.model or name == "real_time_factor":  # which tells of one machine
            continue
        figures = [score_text(name, scores.model[name])]
        figures.append(interval_text(name, scores.model["intervals"][name]))
        if scores.recordings:
            figures.append(score_text(name, scores.recordings.get(name)))
        yield [title, *figures, as_text(_judge_text(scores.model["judges"][name]))]


def _judge_text(judge: dict[str, str | None]) -> str:
    if model := judge.get("model"):
        is_on_the_hub = (
            re.fullmatch(r"[\w.-]+/[\w.-]+", model) and len(judge["revision"] or "") == 40
        )
        return f"{model} at {str(judge['revision'])[:7]}" if is_on_the_hub else model_name(model)
    return ", ".join(f"{package} {version}" for package, version in judge.items()) or "voxloop"


def _usage(facts: CardFacts) -> Iterator[str]:
    card = facts.card
    model = f"{HUB}{facts.repo_id}" if facts.repo_id else facts.name
    text = facts.samples[0].text if facts.samples else "Hello there."
    options = {}
    if facts.vocoder not in (None, GRIFFIN_LIM):
        is_published = str(facts.vocoder).startswith(HUB)
        options["vocoder"] = str(facts.vocoder) if is_published else "VOCODER"
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    if card.edited_by:
        flags += ["--edits", card.editor[0]]
        yield f"Its network was edited by {as_text(card.editor[0])}. Ask the author for that."
    if options.get("vocoder") == "VOCODER":
        yield "The samples were made with a vocoder that is not in this repository."
    if not facts.repo_id:
        yield f"Once this folder is on the hub, `{HUB}owner/name` takes the place of its name."

    commands = {
        "vocoder": ["synthesize", model, "--audio", "recording.wav", "-o", "copy.wav"],
        "aligner": ["align", model, "CORPUS", "--out", "aligned"],
    }
    command = commands.get(card.kind, ["synthesize", model, "--text", text, "-o", "hello.wav"])
    yield _code_block("bash", shlex.join(["voxloop", *command, *flags]))
    if card.edited_by:
        return
    if card.kind in KINDS_THAT_SPEAK:
        arguments = ", ".join(
            [repr(model), *(f"{name}={value!r}" for name, value in options.items())]
        )
        lines = f"voice = voxloop.load_voice({arguments})\nvoice.speak({text!r}).save('hello.wav')"
        yield _code_block("python", f"import voxloop\n\n{lines}")
    if card.adapter:  # which is trained again from its base
        return
    yield "To train it further on your own recordings:"
    recipe = "vits_quick" if card.model.get("quick") else _FINE_TUNING[card.kind]
    settings = ["--set", f"pretrained_model={model}", "--set", "train_data=CORPUS"]
    training = ["voxloop", f"train_{card.kind}", "-p", f"Configs/{recipe}.yml", *settings]
    yield _code_block("bash", shlex.join(training))


def _code_block(language: str, code: str) -> str:
    """Its fence is longer than any within the user's text."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"
