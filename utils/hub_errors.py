"""What a failed request to the Hugging Face hub means."""

import re

from huggingface_hub.errors import HfHubHTTPError

from utils.errors import UserError


def status_of(error: BaseException) -> int | None:
    """The HTTP status that the hub answered with, or `None` if no answer came."""
    answer = _answer(error)
    return answer.response.status_code if answer else None


def is_lasting(error: BaseException) -> bool:
    """Whether trying again is of no use, unlike after a time-out or when the hub is busy."""
    return isinstance(error, UserError) or status_of(error) in (400, 401, 402, 403, 404)


def explained(error: BaseException) -> str:
    """The cause, in the hub's words if it gave any, and the remedy if one is known."""
    answer = _answer(error)
    if isinstance(error, UserError):
        return error.message.rstrip(".")
    if answer is None:
        return _first_line(str(error)) or repr(error)
    status = answer.response.status_code
    words = _first_line(answer.server_message or answer.response.reason_phrase)
    cause = f"the hub answered {status}: {words}"
    if re.search("storage|quota", words, re.IGNORECASE):
        return f"{cause}. Free some of the account's storage, in a repository's settings"
    if status in (401, 403):
        return f"{cause}. Run `hf auth login` with a token that has the right to do this"
    return cause


def _answer(error: BaseException) -> HfHubHTTPError | None:
    """A download wraps most answers in an error that says the file is not in the cache."""
    return next((one for one in (error, error.__cause__) if isinstance(one, HfHubHTTPError)), None)


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:300].rstrip(".")
