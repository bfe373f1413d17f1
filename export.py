"""Write a voice or a vocoder for the program that will speak with it, or publish it on the hub."""

import os
import re
from pathlib import Path
from typing import Any

import click

from inference.any_voice import KINDS_WITH_VOCODER
from inference.edits import edits_option
from inference.formats.export_files import refuse_losing_dictionary
from inference.formats.piper.export import export_piper, piper_command
from inference.formats.piper.graph import CHECKED_LENGTHS
from inference.formats.plain_voice import PIPER, SHERPA_ONNX, plain_voice, refuse_unfit
from inference.formats.sherpa_onnx.export import export_sherpa_onnx
from inference.formats.sources import read_model
from inference.formats.speaker_order import with_default_speaker_first, with_one_speaker
from inference.formats.style_bert_vits2.export import export_sbv2
from inference.formats.style_bert_vits2.needs import refuse_unfit_for_sbv2
from inference.formats.vocoder_export import export_vocoder
from inference.publishing.publish import publish
from inference.publishing.repository import Publication
from inference.vocoder import Vocoder
from inference.voice import Voice
from utils.console import logger
from utils.errors import UserError, naming_disk_faults, some_of
from utils.names import hub_address
from utils.outputs import refuse_replacing_inputs
from utils.pretrained import Pretrained

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MAX_NAME_BYTES = 200  # of the 255 that file systems allow; the files beside it get longer names
PROGRAMS = {"piper": PIPER, "sherpa-onnx": SHERPA_ONNX, "style-bert-vits2": "Style-Bert-VITS2"}


# fmt: off
@click.command()
@click.argument("model")
@click.option("--format", "target", required=True,
              type=click.Choice([*PROGRAMS, "onnx", "hub"]),
              help="The format to write. hub makes any model a Hugging Face repository, and onnx "
              "takes a vocoder to any ONNX runtime. The others take a VITS voice or a quick voice "
              "to the program of that name.")
@click.option("-o", "--out", type=click.Path(path_type=Path), required=True,
              help="The .onnx file to write; its card and Piper's .onnx.json go beside it. For "
              "the other formats it is a folder, and for hub it may be hf://owner/name.")
@click.option("--speaker", help="Export only this speaker, as Home Assistant needs it.")
@click.option("--style", help="The style in which Piper or sherpa-onnx speaks, since they cannot "
              "switch styles. The default is the model's first style.")
@click.option("--language", help="The language that Piper or sherpa-onnx reads, since they cannot "
              "switch languages. A model with several needs it.")
@click.option("--without-dictionary", is_flag=True,
              help="Export a voice although the other program cannot use its pronunciation "
              "dictionary. The entries are left out.")
@click.option("--licence", "--license", metavar="ID",
              help="The licence on the card, by the hub's name for it, such as cc-by-4.0 (hub).")
@click.option("--public", is_flag=True, help="Let everyone have the uploaded model (hub).")
@click.option("--scores", "score_files", type=FILE, multiple=True,
              help="Put this JSON of score.py's on the card, in place of the scores on the run's "
              "held-out clips. Repeat it for several (hub).")
@click.option("--without-scores", is_flag=True, help="Measure no scores for the card (hub).")
@click.option("--sample", "sample_texts", metavar="TEXT", multiple=True,
              help="A text for the card's audio samples. Repeat it for several (hub).")
@click.option("--vocoder", help="The vocoder for the samples and scores of an acoustic or speech "
              "language model. The default, griffin-lim, sounds metallic (hub).")
@edits_option
@naming_disk_faults()
def main(
    model: str,
    target: str,
    out: Path,
    speaker: str | None,
    style: str | None,
    language: str | None,
    without_dictionary: bool,
    public: bool,
    **hub_options: Any,
) -> None:
    """Write MODEL in the format of another program, or as a repository of the Hugging Face hub.

    MODEL is a run folder, a model folder, another tool's file, hf://owner/repo/path, or a Piper
    voice's name.
    """
    refuse_unfit_name(out, is_folder=target in ("sherpa-onnx", "style-bert-vits2", "hub"))
    if target == "hub":
        if any((speaker, style, language, without_dictionary)):
            raise click.UsageError("--format hub keeps every speaker, style, language and word.")
        export_for_hub(model, Publication(**hub_options), out, public)
        return
    if hub_address(out) or public or any(hub_options.values()):
        raise click.UsageError("hf:// and the options that --help marks so are for --format hub.")
    if target in ("onnx", "style-bert-vits2") and (style, language) != (None, None):
        hint = "" if target == "onnx" else " This format keeps every style and language."
        raise click.UsageError(f"--style and --language are for Piper and sherpa-onnx.{hint}")
    if target == "onnx" and speaker is not None:
        raise click.UsageError("--speaker is for voices. A vocoder has no speakers.")
    stored = read_model(model)
    refuse_replacing_model(out, Path(model).expanduser(), Path(stored.source))
    refuse_unfit_network(stored, model, target)
    if target == "onnx":
        error = export_vocoder(Vocoder.from_stored(stored).model, stored.card, out)
        logger.info(f"onnxruntime matches PyTorch within {error:.0e}.\nWrote {out} and {out}.md")
        return

    if speaker is not None:
        stored = with_one_speaker(stored, Voice.from_stored(stored).speaker_id(speaker))
    voice = Voice.from_stored(with_default_speaker_first(stored))
    if target == "style-bert-vits2":
        refuse_unfit_for_sbv2(voice)
    else:
        refuse_unfit(voice, language, PROGRAMS[target])
    if not without_dictionary:
        refuse_losing_dictionary(voice.card, PROGRAMS[target])
    if target == "style-bert-vits2":
        epoch, step = (int(stored.notes.get(name, 0)) for name in ("epoch", "step"))
        logger.info(f"Wrote {export_sbv2(voice, out, epoch, step)}")
    else:
        write_onnx_voice(voice, target, out, language, style)
    if len(voice.card.speakers) > 1:
        logger.info(f"Speaker 0, the default, is {voice.card.speakers[0]}. The card lists all ids.")
# fmt: on


def export_for_hub(model: str, publication: Publication, out: Path, public: bool) -> None:
    if public and not hub_address(out):
        raise click.UsageError("--public is for an upload, with -o hf://owner/name.")
    if publication.score_files and publication.without_scores:
        raise click.UsageError("Give either --scores or --without-scores.")
    licence = publication.licence and publication.licence.lower()
    if licence is not None and not re.fullmatch(r"[a-z][a-z0-9.-]*", licence):
        raise click.UsageError("--licence takes the hub's name for one, such as mit or cc-by-4.0.")
    stored = read_model(model)
    if publication.vocoder and stored.card.kind not in KINDS_WITH_VOCODER:
        raise click.UsageError("--vocoder is for acoustic models and speech language models.")
    refuse_replacing_model(out, Path(model).expanduser(), Path(stored.source))
    refuse_diverged(stored)
    publish(stored, publication._replace(licence=licence), out, public)


def refuse_unfit_name(out: Path, is_folder: bool) -> None:
    if len(os.fsencode(out.name)) > MAX_NAME_BYTES:
        raise UserError(f"-o {out}: choose a name of at most {MAX_NAME_BYTES} bytes.")
    if not is_folder and (out.suffix != ".onnx" or out.is_dir()):
        raise UserError(f"-o {out}: name a file that ends in .onnx.")
    if is_folder and (out.is_file() or out.suffix in (".onnx", ".safetensors")):
        raise UserError(f"-o {out}: name a folder, such as model_assets/mine.")


def refuse_replacing_model(out: Path, named: Path, source: Path) -> None:
    """`named` is MODEL as the user gave it, and `source` the file or folder that was read."""
    refuse_replacing_inputs("-o", out, [named, source, source.parent if source.is_file() else None])
    refuse_replacing_inputs("-o", Path(f"{out}.json"), [f"{source}.json"])


def refuse_unfit_network(stored: Pretrained, model: str, target: str) -> None:
    if (target == "onnx") != (stored.card.kind == "vocoder"):
        raise UserError(
            f"{model} is of kind '{stored.card.kind}'. --format onnx is for vocoders, and the "
            "other formats for VITS voices; Piper's is an ONNX file too."
        )
    if stored.card.edited_by:
        raise UserError(
            f"{model} cannot be exported: {stored.card.edited_by} edited its network, and the "
            "exporters know only the stock networks. It still speaks with synthesize.py --edits."
        )
    refuse_diverged(stored)


def refuse_diverged(stored: Pretrained) -> None:
    if broken := [name for name, tensor in stored.weights.items() if not tensor.isfinite().all()]:
        raise UserError(
            f"{stored.source} has weights that are not finite, in {some_of(broken, 3)}. Export the "
            "run's best/, or an earlier checkpoint."
        )


def write_onnx_voice(
    voice: Voice, target: str, out: Path, language: str | None, style: str | None
) -> None:
    export = export_piper if target == "piper" else export_sherpa_onnx
    error = export(plain_voice(voice, language, style), out)
    if voice.card.styles:
        logger.info(f"It speaks in the style {style or voice.card.styles[0]}; --style chooses.")
    lengths = ", ".join(map(str, CHECKED_LENGTHS))
    logger.info(f"onnxruntime matches PyTorch within {error:.0e} at {lengths} ids.")
    if target == "piper":
        logger.info(f"Wrote {out}, {out}.json and the card {out}.md\nTry it: {piper_command(out)}")
    else:
        logger.info(f"Wrote {out}. Its MODEL_CARD.md shows how to run it.")


if __name__ == "__main__":
    main()
