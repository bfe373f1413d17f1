"""Measure how well voices speak and vocoders copy, and whether one is better than another."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from inference.edits import edits_option
from inference.scoring.candidates import DEVICE, Speaking
from inference.scoring.evaluation import Evaluation, Request
from inference.scoring.judges.panel import PACKAGES
from inference.scoring.material import USUAL_CLIPS
from inference.scoring.reports.outputs import check_outputs
from inference.scoring.reports.page import write_page
from inference.scoring.reports.records import write_json
from inference.scoring.reports.table import report_text
from inference.speaking.delivery import number_option
from utils.console import logger
from utils.errors import UserError, naming_disk_faults
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, tune_cpu

FILE = click.Path(path_type=Path, dir_okay=False)
CONTROLS = ("speed", "noise", "duration_noise", "style")


class ScoreCommand(click.Command):
    """Lets --against take all names up to the next option. Click gives an option only one."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for word in words:
            follows_a_rival = len(spelt_out) >= 2 and spelt_out[-2] == "--against"
            if word.startswith("--against="):
                spelt_out += word.split("=", 1)
            elif follows_a_rival and not word.startswith("-"):
                spelt_out += ["--against", word]
            else:
                spelt_out.append(word)
        return super().parse_args(context, spelt_out)


# fmt: off
@click.command(cls=ScoreCommand, context_settings={"show_default": True})
@click.argument("arguments", metavar="MODEL... [CORPUS]", nargs=-1, required=True)
@click.option("--against", multiple=True, metavar="OTHER...",
              help="Compare MODEL with these, sentence by sentence, and say which is better.")
@click.option("--current-code", is_flag=True,
              help="Compare runs that were trained with different code for their networks or their "
              "text, although both then speak with the code that is here now.")
@click.option("--json", "json_file", type=FILE,
              help="Write the scores to this JSON file, both overall and for each clip.")
@click.option("--page", type=FILE,
              help="Write an HTML page to this file, which plays all models' audio side by side.")
@click.option("--checkpoints", "every_save", is_flag=True,
              help="Score every save of a run folder: its checkpoints, models/, best/ and model/.")
@click.option("--only", type=click.Choice(list(PACKAGES)), multiple=True, metavar="SCORE",
              help=f"Compute only this score; repeat it for several: {', '.join(PACKAGES)}.")
@click.option("--clips", "max_clips", type=click.IntRange(1),
              help="Score at most this many sentences, taken evenly from all. The default is "
              f"{USUAL_CLIPS} of a corpus, and all of a text.")
@click.option("--speaker", help="Read every text as this speaker, in models that have several. "
              "The default is each clip's own speaker.")
@number_option("--speed", help="Multiply the speaking rate of every voice: 2 is twice as fast.")
@number_option("--noise", help="Set how much the sound varies at random: 0 is none.")
@number_option("--duration-noise", help="Set how much the rhythm varies at random: 0 is none.")
@click.option("--style", help="Read every text in this style. The default is each clip's own.")
@click.option("--vocoder", help="The vocoder that turns the mel spectrograms of an acoustic or "
              "speech language model into audio. The default is griffin-lim.")
@edits_option
@click.option("--reference", type=click.Path(path_type=Path),
              help="A second corpus of the same speakers. Speaker similarity is measured against "
              "it, and --search-schedule searches on it, in place of CORPUS.")
@click.option("--recogniser", help="The Whisper or wav2vec2 model that transcribes the audio for "
              "the word and character errors. Give its name on the Hugging Face hub, or a folder.")
@click.option("--search-schedule", "schedule_steps", type=click.IntRange(1, 50), metavar="STEPS",
              help="Search for a WaveGrad vocoder's best noise schedule of this many steps, and "
              "score the vocoder with that schedule too.")
@click.option("--seed", type=click.IntRange(0, 2**62), default=0,
              help="Seed the random numbers. Every model gets the same ones.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE",
              help="Change how CORPUS is read, as in text.language=de. Repeat it for several keys.")
@naming_disk_faults()
def main(
    arguments: tuple[str, ...],
    json_file: Path | None,
    page: Path | None,
    speaker: str | None,
    **options: Any,
) -> None:
    """Have each MODEL read the sentences of CORPUS, and score its speech, with 95% intervals.

    MODEL and OTHER are each a run folder, a model folder, another tool's file,
    hf://owner/repo/path, or a folder of audio files that are named as the clips are. A vocoder
    rebuilds each recording from its mel spectrogram, and Griffin-Lim is scored beside it.

    CORPUS is a folder or a list of clips, of which those that a run trained on are left out. It may
    also be a text file with a sentence on each line, or the word hard for the shipped sentences.
    Without it, a run is scored on its held-out clips, and any other MODEL on the hard sentences.
    """
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER)
    controls = {name: value for name in CONTROLS if (value := options.pop(name)) is not None}
    request = Request(
        systems=arguments[:-1] or arguments,
        corpus=Path(arguments[-1]) if arguments[1:] else None,
        speaking=Speaking(speaker, controls),
        **options,
    )
    sources = (*arguments, *request.against, request.reference, request.vocoder)
    check_outputs(json_file, page, [Path(source) for source in sources if source])

    evaluation = Evaluation(request)
    with TemporaryDirectory() as audio_folder:
        report = evaluation.run(Path(audio_folder) if page else None)
        logger.info(report_text(report))
        if json_file:
            write_json(json_file, report)
            logger.info(f"Wrote {json_file}")
        if page:
            write_page(page, report)
            logger.info(f"Wrote {page}")
    if report.faults:
        raise UserError("\n".join(report.faults))
# fmt: on


if __name__ == "__main__":
    main()
