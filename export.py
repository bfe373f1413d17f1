"""Write a voice or a vocoder in the format of the program that will speak with it."""

import shlex
from pathlib import Path

import click

from inference.formats.piper.export import CHECKED_LENGTHS, export_piper
from inference.formats.sources import read_model
from inference.formats.style_bert_vits2.export import export_sbv2
from inference.formats.vocoder_export import export_vocoder
from inference.vocoder import Vocoder
from inference.voice import Voice
from models.quick.model import QuickVoice
from utils.console import logger
from utils.errors import UserError

FORMATS = ("piper", "style-bert-vits2", "onnx")


@click.command()
@click.argument("model")
@click.option("--format", "kind", type=click.Choice(FORMATS), required=True)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="An .onnx file (Piper's .onnx.json goes beside it), or a model_assets/NAME folder.",
)
@click.option("--style", help="For Piper, which has no styles: the one to keep to.")
def main(model: str, kind: str, out: Path, style: str | None) -> None:
    """Export MODEL: one of ours, another tool's file, or hf://owner/repo/path.

    The format onnx is for vocoders.
    """
    is_folder = kind == "style-bert-vits2"
    if not is_folder and (out.suffix != ".onnx" or out.is_dir()):
        raise UserError(f"-o {out}: name a file that ends in .onnx.")
    if is_folder and (out.is_file() or out.suffix in (".onnx", ".safetensors")):
        raise UserError(f"-o {out}: name a folder, such as model_assets/mine.")
    if kind != "piper" and style is not None:
        kept = " This format keeps every style." if is_folder else ""
        raise click.UsageError(f"--style is for Piper.{kept}")
    stored = read_model(model)
    if out.resolve() == Path(stored.source).resolve():
        raise UserError(f"-o {out} is the model itself. Choose another name.")
    if (kind == "onnx") != (stored.card.kind == "vocoder"):
        raise UserError(
            f"{model} is of kind '{stored.card.kind}'. --format onnx is for vocoders, and the "
            "other formats for VITS voices; Piper's is an ONNX file too."
        )
    if kind == "onnx":
        error = export_vocoder(Vocoder.from_stored(stored).model, stored.card, out)
        logger.info(f"onnxruntime matches PyTorch within {error:.0e}.\nWrote {out}")
        return
    voice = Voice.from_stored(stored)
    if kind == "piper":
        to_piper(voice, out, style)
    elif isinstance(voice.model, QuickVoice):
        raise UserError(f"{model} is a quick voice, which only --format piper can hold.")
    else:
        epoch, step = (int(stored.notes.get(name, 0)) for name in ("epoch", "step"))
        logger.info(f"Wrote {export_sbv2(voice.model, voice.card, out, epoch, step)}")


def to_piper(voice: Voice, out: Path, style: str | None) -> None:
    error = export_piper(voice.model, voice.card, out, voice.style_vector(style))
    if voice.card.styles:
        logger.info(f"It speaks in the style {style or voice.card.styles[0]}; --style chooses.")
    lengths = ", ".join(map(str, CHECKED_LENGTHS))
    logger.info(f"onnxruntime matches PyTorch within {error:.0e} at {lengths} tokens.")
    logger.info(f"Wrote {out} and {out}.json")
    logger.info(f'Try it: echo "Hello there." | piper -m {shlex.quote(str(out))} -f hello.wav')


if __name__ == "__main__":
    main()
