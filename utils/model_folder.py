"""The model folder: `model.safetensors`, and a `config.json` that says how to build and feed it."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PositiveFloat,
    ValidationError,
    model_validator,
)
from safetensors import SafetensorError, safe_open
from safetensors.torch import save, save_file
from torch import Tensor, nn

from utils.console import logger
from utils.divergence import divergence
from utils.errors import UserError, some_of
from utils.files import read_versioned_json
from utils.private_paths import values_without_home, without_home
from utils.settings import (
    Amount,
    AudioSettings,
    SamplingSettings,
    Settings,
    Size,
    SynthesisSettings,
    TextSettings,
    TokenLayout,
)

FORMAT_VERSION = 5
WEIGHTS, CARD, ADAPTER = "model.safetensors", "config.json", "adapter.safetensors"
CODEC = "codec.safetensors"
BESIDE_A_LANGUAGE_MODEL = ("tokenizer.json", "tokenizer_config.json", CODEC)
_FRAMEWORK = "format"  # the key of a tensor file's metadata that transformers asks for


class AdapterCard(Settings):
    """What was added to a frozen base, and which base that is."""

    base: Annotated[str, PlainSerializer(without_home)]
    base_digest: str = ""  # of the tensors that the adapter does not own
    base_speakers: Amount
    sizes: dict[str, Any]

    def owns(self, name: str) -> bool:
        """Whether a tensor is trained, and stored in the adapter's file."""
        patterns = self.sizes.get("train_only", [])
        return "adapter" in name.split(".") or any(pattern in name for pattern in patterns)

    def digest_of(self, weights: Mapping[str, Tensor]) -> str:
        """A digest of the base's tensors among `weights`."""
        return tensor_digest({name: weights[name] for name in weights if not self.owns(name)})


class BaseModelNote(Settings):
    """Someone else's model that a model learnt from, whose licence may therefore apply."""

    source: str  # its address on the hub, or else its file's name
    licence: str | None = None  # from a card beside that file


class ModelCard(Settings):
    """The content of `config.json`. A symbol's or a speaker's id is its place in its list."""

    format_version: int = FORMAT_VERSION
    kind: str
    audio: AudioSettings
    text: TextSettings
    phonemizer_version: str  # empty where another tool's file does not say
    symbols: list[str]
    token_layout: TokenLayout = "piper"
    speakers: list[str]
    default_speaker_id: NonNegativeInt = 0  # the first whom the last corpus trained
    default_language: str | None = None  # the commonest in that corpus; None is text.language
    styles: list[str] = []  # the first is the default
    style_vectors: list[list[float]] = []
    # The mean style vectors of the last corpus's speakers, if training took them out of its clips'.
    speaker_style_means: list[list[float]] = []
    feature_channels: dict[str, Size] = {}  # of the BERT features and the style vectors
    speaker_embeddings: list[list[float]] = []  # a speaker encoder's, for each speaker
    frame_statistics: list[list[list[float]]] = []  # a quick voice's, for each speaker
    synthesis: SynthesisSettings = SynthesisSettings()
    # It may name local folders, such as a BERT's, and a card is shared with its model.
    model: Annotated[dict[str, Any], PlainSerializer(values_without_home)]
    edited_by: str | None = None  # "script.py:function", if that changed the stock network
    early_parts: list[str] = []  # trained from step 0, to learn text that the base could not read
    base_models: list[BaseModelNote] | None = None  # the oldest first; None if nobody noted them
    adapter: AdapterCard | None = None
    sampling: SamplingSettings | None = None
    # Of a language model's corpus: how slow its slower clips are, and their level in LUFS.
    seconds_per_character: PositiveFloat | None = None
    loudness: Annotated[float, Field(ge=-60, le=-5)] | None = None
    # A language model's config. In the file, its keys stand beside ours, where transformers looks.
    transformer: Annotated[dict[str, Any], PlainSerializer(values_without_home)] = {}

    @property
    def editor(self) -> tuple[str, str]:
        """The names of the script and of the function in `edited_by`; empty without an edit."""
        script, _, function = (self.edited_by or "").rpartition(":")
        return Path(script).name, function

    def without_styles(self) -> Self:
        return self.model_copy(
            update={"styles": [], "style_vectors": [], "speaker_style_means": []}
        )

    def as_json(self) -> str:
        fields = self.model_dump(mode="json")
        transformer = fields.pop("transformer")
        return json.dumps(fields | transformer, indent=2, ensure_ascii=False) + "\n"

    @model_validator(mode="before")
    @classmethod
    def _gather_transformers_keys(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and "model_type" in values):  # transformers' own marker
            return values
        transformer = {key: values[key] for key in values if key not in cls.model_fields}
        fields = {key: values[key] for key in values if key in cls.model_fields}
        return {"transformer": transformer} | fields

    @model_validator(mode="before")
    @classmethod
    def _keep_earlier_reading(cls, values: Any) -> Any:
        """A stored card without these keys is of a model that learnt espeak-ng's own reading."""
        if not (isinstance(values, dict) and "format_version" in values):
            return values
        text = values.get("text")
        if not isinstance(text, dict):
            return values
        if "piper_spelling" not in text:
            languages = TextSettings.model_validate(text).languages
            text = text | {"piper_spelling": False, "raw_tones": languages}
        return values | {"text": {"reading": 0} | text}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.default_speaker_id >= max(1, len(self.speakers)):
            raise ValueError("default_speaker_id lies beyond the speakers")
        widths = [self.feature_channels.get("style")] * len(self.styles)
        if list(map(len, self.style_vectors)) != widths:
            raise ValueError("style_vectors needs feature_channels.style numbers for each style")
        if any(
            len(mean) != self.feature_channels.get("style") for mean in self.speaker_style_means
        ):
            raise ValueError("speaker_style_means needs feature_channels.style numbers in each")
        return self


def find_model_folder(path: Path) -> Path:
    """The model folder that a run folder, a model folder or one of its files stands for."""
    if path.is_file() and path.name in (WEIGHTS, CARD):
        path = path.parent
    if (path / "model" / CARD).is_file():
        return model_of_run(path)
    if (path / CARD).is_file():
        return path
    if path.is_dir():
        fault = f"holds no {CARD}"
    else:
        fault = "is no folder" if path.exists() else "does not exist"
    raise UserError(f"{path} {fault}. Give a run folder, or its model/, best/ or a checkpoint.")


def model_of_run(run_folder: Path) -> Path:
    """The run's `model/`, or its `best/` if validation shows `model/` to be broken. Logs which."""
    latest = run_folder / "model"
    best = run_folder / "best"
    latest_step = stored_step(latest)
    if latest_step is None:  # its reader will say whether it is damaged
        return latest
    best_notes = {} if stored_step(best) is None else read_notes(best / WEIGHTS)
    if evidence := divergence(run_folder / "metrics.jsonl", best_notes, latest_step):
        logger.warning(
            f"Using step {best_notes['step']:.0f}, in {best}, since the run diverged after it: "
            f"{evidence}. For the latest weights, name {latest}."
        )
        return best
    logger.info(f"Using step {latest_step}, in {latest}")
    return latest


def stored_step(folder: Path) -> int | None:
    """The step of a model folder's weights; `None` if they have none, or cannot be read."""
    try:
        return int(read_notes(folder / WEIGHTS)["step"])
    except (UserError, KeyError):
        return None


def has_our_card(folder: Path) -> bool:
    """Whether voxloop wrote the folder's `config.json`. Other tools use that name too."""
    return (folder / CARD).is_file() and b'"format_version"' in (folder / CARD).read_bytes()


def read_card(folder: Path) -> ModelCard:
    try:
        return ModelCard.model_validate(read_versioned_json(folder / CARD, FORMAT_VERSION))
    except ValidationError as invalid:
        raise invalid_card(folder, invalid) from None


def invalid_card(folder: Path, invalid: ValidationError) -> UserError:
    fault = invalid.errors()[0]
    return UserError(f"{folder / CARD}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.")


def write_model_files(
    folder: Path, card: ModelCard, weights: Mapping[str, Tensor], **notes: float
) -> None:
    """Make `folder`, and write a model into it. `notes`, such as the step, go with the weights."""
    folder.mkdir()
    (folder / CARD).write_text(card.as_json(), encoding="utf-8")
    write_tensors(folder / WEIGHTS, weights, **notes)
    if card.adapter:
        adapter = {name: tensor for name, tensor in weights.items() if card.adapter.owns(name)}
        _write_with_texts(folder / ADAPTER, adapter, {CARD: card.model_dump_json()})


def write_tensors(path: Path, tensors: Mapping[str, Tensor], **notes: float) -> None:
    texts = {name: repr(value) for name, value in notes.items()}
    _write_with_texts(path, tensors, texts | {_FRAMEWORK: "pt"})


def _write_with_texts(path: Path, tensors: Mapping[str, Tensor], texts: dict[str, str]) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    storages = Counter(tensor.untyped_storage().data_ptr() for tensor in on_host.values())
    for name, tensor in on_host.items():
        if storages[tensor.untyped_storage().data_ptr()] > 1:  # safetensors refuses tied weights
            on_host[name] = tensor.clone()
    save_file(on_host, path, metadata=texts)
    # safetensors makes the file private; a model should be as readable as its folder.
    path.chmod(path.parent.stat().st_mode & 0o666)


def read_tensors(path: Path) -> dict[str, Tensor]:
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
    return hashlib.sha256(save(contiguous)).hexdigest()


def read_notes(path: Path) -> dict[str, float]:
    """The notes in a tensor file. Opening it also proves that it is not cut short."""
    return {name: float(value) for name, value in read_texts(path).items() if name != _FRAMEWORK}


def read_texts(path: Path) -> dict[str, str]:
    with _opened(path) as file:
        return dict(file.metadata() or {})


def load_weights(model: nn.Module, weights: Mapping[str, Tensor], source: Path) -> None:
    """Load every tensor, or fail naming those that do not fit."""
    expected = {(name, tensor.shape) for name, tensor in model.state_dict().items()}
    found = {(name, tensor.shape) for name, tensor in weights.items()}
    if misfits := {name for name, _ in expected ^ found}:
        raise UserError(
            f"The weights in {source} do not fit the configured networks: "
            f"{some_of(sorted(misfits), 3)}."
        )
    model.load_state_dict(weights)


def _opened(path: Path) -> Any:
    try:
        return safe_open(path, framework="pt")
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from None
