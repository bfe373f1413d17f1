"""Our HiFi-GAN V1 step beside Coqui TTS's: python benchmarks/hifigan_step.py corpora/LJSpeech-1.1

Both trainers run as their own processes, ours through the plain `accelerate launch` command. They
take turns, as turns.py describes, and an epoch is one step. Needs Linux and requirements-dev.txt.
"""

import importlib.metadata
import sys
import tempfile
from pathlib import Path

import click
import soundfile
from common import real_rows, set_flags
from turns import compare


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--batch-size", default=16)
@click.option("--steps", default=5, help="Timed steps each, after one to warm up.")
def main(corpus: Path, batch_size: int, steps: int) -> None:
    """CORPUS has to be at 22,050 Hz."""
    with tempfile.TemporaryDirectory() as folder:
        audio = Path(folder, "audio")
        audio.mkdir()
        for row in real_rows(corpus)[:batch_size]:
            soundfile.write(audio / f"{row.id}.wav", *soundfile.read(row.audio))
        settings = [f"train_data={audio}", f"log_dir={folder}/run"]
        settings += [f"dataset_params.cache_dir={folder}/cache", f"batch_size={batch_size}"]
        settings += ["max_minutes=null", "validate_every=null"]
        launch = [str(Path(sys.executable).with_name("accelerate")), "launch", "train_vocoder.py"]
        options = ["-p", "Configs/vocoder_hifigan_v1.yml", *set_flags(settings)]
        peer = [sys.executable, "benchmarks/coqui_peer.py", str(audio), f"--steps={steps + 2}"]
        versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "coqui-tts"))
        print(f"Batch {batch_size} x 8192 samples, {', '.join(versions)}", flush=True)
        compare({"voxloop": launch + options, "Coqui": peer}, steps, batch_size * 8192 / 22050)


if __name__ == "__main__":
    main()
