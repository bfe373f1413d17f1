"""Downloads what an `hf://owner/repo/path` address names, into Hugging Face's own cache."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HfUriError, RepositoryNotFoundError, RevisionNotFoundError

from inference.formats.hifigan_files import PREPROCESSOR
from inference.formats.style_bert_vits2.config import STYLE_VECTORS
from inference.formats.vits.transformers_folders import PICKLED_WEIGHTS, TOKENIZER, VOCABULARY
from utils.checkpoint_format import STATE, TENSORS
from utils.console import logger
from utils.errors import UserError, some_of
from utils.hub_errors import explained, status_of
from utils.model_folder import BESIDE_A_LANGUAGE_MODEL, CARD, CODEC, WEIGHTS, has_our_card
from utils.private_paths import with_home
from utils.settings import HUB

MODEL_SUFFIXES = (".onnx", ".ckpt", ".pth")
_HIFIGAN_NAME = re.compile(r"g_\d+|generator(_\w+)?(\.pt|\.pth\.tar)?")  # as its authors name them
PIPER_VOICES = "hf://rhasspy/piper-voices"
_PIPER_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-([\w-]+)-(x_low|low|medium|high)")
_TIMEOUT_SECONDS = 30


def is_model_file(name: str) -> bool:
    """Whether a file of this name is a model by itself, and not a part of a model folder."""
    if name in (WEIGHTS, TENSORS, CODEC):
        return False
    return name.endswith((*MODEL_SUFFIXES, ".safetensors")) or bool(_HIFIGAN_NAME.fullmatch(name))


def config_names(model_name: str) -> list[str]:
    """The names that a model file's config may have, by preference."""
    return [f"{model_name}.json", f"{Path(model_name).stem}.json", CARD]


def discriminator_files(model_name: str) -> list[str]:
    """The files that training saves beside a generator's, with the waveform discriminator first."""
    prefixes = {"g_": ["do_"], "G_": ["D_", "DUR_", "WD_"]}.get(model_name[:2], [])
    return [prefix + model_name[2:] for prefix in prefixes]


def only_model_file(folder: Path | str, names: Iterable[str]) -> str | None:
    """The model file that a folder with files of these names stands for, if it has one."""
    others = ("D_", "DUR_", "WD_", ".")  # discriminators, and hidden files
    models = sorted(name for name in names if is_model_file(name) and not name.startswith(others))
    if len(models) > 1:
        raise UserError(f"{folder} holds several models. Name one: {some_of(models)}.")
    return models[0] if models else None


def parse_address(source: str) -> huggingface_hub.HfUri:
    try:
        return huggingface_hub.parse_hf_uri(source)
    except HfUriError:
        raise UserError(f"{source}: write it as hf://owner/repo or hf://owner/repo/path.") from None


def address_of(source: Path | str) -> Path | str:
    """The hub's address for a Piper voice's plain name, unless a file here has that name."""
    name = _PIPER_NAME.fullmatch(str(source))
    if name is None or Path(source).exists():
        return source
    locale, language, voice, quality = name.groups()
    return f"{PIPER_VOICES}/{language}/{locale}/{voice}/{quality}/{source}.onnx"


def local_path(source: Path | str, for_training: bool = False) -> Path:
    """The path of a model file or folder. One on the hub is downloaded, with what it needs."""
    source = address_of(source)
    if not str(source).startswith(HUB):
        return Path(with_home(str(source)))
    logger.info(f"Fetching {source}")
    return _Download(str(source), for_training).model()


def local_card(folder: str) -> Path | None:
    """The `config.json` of a folder here or on the hub, if it can be had, without weights."""
    if folder.startswith(HUB):
        return _Download(folder).card()
    return Path(folder, CARD) if Path(folder, CARD).is_file() else None


def file_in_repository(address: str, path: PurePosixPath) -> Path | None:
    """Another file of the repository that `address` leads into, if it can be had."""
    return _Download(address).file(path)


class _Download:
    """Finds what one address names. Only a 404 shows that a file is absent.

    After any other failure, the search goes on in the cache alone, so a cached model works offline.
    """

    def __init__(self, source: str, for_training: bool = False) -> None:
        address = parse_address(source)
        self._source = source
        self._for_training = for_training
        self._path = PurePosixPath(address.path_in_repo.replace(".onnx.json", ".onnx"))
        self._repo = address.id
        self._repo_type = address.type
        self._revision = address.revision
        self._failure: Exception | None = None

    def card(self) -> Path | None:
        return self.file(self._path / CARD)

    def model(self) -> Path:
        path = self._path
        local = self._model_file(path) if is_model_file(path.name) else None
        # A name without a suffix, such as `generator`, may be a folder's too.
        if local is None and not (is_model_file(path.name) and path.suffix):
            folder = path.parent if path.name in (CARD, WEIGHTS, PICKLED_WEIGHTS) else path
            local = self._model_folder(folder) or self._run_folder(folder)
            if local is None and (name := only_model_file(self._source, self._names_in(folder))):
                local = self._model_file(folder / name)
        if local is None:
            reason = explained(self._failure) if self._failure else "there is no model there"
            raise UserError(
                f"Cannot fetch {self._source}: {reason}.\n"
                "Check the connection and the address, which names a voice file or a model's "
                "folder. A private repository needs `hf auth login`."
            )
        return local

    def _model_file(self, path: PurePosixPath) -> Path | None:
        file = self.file(path)
        if file is None:
            return None
        self._fetch_beside(file, path.parent, *config_names(path.name))
        if self._for_training:
            for name in discriminator_files(path.name):
                self._fetch_beside(file, path.parent, name)
        if path.suffix == ".safetensors":
            self._fetch_beside(file, path.parent, STYLE_VECTORS)
        return file

    def _run_folder(self, folder: PurePosixPath) -> Path | None:
        """A run's backup, with all that tells whether `best/` stands for it or `model/`."""
        latest = self._model_folder(folder / "model")
        if latest and self._fetch_beside(latest, folder, "metrics.jsonl"):
            self._model_folder(folder / "best")
        return latest.parent if latest else None

    def _model_folder(self, folder: PurePosixPath) -> Path | None:
        card = self.file(folder / CARD)
        if not (card and self._fetch_beside(card, folder, WEIGHTS, PICKLED_WEIGHTS)):
            return None
        if has_our_card(card.parent):
            names = [STATE, TENSORS] if self._for_training else []
            if b'"speechlm"' in card.read_bytes():
                names += BESIDE_A_LANGUAGE_MODEL
        else:
            names = [VOCABULARY, TOKENIZER, PREPROCESSOR]
        for name in names:
            self._fetch_beside(card, folder, name)
        return card.parent

    def _fetch_beside(self, fetched: Path, folder: PurePosixPath, *names: str) -> bool:
        """Fetches the first of `names` that `folder` has, from the same commit as `fetched`.

        Returns whether it has any. If that is unknown, the model may be incomplete, so this stops.
        """
        snapshot = fetched.parents[len(folder.parts)]
        # The cache notes absent files here. It does not for a mirror's 404, so this adds those.
        absent = snapshot.parents[1] / ".no_exist" / snapshot.name / folder
        unknown = [name for name in names if not (absent / name).is_file()]
        for name in unknown:
            if self.file(folder / name, commit=snapshot.name):
                return True
            if self._failure is None:
                with suppress(OSError):  # a shared cache may be read-only
                    absent.mkdir(parents=True, exist_ok=True)
                    (absent / name).touch()
        if unknown and self._failure:
            raise UserError(
                f"Cannot fetch {unknown[0]} for {self._source}: {explained(self._failure)}.\n"
                "Run the command again when the hub can be reached."
            )
        return False

    def file(self, path: PurePosixPath, commit: str | None = None) -> Path | None:
        with self._noting_failure():
            file = huggingface_hub.hf_hub_download(
                self._repo,
                str(path),
                repo_type=self._repo_type,
                revision=commit or self._revision,
                local_files_only=self._failure is not None,
            )
            return Path(file)
        return None

    def _names_in(self, folder: PurePosixPath) -> list[str]:
        place: dict[str, Any] = {"repo_type": self._repo_type, "revision": self._revision}
        if self._failure is None:
            with self._noting_failure():
                info: Any = huggingface_hub.repo_info(self._repo, timeout=_TIMEOUT_SECONDS, **place)
                paths = (PurePosixPath(file.rfilename) for file in info.siblings or [])
                return [path.name for path in paths if path.parent == folder]
        with self._noting_failure():
            snapshot = huggingface_hub.snapshot_download(
                self._repo, allow_patterns=[], local_files_only=True, **place
            )
            return [path.name for path in Path(snapshot, folder).iterdir()]
        return []

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Ends the block at an error, and keeps the first that says more than "no such file"."""
        try:
            yield
        except Exception as error:  # its HTTP library, whose errors differ, varies by version
            is_wrong_address = isinstance(error, RepositoryNotFoundError | RevisionNotFoundError)
            if self._failure is None and (is_wrong_address or status_of(error) != 404):
                self._failure = error
