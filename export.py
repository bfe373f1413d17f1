"""Write a voice in the format of the program that will speak with it."""

import shlex
from pathlib import Path

import click

from inference.formats.piper_export import CHECKED_LENGTHS, export_piper
from inference.formats.sbv2_export import export_sbv2
from inference.formats.sources import read_model
from inference.voice import Voice
from utils.console import logger
from utils.errors import UserError


@click.command()
@click.argument("model")
@click.option("--format", "kind", type=click.Choice(["piper", "style-bert-vits2"]), required=True)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="For Piper, an .onnx file, with its .onnx.json beside it; or a model_assets/NAME folder.",
)
@click.option("--style", help="For Piper, which has no styles: the one to keep to.")
def main(model: str, kind: str, out: Path, style: str | None) -> None:
    """Export MODEL: one of ours, another tool's file, or hf://owner/repo/path."""
    if kind == "piper" and (out.suffix != ".onnx" or out.is_dir()):
        raise UserError(f"-o {out}: name a file that ends in .onnx.")
    if kind != "piper" and (out.is_file() or out.suffix in (".onnx", ".safetensors")):
        raise UserError(f"-o {out}: name a folder, such as model_assets/mine.")
    if kind != "piper" and style is not None:
        raise click.UsageError("--style is for Piper. This format keeps every style.")
    stored = read_model(model)
    if out.resolve() == Path(stored.source).resolve():
        raise UserError(f"-o {out} is the model itself. Choose another name.")
    voice = Voice.from_stored(stored)
    if kind == "piper":
        to_piper(voice, out, style)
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
