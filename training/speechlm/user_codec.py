"""The codec class that a recipe names in a file of the user's."""

from inference.edits import run_script
from inference.speechlm.codecs import CodecClass
from models.speechlm.settings import CodecSettings
from utils.errors import UserError


def user_codec_class(settings: CodecSettings) -> CodecClass | None:
    """Runs `settings.script`. That key is never taken from a model, which may be a stranger's."""
    if settings.script is None:
        return None
    if settings.script.suffix != ".py" or not settings.script.is_file():
        raise UserError(f"model.codec.script: {settings.script} is no Python file.")
    codec_class: CodecClass | None = run_script(settings.script).get(settings.name)
    if codec_class is None:
        raise UserError(
            f"model.codec.name: {settings.script} defines no '{settings.name}'. Name the subclass "
            "of Codec that it holds."
        )
    return codec_class
