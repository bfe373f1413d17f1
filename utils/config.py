"""A YAML file and `--set` overrides, read into checked settings."""

import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import click
import yaml
from pydantic import ValidationError

from utils.errors import UserError, suggestion
from utils.files import read_text
from utils.settings import Settings

Schema = TypeVar("Schema", bound=Settings)
Command = TypeVar("Command", bound=Callable[..., None])

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
MAX_CHARACTERS = 20_000_000  # of all values and their dotted keys, with every alias written out

_NULLS = ("", "~", "null", "Null", "NULL", "None")
_MERGE = "tag:yaml.org,2002:merge"  # the key `<<`
_POWER = re.compile(r"[0-9]+(\.[0-9]*)?[eE]\+?[0-9]{1,2}")  # such as 1e6
_SHOWN_CHARACTERS = 200


def config_options(required: bool = True) -> Callable[[Command], Command]:
    """Give a Click command its `config_path` and `overrides` arguments."""
    path = click.option(
        "-p",
        "--config_path",
        type=click.Path(path_type=Path),
        required=required,
        help="A recipe, such as Configs/vits.yml.",
    )
    overrides = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Replace one key of the recipe, as in --set optimizer_params.lr=1e-4. Repeatable.",
    )
    return lambda command: path(overrides(command))


def load_config(schema: type[Schema], path: Path, overrides: Sequence[str] = ()) -> Schema:
    return ConfigSource(path, overrides).checked(schema)


def load_sections(schema: type[Schema], path: Path | None, overrides: Sequence[str] = ()) -> Schema:
    """Read from any recipe only the sections that `schema` has. A misspelt one is an error."""
    source = ConfigSource(path, overrides)
    overridden = {re.split("[.=]", override)[0].strip() for override in overrides}
    source.values = {
        key: value
        for key, value in source.values.items()
        if key in overridden or _resembles_a_key(key, schema)
    }
    return source.checked(schema)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _first_section(words: Sequence[str], values: Mapping[str, Any]) -> str:
    """The section that a dotted key begins with. A part's name, as `inputs.bert`, has dots too."""
    names = (".".join(words[:count]) for count in range(len(words), 1, -1))
    return next((name for name in names if name in values), words[0])


class ConfigSource:
    """A config's values as written, and where each key was written.

    Scalars stay text until the schema gives them a type. YAML's own guesses misread them: `2e-4`
    would be text, `010` eight, and Norwegian, `no`, false.
    """

    def __init__(self, path: Path | None, overrides: Sequence[str] = ()) -> None:
        self.values: dict[str, Any] = {}
        self._name = str(path or "--set")
        self._places: dict[str, str] = {}
        self._count = 0
        self._characters = 0
        self._blank: set[str] = set()  # the keys with nothing after their colon
        self._first_keys: dict[yaml.Node, str] = {}
        self._reused: set[str] = set()  # the keys of the sections that an alias repeats
        if path is not None:
            if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:
                raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a config.")
            self.values = self._parse(read_text(path), "", lambda line: f"{path}, line {line}")
            if not isinstance(self.values, dict):
                raise UserError(f"{path} holds no 'key: value' lines. Start from one in Configs/.")
        for override in overrides:
            self._override(override)

    def checked(self, schema: type[Schema]) -> Schema:
        for key in self._reused & self.values.keys():
            if not _resembles_a_key(key, schema):  # as `base: &base`, it only serves its aliases
                del self.values[key]
        for key, annotation in _keys(schema).items():
            self._fit_to_type(key, annotation)
        try:
            return schema.model_validate(self.values)
        except ValidationError as invalid:
            faults = [self._describe(fault, schema) for fault in invalid.errors()[:5]]
            raise UserError("\n".join(faults)) from None

    def _fit_to_type(self, key: str, annotation: object) -> None:
        """Reads what people write for a key of this type, and pydantic would not take."""
        *sections, name = key.split(".")
        values: Any = self.values
        for section in sections:
            values = values.get(section) if isinstance(values, dict) else None
        if not (isinstance(values, dict) and name in values):
            return
        value = values[name]
        if _has_untyped_values(annotation):
            values[name] = _with_guessed_types(value)
        elif isinstance(annotation, type(Settings)) and key in self._blank and value is None:
            del values[name]  # a section whose keys are all commented out
        elif _is_whole_number(annotation) and isinstance(value, str) and _POWER.fullmatch(value):
            values[name] = f"{Decimal(value):f}"

    def _override(self, override: str) -> None:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals):
            raise UserError(f"--set {override}: write it as key=value, such as max_steps=1000.")
        *sections, name = key.split(".")
        if len(sections) > MAX_DEPTH:
            raise UserError(f"--set {sections[0]}: nested more than {MAX_DEPTH} deep.")
        target = self.values
        while sections:
            section = _first_section(sections, target)
            del sections[: section.count(".") + 1]
            target = target.setdefault(section, {})
            if not isinstance(target, dict):
                raise UserError(f"--set {override}: {section} is a value, not a section.")
        self._places[key] = f"--set {key}"
        is_mark = len(text) == 1 and text != "~"  # such as a separator, which YAML would act on
        value = text if is_mark else self._parse(text, key, lambda _: f"--set {key}")
        merges = isinstance(value, dict) and isinstance(target.get(name), dict)
        target[name] = target[name] | value if merges else value

    def _parse(self, text: str, key: str, place: Callable[[int], str]) -> Any:
        try:
            # Text copied from the web has no-break spaces, which YAML takes for letters.
            text = re.sub(r"(?m)^[ \xa0]+|(?<=:)\xa0", lambda run: " " * len(run[0]), text)
            root = yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = str(error.problem)
            hint = " Indent with spaces, not tabs." if "\\t" in problem else ""
            hint += " Put paths in single quotes." if "double-quoted" in str(error.context) else ""
            raise UserError(f"{place(line)}: not valid YAML: {problem}.{hint}") from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise UserError(f"{place(line)}: remove the control character there.") from None
        except (ValueError, OverflowError):  # from an escape such as \U99999999
            raise UserError(f"{place(1)}: not valid YAML. Put paths in single quotes.") from None
        except RecursionError:
            raise UserError(f"{place(1)}: nested more than {MAX_DEPTH} deep.") from None
        return None if root is None else self._plain(root, key, place, depth=0)

    def _plain(self, node: yaml.Node, key: str, place: Callable[[int], str], depth: int) -> Any:
        here = place(node.start_mark.line + 1)
        self._check_limits(node, key, here, depth)
        if node.tag.startswith("!"):
            raise UserError(f"{here}: the tag {node.tag} has no meaning here. Write the value.")
        if isinstance(node, yaml.ScalarNode):
            if not node.value:
                self._blank.add(key)
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, key, place, depth + 1) for item in node.value]
        if node in self._first_keys:
            self._reused.add(self._first_keys[node])
        self._first_keys.setdefault(node, key)
        merged = self._merged(node, key, place, depth)
        section: dict[str, Any] = {}
        for name_node, value in node.value:
            here = place(name_node.start_mark.line + 1)
            if not isinstance(name_node, yaml.ScalarNode):
                raise UserError(f"{here}: a key must be a name, and not a list or a section.")
            if name_node.tag == _MERGE:
                continue
            name = name_node.value
            dotted = f"{key}.{name}" if key else name
            if name in section:
                raise UserError(f"{here}: {dotted} is set twice. Keep one.")
            self._places[dotted] = here
            section[name] = self._plain(value, dotted, place, depth + 1)
        return merged | section

    def _merged(
        self, node: yaml.Node, key: str, place: Callable[[int], str], depth: int
    ) -> dict[str, Any]:
        """The keys that `<<: *name` brings into a section. In a list of aliases, the first wins."""
        merged: dict[str, Any] = {}
        for name_node, value in node.value:
            if name_node.tag != _MERGE:
                continue
            sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
            for source in reversed(sources):
                if not isinstance(source, yaml.MappingNode):
                    here = place(name_node.start_mark.line + 1)
                    raise UserError(f"{here}: << takes a section's alias, as in '<<: *base'.")
                merged |= self._plain(source, key, place, depth + 1)
        return merged

    def _check_limits(self, node: yaml.Node, key: str, here: str, depth: int) -> None:
        """A few lines of aliases can stand for more than any memory holds."""
        self._count += 1
        self._characters += len(key) + len(node.value)
        if depth > MAX_DEPTH:
            raise UserError(f"{here}: nested more than {MAX_DEPTH} deep.")
        if self._count > MAX_VALUES:
            raise UserError(f"{here}: a config may hold at most {MAX_VALUES:,} values.")
        if self._characters > MAX_CHARACTERS:
            raise UserError(f"{here}: its aliases stand for over {MAX_CHARACTERS:,} characters.")

    def _describe(self, fault: Mapping[str, Any], schema: type[Settings]) -> str:
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        below = (place for name, place in self._places.items() if name.startswith(f"{key}."))
        place = self._places.get(key) or next(below, self._name)
        if fault["type"] == "extra_forbidden":
            return f"{place}: unknown key '{key}'.{_right_key(key, schema)}"
        if fault["type"] == "missing" and key not in self._places:
            return f"{place}: the key '{key}' is missing."
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "model_type":
            problem = "this is a section: indent its keys under it"
        given = fault["input"]
        shown = "" if isinstance(given, dict) else f" is {'null' if given is None else repr(given)}"
        shown = shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[:_SHOWN_CHARACTERS]}..."
        return f"{place}: {key}{shown}: {problem}." if key else f"{place}: {problem}."


def _resembles_a_key(key: str, schema: type[Settings]) -> bool:
    return bool(difflib.get_close_matches(key.lower(), schema.model_fields, cutoff=0.8))


def _right_key(wrong: str, schema: type[Settings]) -> str:
    keys = list(_keys(schema))
    name = wrong.rpartition(".")[2]
    if wrong in keys:
        return " In a file, nest it under its section; dotted names are for --set."
    elsewhere = [key for key in keys if key.rpartition(".")[2] == _OTHER_NAMES.get(name, name)]
    if elsewhere:
        return suggestion(wrong, elsewhere) or f" Did you mean '{elsewhere[0]}'?"
    return suggestion(wrong, keys) or " docs/reference.md lists the keys."


# What other trainers call our keys.
_OTHER_NAMES = {
    "learning_rate": "lr",
    "lr_decay": "epoch_decay",
    "sampling_rate": "sample_rate",
    "num_workers": "loader_workers",
    "max_epochs": "epochs",
    "max_seq_length": "max_seconds",
    "output_dir": "log_dir",
}


def _keys(schema: type[Settings], prefix: str = "") -> dict[str, object]:
    """The type annotation of every dotted key."""
    keys: dict[str, object] = {}
    for name, field in schema.model_fields.items():
        keys[prefix + name] = field.annotation
        for kind in (field.annotation, *get_args(field.annotation)):  # a section may be optional
            if isinstance(kind, type(Settings)) and get_origin(field.annotation) is not dict:
                keys |= _keys(kind, f"{prefix}{name}.")
    return keys


def _is_whole_number(annotation: object) -> bool:
    return annotation is int or any(map(_is_whole_number, get_args(annotation)))


def _has_untyped_values(annotation: object) -> bool:
    is_untyped = annotation in (Any, object, dict, list, tuple, set)
    return is_untyped or any(map(_has_untyped_values, get_args(annotation)))


def _with_guessed_types(value: Any) -> Any:
    """For values whose type no schema gives: `false` becomes a bool, and `1e-5` a number."""
    if isinstance(value, dict):
        return {key: _with_guessed_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_guessed_types, value))
    if not isinstance(value, str):
        return value
    for parse in (int, float):
        with suppress(ValueError):
            return parse(value)
    return yaml.constructor.SafeConstructor.bool_values.get(value.lower(), value)
