"""Write a voice in the format of the program that will speak with it."""

import shlex
from pathlib import Path

import click

from inference.formats.piper_export import CHECKED_LENGTHS, export_piper
from inference.formats.sources import read_model
from inference.voice import Voice
from utils.console import logger
from utils.errors import UserError


@click.command()
@click.argument("model")
@click.option("--format", type=click.Choice(["piper"]), required=True, expose_value=False)
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    help="The .onnx file to write; its .onnx.json goes beside it.",
)
def main(model: str, out: Path) -> None:
    """Export MODEL: one of ours, another tool's file, or hf://owner/repo/path."""
    if out.suffix != ".onnx" or out.is_dir():
        raise UserError(f"-o {out}: name a file that ends in .onnx.")
    stored = read_model(model)
    if out.resolve() == Path(stored.source).resolve():
        raise UserError(f"-o {out} is the model itself. Choose another name.")
    voice = Voice.from_stored(stored)
    error = export_piper(voice.model, voice.card, out)
    lengths = ", ".join(map(str, CHECKED_LENGTHS))
    logger.info(f"onnxruntime matches PyTorch within {error:.0e} at {lengths} tokens.")
    logger.info(f"Wrote {out} and {out}.json")
    logger.info(f'Try it: echo "Hello there." | piper -m {shlex.quote(str(out))} -f hello.wav')


if __name__ == "__main__":
    main()
