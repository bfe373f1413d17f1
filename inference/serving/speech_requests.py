"""The body of OpenAI's `POST /v1/audio/speech`, and the limits on it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from data.text.documents.document import text_document
from inference.serving.catalogue import ServedVoice
from inference.serving.errors import ApiError
from inference.speaking.delivery import OptionError, delivery_for
from inference.speaking.narration import Narration
from utils.errors import UserError

MAX_CHARACTERS = 4096  # as OpenAI has it
MAX_SILENT_SECONDS = 600
MIN_SPEED, MAX_SPEED = 0.25, 4.0


class _CustomVoice(BaseModel):
    id: str


class SpeechRequest(BaseModel):
    """Other fields are passed over, as OpenAI's `instructions` is by its own `tts-1`."""

    model: str
    input: Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
    voice: str | _CustomVoice
    speed: Annotated[float, Field(ge=MIN_SPEED, le=MAX_SPEED)] = 1.0
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"
    language: str | None = None  # these two are our own
    style: str | None = None

    @property
    def voice_name(self) -> str:
        return self.voice if isinstance(self.voice, str) else self.voice.id

    def narration(self, served: ServedVoice) -> Narration:
        voice = served.voice
        usual_speed = voice.card.synthesis.speed
        speed = None if self.speed == 1 else self.speed * usual_speed
        options = {"speed": speed, "language": self.language, "style": self.style}
        try:
            delivery = delivery_for(voice, served.speaker, options)
        except UserError as error:
            name = error.name if isinstance(error, OptionError) else None
            raise ApiError(400, error.message, name) from None
        try:
            narration = Narration(voice, text_document(self.input, voice.card.text), delivery)
        except UserError as error:
            raise ApiError(400, error.message, "input") from None
        # A sentence's memory grows with its length, which SSML could stretch further.
        speeds = (line.controls.get("speed", usual_speed) for line in narration.lines)
        if min(speeds) < MIN_SPEED * usual_speed:
            raise ApiError(400, f"With its SSML, the speed falls below {MIN_SPEED}.", "input")
        if narration.seconds_of_silence > MAX_SILENT_SECONDS:
            raise ApiError(400, f"Its pauses add up to over {MAX_SILENT_SECONDS} s.", "input")
        return narration
