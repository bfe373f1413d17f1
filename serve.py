"""Serve a page on which to record, review and listen, and voices for OpenAI's speech API."""

import gc
import socket
from contextlib import suppress
from pathlib import Path

import click
import torch

from inference.edits import edits_option
from inference.listening.preferences import Choice
from training.recipes import training_command
from utils.config import config_options, load_sections
from utils.console import logger
from utils.errors import UserError, naming_disk_faults, some_of
from utils.extras import require
from utils.journals import read_journal
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, release_freed_memory, tune_cpu
from utils.settings import NEWEST_READING, CorpusSettings

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KEY_VARIABLE = "VOXLOOP_API_KEY"
SECONDS_TO_FINISH = 5  # that requests get after Ctrl-C


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--corpus", type=click.Path(path_type=Path),
              help="The corpus to review, or the folder to record into. It need not exist yet.")
@click.option("--script", type=click.Path(exists=True, dir_okay=False, path_type=Path),
              help="Record the sentences of this text, in place of the shipped prompts.")
@config_options(required=False)
@click.option("--choices", "choices_file", type=click.Path(dir_okay=False, path_type=Path),
              default=Path("runs/choices.jsonl"),
              help="The file that keeps a listener's choices in blind comparisons.")
@click.option("--host", default="127.0.0.1",
              help="The address to listen on. One that other machines can reach, such as 0.0.0.0, "
              "needs a key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000,
              help="The port to listen on. 0 takes any that is free.")
@click.option("--api-key", envvar=KEY_VARIABLE,
              help=f"The key that clients must send. Prefer the variable {KEY_VARIABLE}, since "
              "other users of this machine can see a command.")
@click.option("--max-requests", type=click.IntRange(1, 1000), default=32,
              help="Refuse a request while this many are being spoken or are waiting.")
@click.option("--vocoder", help="The vocoder for acoustic and speech language models. The default, "
              "griffin-lim, sounds metallic.")
@click.option("--dictionary", type=click.Path(exists=True, dir_okay=False, path_type=Path),
              help="Add the pronunciations in this file to every model's own.")
@click.option("--reading", type=click.IntRange(0, NEWEST_READING),
              help="Read numbers and abbreviations by this version of voxloop's rules. The default "
              "is the one that each model was trained with.")
@edits_option
@naming_disk_faults()
def main(
    models: tuple[str, ...],
    corpus: Path | None,
    script: Path | None,
    config_path: Path | None,
    overrides: tuple[str, ...],
    choices_file: Path,
    host: str,
    port: int,
    api_key: str | None,
    max_requests: int,
    vocoder: str | None,
    dictionary: Path | None,
    reading: int | None,
    edits: tuple[Path, ...],
) -> None:
    """Serve a page on which to record and review a corpus, and to listen to each MODEL.

    The server also answers OpenAI's POST /v1/audio/speech. MODEL is a run folder, which may be
    training, a model folder, another tool's file, hf://owner/repo/path, or a Piper voice's name.
    -p and --set say how the corpus is read, as in --set text.language=de.
    """
    require("serve.py", "fastapi", "uvicorn")
    import uvicorn

    from inference.serving.access import is_loopback
    from inference.serving.app import build_app
    from inference.serving.loading import VoiceOptions, load_voices
    from inference.serving.page.site import open_corpus, page_routes
    from inference.serving.worker import Worker

    key = (api_key or "").strip() or None
    if key is None and not is_loopback(host):
        raise UserError(
            f"--host {host} lets other machines in, so the server needs a key. Set {KEY_VARIABLE} "
            "to a long random text, or give it as --api-key."
        )
    if corpus is None and (script or config_path or overrides):
        raise click.UsageError("--script, -p and --set are for a --corpus.")
    read_journal(choices_file, Choice)  # refuses any other file, before a choice is added to it
    opened = None
    if corpus:
        config = load_sections(CorpusSettings, config_path, overrides)
        command = training_command(corpus, config_path, overrides)
        opened = open_corpus(corpus, config, script, command)
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER, keeps_freed_memory=False)
    with listening_socket(host, port) as listener:  # first, so that a busy port shows at once
        voices = load_voices(models, VoiceOptions(vocoder, edits, dictionary, reading, DEVICE))
        release_freed_memory()  # what exporting the voices took
        worker = Worker(max_requests)
        page = page_routes(voices, worker, opened, choices_file)
        app = build_app(voices.catalogue, worker, key, page)
        gc.freeze()  # so that collecting each request's garbage need not look at the models
        address = f"[{host}]" if ":" in host else host
        root = f"http://{address}:{listener.getsockname()[1]}"
        if names := [served.name for served in voices.catalogue.voices]:
            logger.info(f"Voices: {some_of(names, 30)}")
        logger.info(f"Listening at {root}/v1\nOpen the page at {root}/")
        server_config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH
        )
        with suppress(KeyboardInterrupt):  # which uvicorn raises again once it has shut down
            uvicorn.Server(server_config).run([listener])
# fmt: on


def listening_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or audio would wait for more
    return listener


if __name__ == "__main__":
    main()
