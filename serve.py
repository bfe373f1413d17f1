"""Serve voices over HTTP, to any client of OpenAI's speech API."""

import gc
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import torch

from data.text.documents.document import text_document
from inference.any_voice import KINDS_WITH_VOCODER, build_voice, with_text_options
from inference.base_voice import BaseVoice
from inference.edits import edits_option, with_vocoder_and_edits
from inference.formats.sources import read_model
from inference.speaking.delivery import Delivery
from inference.speaking.engines import TorchEngine, fastest_engine
from inference.speaking.narration import Engine, Narration
from utils.console import logger
from utils.errors import UserError, naming_disk_faults, some_of
from utils.extras import require
from utils.run.hardware.cpu_tuning import KERNELS_TO_INFER, release_freed_memory, tune_cpu
from utils.settings import NEWEST_READING

if TYPE_CHECKING:
    from inference.serving.catalogue import Catalogue

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KEY_VARIABLE = "VOXLOOP_API_KEY"
SECONDS_TO_FINISH = 5  # that requests get after Ctrl-C


# fmt: off
@click.command(context_settings={"show_default": True})
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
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
    host: str,
    port: int,
    api_key: str | None,
    max_requests: int,
    vocoder: str | None,
    dictionary: Path | None,
    reading: int | None,
    edits: tuple[Path, ...],
) -> None:
    """Answer OpenAI's POST /v1/audio/speech with the voices of each MODEL.

    MODEL is a run folder, a model folder, another tool's file, hf://owner/repo/path, or a Piper
    voice's name. A request for one of OpenAI's own voices gets the first.
    """
    require("serve.py", "fastapi", "uvicorn")
    import uvicorn

    from inference.serving.access import is_loopback
    from inference.serving.app import build_app
    from inference.serving.worker import Worker

    key = (api_key or "").strip() or None
    if key is None and not is_loopback(host):
        raise UserError(
            f"--host {host} lets other machines in, so the server needs a key. Set {KEY_VARIABLE} "
            "to a long random text, or give it as --api-key."
        )
    if DEVICE == "cpu":
        tune_cpu(kernels=KERNELS_TO_INFER, keeps_freed_memory=False)
    with listening_socket(host, port) as listener:  # first, so that a busy port shows at once
        catalogue = load_catalogue(models, vocoder, edits, dictionary, reading)
        release_freed_memory()  # what exporting the voices took
        app = build_app(catalogue, Worker(max_requests), key)
        gc.freeze()  # so that collecting each request's garbage need not look at the models
        address = f"[{host}]" if ":" in host else host
        logger.info(f"Voices: {some_of((served.name for served in catalogue.voices), 30)}")
        logger.info(f"Listening at http://{address}:{listener.getsockname()[1]}/v1")
        config = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH
        )
        with suppress(KeyboardInterrupt):  # which uvicorn raises again once it has shut down
            uvicorn.Server(config).run([listener])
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


def load_catalogue(
    models: Sequence[str],
    vocoder: str | None,
    edits: Sequence[Path],
    dictionary: Path | None,
    reading: int | None,
) -> "Catalogue":
    from inference.serving.catalogue import Catalogue, model_names

    stored_models = [read_model(model) for model in models]
    if vocoder and not any(stored.card.kind in KINDS_WITH_VOCODER for stored in stored_models):
        raise click.UsageError("--vocoder has no use with VITS, which makes its own audio.")
    stored_models, vocoder_source = with_vocoder_and_edits(stored_models, vocoder, edits)
    catalogue = Catalogue()
    for name, stored in zip(model_names(models), stored_models, strict=True):
        voice = with_text_options(build_voice(stored, vocoder_source, DEVICE), dictionary, reading)
        engine = fastest_engine(voice, works_ahead=False)
        warm_up(voice, engine)
        catalogue.add(name, voice, engine)
    if not any(isinstance(served.engine, TorchEngine) for served in catalogue.voices):
        torch.set_num_threads(1)  # or its idle threads would spin on ONNX Runtime's cores
    return catalogue


def warm_up(voice: BaseVoice, engine: Engine) -> None:
    """Loads the rules and the kernels that the first request would otherwise wait for."""
    if voice.kind == "speechlm":  # which may take long over any sentence
        return
    with suppress(UserError):  # a voice need not be able to say this
        narration = Narration(voice, text_document("1, 2, 3.", voice.card.text), Delivery())
        list(narration.sentence_audio(engine))


if __name__ == "__main__":
    main()
