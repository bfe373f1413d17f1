"""Writes a VITS model or a quick voice as a Piper voice: its graph, config and card."""

import json
import shlex
from pathlib import Path

import onnx

from inference.formats.export_files import export_card, written_with_texts
from inference.formats.graph_edits import level_output
from inference.formats.piper.config import piper_config
from inference.formats.piper.graph import write_graph
from inference.formats.piper.id_translator import piper_ids, translator_for
from inference.formats.plain_voice import PlainVoice
from models.quick.model import QuickVoice


def export_piper(voice: PlainVoice, path: Path) -> float:
    """Writes `path`, its config and its card, or nothing. Returns onnxruntime's largest error."""
    model, card = voice.model, voice.card
    translator = translator_for(card)
    embedding = model.embedding if isinstance(model, QuickVoice) else model.text_encoder.embedding
    config = piper_config(card, piper_ids(card, translator), embedding.num_embeddings)
    texts = {
        ".json": json.dumps(config, ensure_ascii=False, indent=2),
        ".md": _export_card(voice, path),
    }
    with written_with_texts(path, texts) as aside:
        error = write_graph(model, card, aside, translator)
        graph = onnx.load(aside, format="protobuf")
        level_output(graph, card.audio.sample_rate)
        onnx.save(graph, aside, format="protobuf")
    return error


def _export_card(voice: PlainVoice, path: Path) -> str:
    usage = f"Keep `{path.name}.json` beside `{path.name}`."
    if len(voice.card.speakers) > 1:
        usage += " `--speaker` takes a speaker's id, and the default is 0."
    usage += (
        f"\n\n```bash\n{piper_command(Path(path.name))}\n```\n\n"
        "For Home Assistant, put both files in `/share/piper`, and restart its Piper add-on."
    )
    return export_card(path.stem, "A text-to-speech voice for Piper.", voice.facts(), usage)


def piper_command(path: Path) -> str:
    return f'echo "Hello there." | piper -m {shlex.quote(str(path))} -f hello.wav'
