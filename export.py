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
from utils.errors import UserError, naming_a_full_disk


# fmt: off
@click.command()
@click.argument("model")
@click.option("--format", "target", required=True,
              type=click.Choice(["piper", "style-bert-vits2", "onnx"]),
              help="The format to write. piper and style-bert-vits2 take a VITS voice to those "
              "programs, and onnx takes a vocoder to any ONNX runtime.")
@click.option("-o", "--out", type=click.Path(path_type=Path), required=True,
              help="The .onnx file to write; Piper's .onnx.json goes beside it. For "
              "style-bert-vits2, it is a folder such as model_assets/NAME.")
@click.option("--style", help="The style in which a Piper export speaks, since Piper cannot switch "
              "styles. The default is the model's first style.")
@naming_a_full_disk()
def main(model: str, target: str, out: Path, style: str | None) -> None:
    """Write MODEL in the format of another program.

    MODEL is a run folder, a model folder, another tool's file, or hf://owner/repo/path.
    """
    is_folder = target == "style-bert-vits2"
    if not is_folder and (out.suffix != ".onnx" or out.is_dir()):
        raise UserError(f"-o {out}: name a file that ends in .onnx.")
    if is_folder and (out.is_file() or out.suffix in (".onnx", ".safetensors")):
        raise UserError(f"-o {out}: name a folder, such as model_assets/mine.")
    if target != "piper" and style is not None:
        hint = " This format keeps every style." if is_folder else ""
        raise click.UsageError(f"--style is for Piper.{hint}")
    stored = read_model(model)
    if out.resolve() == Path(stored.source).resolve():
        raise UserError(f"-o {out} is the model itself. Choose another name.")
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
    if target == "onnx":
        error = export_vocoder(Vocoder.from_stored(stored).model, stored.card, out)
        logger.info(f"onnxruntime matches PyTorch within {error:.0e}.\nWrote {out}")
        return
    voice = Voice.from_stored(stored)
    if target == "piper":
        write_piper_voice(voice, out, style)
    elif isinstance(voice.model, QuickVoice):
        raise UserError(f"{model} is a quick voice, which only --format piper can hold.")
    else:
        epoch, step = (int(stored.notes.get(name, 0)) for name in ("epoch", "step"))
        weights_file = export_sbv2(voice.model, voice.card, out, epoch, step)
        logger.info(f"Wrote {weights_file}")
# fmt: on


def write_piper_voice(voice: Voice, out: Path, style: str | None) -> None:
    error = export_piper(voice.model, voice.card, out, voice.style_vector(style))
    if voice.card.styles:
        logger.info(f"It speaks in the style {style or voice.card.styles[0]}; --style chooses.")
    lengths = ", ".join(map(str, CHECKED_LENGTHS))
    logger.info(f"onnxruntime matches PyTorch within {error:.0e} at {lengths} tokens.")
    logger.info(f"Wrote {out} and {out}.json")
    logger.info(f'Try it: echo "Hello there." | piper -m {shlex.quote(str(out))} -f hello.wav')


if __name__ == "__main__":
    main()
