"""synthesize.py beside the `piper` command: python benchmarks/speaking.py MODEL

MODEL is a Piper voice's .onnx file, or one of our voices, which is exported for Piper first. Both
commands write a file for each line. They take turns, and a sentence's time is the difference
between a long and a short text. Needs requirements-dev.txt.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import click
from common import ROOT, Usage, measured, measured_command


@click.command(context_settings={"show_default": True})
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.option("--sentences", nargs=2, default=(200, 400), help="The short and long text's lines.")
@click.option("--rounds", default=3)
@click.option("--book", is_flag=True, help="Have synthesize.py write one MP3 with subtitles.")
def main(model: Path, sentences: tuple[int, int], rounds: int, book: bool) -> None:
    lines = (ROOT / "benchmarks/everyday.txt").read_text(encoding="utf-8").splitlines()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        piper_voice = model if model.suffix == ".onnx" else folder / "voice.onnx"
        if piper_voice != model:
            measured("export.py", model, "--format=piper", "-o", piper_voice, cache=folder)

        def speak(count: int) -> tuple[Usage, Usage]:
            text = folder / "text.txt"
            out = Path(tempfile.mkdtemp(dir=folder))
            text.write_text("".join(f"{lines[n % len(lines)]}\n" for n in range(count)), "utf-8")
            target = [out / "book.mp3", "--subtitles", out / "book.srt"] if book else [out]
            arguments = model, "--text-file", text, "-o", *target
            ours = measured("synthesize.py", *arguments, cache=folder)
            command = [sys.executable, "-m", "piper", "-m", piper_voice, "-i", text, "-d", out]
            piper = measured_command(command, cache=folder)
            print(f"{count} sentences. voxloop: {ours}. piper: {piper}", flush=True)
            return ours, piper

        further = sentences[1] - sentences[0]
        ratios = []
        for _ in range(rounds):
            by_command = zip(*map(speak, sentences), strict=True)
            ours, piper = (long.seconds - short.seconds for short, long in by_command)
            print(f"Each further one: {ours / further:.3f} s; piper {piper / further:.3f} s")
            ratios.append(ours / piper)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"Our time is {statistics.median(ratios):.2f} of piper's ({spread})")


if __name__ == "__main__":
    main()
