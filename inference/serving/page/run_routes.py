"""The routes through which the page follows a run, and plays its steps beside the recording."""

from typing import Any

import torch
from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool

from data.audio.conversion import downmix, to_pcm16
from data.audio.decoding import read_recording
from data.editing.survey import MAX_SHOWN_SECONDS
from data.rows import Row, UnusableClipError
from inference.listening.runs import WatchedRun
from inference.loudness import USUAL_LOUDNESS, Leveller
from inference.scoring.readings import controls_for
from inference.scoring.reports.figures import SCORE_FORMATS, score_text
from inference.serving.page.responses import wav_bytes, wav_response
from inference.serving.page.voices import VoiceName, Voices
from inference.serving.worker import Worker
from utils.errors import UserError

_MAIN_LOSSES = ("postnet", "mel", "loss")  # the first that a run has is the one that chooses best/


def run_routes(voices: Voices, worker: Worker) -> APIRouter:
    router = APIRouter(prefix="/api/run")

    @router.get("")
    def state(name: str) -> dict[str, Any]:
        run = voices.run(name)
        curves = run.curves()
        loss = next((loss for loss in _MAIN_LOSSES if f"train/{loss}" in curves), None)
        saves = run.saves()
        return run.progress()._asdict() | {
            "folder": str(run.folder),
            "loss": loss,
            "training_curve": curves.get(f"train/{loss}", []),
            "validation_curve": curves.get(f"val/{loss}", []),
            "scores": _scores({name: curve[-1][1] for name, curve in curves.items()}, loss),
            "saved_steps": [save.step for save in saves],
            "best_step": next(
                (save.step for save in saves if run.folder / "best" in save.folders), None
            ),
            "sentences": [
                {"id": row.id, "text": row.spoken, "sampled_steps": list(run.samples_of(row))}
                for row in run.held_out_rows()
            ],
        }

    @router.get("/audio")
    async def audio(name: str, clip: str, step: int | None = None) -> Response:
        """Without a step, it is the recording."""
        run = voices.run(name)
        row = await run_in_threadpool(_held_out_row, run, clip)

        def reading() -> bytes:
            if step is None:
                return _levelled(row)
            if sample := run.samples_of(row).get(step):
                return _levelled(row._replace(audio=sample, span=None))
            voice = voices.find(VoiceName(model=name, step=step)).voice
            speaker = row.speaker if len(voice.card.speakers) > 1 else None
            torch.manual_seed(0)  # so that the steps differ by their weights alone
            spoken = voice.speak(
                row.spoken, speaker, **controls_for(voice, row.language, row.style)
            )
            return wav_bytes(to_pcm16(spoken.nan_to_num().numpy()), voice.sample_rate)

        return wav_response(await worker.answer(reading))

    return router


def _held_out_row(run: WatchedRun, clip_id: str) -> Row:
    row = next((row for row in run.held_out_rows() if row.id == clip_id), None)
    if row is None:
        raise UserError("The run no longer holds this clip out. Choose another sentence.")
    return row


def _levelled(row: Row) -> bytes:
    """The row's audio at the loudness of a voice, since the louder of two sounds seems better."""
    try:
        samples, sample_rate = read_recording(row.audio, MAX_SHOWN_SECONDS, row.span)
    except UnusableClipError as error:
        raise UserError(f"The audio is {error}. Put the file back to hear it.") from None
    audio = Leveller(sample_rate)(torch.from_numpy(downmix(samples))[None], USUAL_LOUDNESS)[0]
    return wav_bytes(to_pcm16(audio.numpy()), sample_rate)


def _scores(latest: dict[str, float], loss: str | None) -> list[dict[str, str | None]]:
    """The latest validation's main loss and scores, each beside the recordings' own."""
    scores: list[dict[str, str | None]] = []
    if (value := latest.get(f"val/{loss}")) is not None:
        scores.append(
            {"title": f"Validation loss ({loss})", "value": f"{value:.3f}", "recordings": None}
        )
    for name, score_format in SCORE_FORMATS.items():
        if f"val/{name}" in latest:
            of_recordings = latest.get(f"val/recordings_{name}")
            scores.append(
                {
                    "title": score_format.title,
                    "value": score_text(name, latest[f"val/{name}"]),
                    "recordings": None
                    if of_recordings is None
                    else score_text(name, of_recordings),
                }
            )
    return scores
