"""Peak memory of copy synthesis, for a short and a long recording."""

import tempfile
from pathlib import Path

import click
import numpy as np
import soundfile
from common import measured


@click.command(context_settings={"show_default": True})
@click.argument("vocoder")
@click.argument("recording", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", type=int, multiple=True, default=[1, 60])
def main(vocoder: str, recording: Path, minutes: tuple[int, ...]) -> None:
    """Repeat RECORDING to each length, and send it through VOCODER."""
    audio, rate = soundfile.read(recording, dtype="int16", always_2d=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for length in minutes:
            # A minute at a time, since a child process's peak starts from its parent's.
            with soundfile.SoundFile(scratch / "in.wav", "w", rate, 1) as file:
                for _ in range(length):
                    file.write(np.resize(audio[:, 0], 60 * rate))
            files = "--audio", scratch / "in.wav", "-o", scratch / "out.wav"
            print(f"{length} min: {measured('synthesize.py', vocoder, *files, cache=scratch)}")


if __name__ == "__main__":
    main()
