"""Writes a VITS model or a quick voice as the folder that sherpa-onnx speaks from."""

import filecmp
import shutil
from collections.abc import Mapping
from pathlib import Path

import espeakng_loader
import onnx

from data.text import espeak
from data.text.languages import locale_of
from data.text.symbols import END, PAD, START
from inference.formats import graph_edits
from inference.formats.export_files import COMMAND, export_card
from inference.formats.piper.graph import write_graph
from inference.formats.piper.id_translator import piper_ids, translator_for
from inference.formats.plain_voice import PlainVoice
from inference.formats.sherpa_onnx.framing import PUNCTUATION, Framing
from inference.formats.sherpa_onnx.lexicon import has_word_list, lexicon_lines
from utils.errors import UserError, some_of
from utils.files import written_aside
from utils.model_folder import ModelCard
from utils.outputs import OutputFolder

MODEL = "model.onnx"
TOKENS = "tokens.txt"
LEXICON = "lexicon.txt"
ESPEAK_DATA = "espeak-ng-data"
CARD = "MODEL_CARD.md"

_DEFAULT_NOISE, _DEFAULT_DURATION_NOISE = 0.667, 0.8  # sherpa-onnx's, which no file can change


def export_sherpa_onnx(voice: PlainVoice, folder: Path) -> float:
    """Returns onnxruntime's largest error."""
    card = voice.card
    outputs = OutputFolder(folder, COMMAND)
    outputs.refuse_replacing([MODEL, TOKENS, LEXICON, CARD])
    reads_phonemes = card.text.phonemizer == "espeak"
    missing_data = _missing_espeak_data(folder / ESPEAK_DATA) if reads_phonemes else {}

    translator = translator_for(card, composed_letters=True)
    ids = piper_ids(card, translator)
    with outputs.writing(MODEL, durable=True) as aside:
        error = write_graph(voice.model, card, aside, Framing(ids, translator))
        model = onnx.load(aside, format="protobuf")
        graph_edits.level_output(model, card.audio.sample_rate)
        # With these, the runtime's defaults give the model's own noise and speed.
        noise = card.synthesis.noise / _DEFAULT_NOISE
        duration_noise = card.synthesis.duration_noise / _DEFAULT_DURATION_NOISE
        graph_edits.multiply_scales(model, [noise, 1 / card.synthesis.speed, duration_noise])
        graph_edits.replace_metadata(model, _metadata(card))
        onnx.save(model, aside, format="protobuf")
    outputs.write_text(TOKENS, _token_lines(ids, reads_phonemes))
    if has_word_list(card.text):
        outputs.write_text(LEXICON, lexicon_lines(card.text, ids))
    outputs.write_text(CARD, [_export_card(voice, folder)])
    if not has_word_list(card.text) and outputs.wrote(LEXICON):  # of another voice
        (folder / LEXICON).unlink(missing_ok=True)
    for target, source in missing_data.items():
        with written_aside(target, durable=False) as aside:
            shutil.copyfile(source, aside)
    return error


def _metadata(card: ModelCard) -> dict[str, object]:
    """Without one of the first five, sherpa-onnx ends its process."""
    locale = locale_of(card.text.language)
    metadata: dict[str, object] = {
        "sample_rate": card.audio.sample_rate,
        "n_speakers": len(card.speakers),
        "language": locale.get_language_name("en") if locale else card.text.language,
        "comment": "piper",  # which selects Piper's inputs
        "voice": card.text.language,
        "model_type": "vits",
        "punctuation": " ".join(PUNCTUATION),
    }
    if card.text.phonemizer == "espeak":
        return metadata | {"voice": espeak.voice_name(card.text.language), "has_espeak": 1}
    marks = {"blank_id": PAD, "bos_id": START, "eos_id": END}
    return metadata | {"frontend": "characters", "add_blank": 1, "use_eos_bos": 1, **marks}


def _token_lines(ids: Mapping[str, int], lists_marks: bool) -> list[str]:
    """A blank symbol other than the space would end sherpa-onnx's process.

    A voice that reads letters has its marks in the metadata, where no written `$` can reach them.
    """
    return [
        f"{symbol} {index}\n"
        for symbol, index in ids.items()
        if (symbol == " " or not symbol.isspace()) and (lists_marks or index > END)
    ]


def _missing_espeak_data(target: Path) -> dict[Path, Path]:
    """The source of each file that `target` lacks. Stops if it has another version of any."""
    data = Path(espeakng_loader.get_data_path())
    files = {target / file.relative_to(data): file for file in data.rglob("*") if file.is_file()}
    present = {copy for copy in files if copy.exists()}
    if different := [copy for copy in present if not filecmp.cmp(copy, files[copy], shallow=False)]:
        raise UserError(
            f"{target} is of another espeak-ng, or was edited: "
            f"{some_of(sorted(file.name for file in different))}. Move it away, or choose another "
            "folder."
        )
    return {copy: source for copy, source in files.items() if copy not in present}


def _export_card(voice: PlainVoice, folder: Path) -> str:
    text = voice.card.text
    files = {"model": MODEL, "tokens": TOKENS}
    notes = [
        "Its default noise and length scales give this voice's own settings. Without "
        "`silence_scale=1`, it shortens the voice's pauses. Phones take the same files."
    ]
    if text.phonemizer == "espeak":
        files["data_dir"] = ESPEAK_DATA
        notes.append(
            f"Version 1 reads any text through `{ESPEAK_DATA}`, which is under the GPL-3.0."
        )
    if has_word_list(text):
        files["lexicon"] = LEXICON
        notes.append(
            f"Version 2 has no espeak-ng. It reads `{LEXICON}`, and **leaves out any word that is "
            "not there**, so add your names to it. Its words come from pyspellchecker (MIT)."
        )
    if text.phonemizer == "espeak":
        notes.append(
            "Without a lexicon, version 2 takes `GenerationConfig.phoneme_codepoints`: for each "
            "sentence, the code points that voxloop's `synthesize.py --print phonemes` shows."
        )
    needs_version_1 = text.phonemizer == "espeak" and not has_word_list(text)
    package = '"sherpa-onnx<2"' if needs_version_1 else "sherpa-onnx"
    arguments = ", ".join(f'{option}="{name}"' for option, name in files.items())
    usage = f"""In this folder, after `pip install {package}`:

```python
import sherpa_onnx

vits = sherpa_onnx.OfflineTtsVitsModelConfig({arguments})
config = sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=vits), silence_scale=1)
audio = sherpa_onnx.OfflineTts(config).generate("Hello there.", sid=0)
sherpa_onnx.write_wave("hello.wav", audio.samples, audio.sample_rate)
```

"""
    summary = "A text-to-speech voice for sherpa-onnx."
    return export_card(folder.resolve().name, summary, voice.facts(), usage + "\n\n".join(notes))
