"""Reads a config file, and words each fault as one line with the key and the fix."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli
from msgspec import inspect

from agent.config.broker import FILE_KEYS
from agent.config.gateway import Config
from agent.config.readings import REFERENCE_KEYS
from agent.config.stream import StreamConfig
from agent.errors import ConfigError
from agent.text import printable

T = TypeVar("T", bound=msgspec.Struct)

_MAX_BYTES = 4 << 20
_TOML_WORDS = {
    " | null": "",
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a [list]",
    "`object`": "a [table]",
}
_HINTS = {"password": "keep the password out of the config, with `password_file` or `password_env`"}


def load_config(path: Path) -> Config:
    """The config, with its paths made absolute. Raises ConfigError."""
    try:
        config = _convert_all(_read(path))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None

    def located(table: T, *keys: str) -> T:
        names = {key: Path(name).expanduser() for key in keys if (name := getattr(table, key))}
        return msgspec.structs.replace(table, **{key: str(path.absolute().parent / names[key]) for key in names})

    streams = {name: located(stream, *REFERENCE_KEYS, "signatures") for name, stream in config.streams.items()}
    broker = located(config.broker, *FILE_KEYS)
    return msgspec.structs.replace(located(config, "state_dir"), broker=broker, streams=streams)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise ConfigError("this is too large for a config; name the right file with -c")
        return tomli.loads(text)
    except OSError as error:
        raise ConfigError(f"{error.strerror}; name a config that this user can read, with -c") from None
    except UnicodeError:
        raise ConfigError("this is not UTF-8 text; save it as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        raise ConfigError(_explain_syntax(error, text.split("\n")[error.lineno - 1])) from None
    except RecursionError:
        raise ConfigError("it is nested too deeply; name the right file with -c") from None


def _explain_syntax(error: tomli.TOMLDecodeError, line: str) -> str:
    # Only the key is quoted from the line, whose value may be a secret.
    key = re.match(r"\s*([\w.-]+)\s*=", line)
    where = f"line {error.lineno}" + (f", `{key[1]}`" if key else "")
    if line[error.colno - 1 : error.colno].isascii():
        return f'{where}: {error.msg}; write each key once, as key = "text" or key = 12'
    return f"{where}: column {error.colno} is a curly quote, a no-break space or the like; type the plain one"


def _convert_all(table: dict[str, Any]) -> Config:
    streams = table.get("streams")
    if isinstance(streams, dict):  # one at a time, since msgspec does not say under which key a fault lies
        for name, stream in streams.items():
            if not isinstance(stream, dict):
                raise ConfigError(f"streams.{name}: a stream needs a name; put its keys under [streams.NAME]")
            _convert(stream, StreamConfig, ["streams", name])
    config = _convert(table, Config, [])
    if not config.streams:
        raise ConfigError('streams: there are none; add [streams.NAME] with topic = "the/sensor/topic"')
    return config


def _convert(table: dict[str, Any], kind: type[T], prefix: list[str]) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        fault, _, location = str(error).partition(" - at `$")
        keys = re.findall(r"\.(\w+)", location)
        if named := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", fault, re.DOTALL):
            keys.append(named[2])
        advice = _advise(fault, inspect.type_info(kind), keys)
        line = f"{'.'.join(prefix + keys)}: {advice}".removeprefix(": ")
        raise ConfigError(printable(line)) from None


def _advise(fault: str, root: inspect.Type, keys: list[str]) -> str:
    if fault.startswith("Object contains unknown field"):
        known = list(_fields(_type_at(root, keys[:-1])))
        if keys[-1] in _HINTS:
            return f"unknown key; {_HINTS[keys[-1]]}"
        if keys[-1] in Config.__struct_fields__:
            return "unknown key here; move it to the top of the file, above the first [table]"
        close = difflib.get_close_matches(keys[-1], known, n=1)
        return f"unknown key; did you mean `{close[0]}`?" if close else f"unknown key; use one of {', '.join(known)}"
    kind = _type_at(root, keys)
    description = (kind.extra_json_schema or {}).get("description", "") if isinstance(kind, inspect.Metadata) else ""
    if fault.startswith("Object missing required field"):
        return f"missing; add it. {description}".strip()
    choices = [value for part in _parts(kind) if isinstance(part, inspect.LiteralType) for value in part.values]
    if choices and fault.startswith(("Invalid enum value", "Expected")):
        fault = fault.replace("enum ", "") + "; use " + " or ".join(f'"{choice}"' for choice in choices)
    elif fault.startswith("Expected") and description:
        fault = f"{fault}. {description}"
    for word, plain in _TOML_WORDS.items():
        fault = fault.replace(word, plain)
    return fault[0].lower() + fault[1:]


def _parts(kind: inspect.Type | None) -> list[inspect.Type]:
    """The plain types inside annotations, unions and containers."""
    match kind:
        case None:
            return []
        case inspect.Metadata():
            return _parts(kind.type)
        case inspect.UnionType():
            return [part for member in kind.types for part in _parts(member)]
        case inspect.CollectionType():
            return _parts(kind.item_type)
        case inspect.DictType():
            return _parts(kind.value_type)
    return [kind]


def _fields(kind: inspect.Type | None) -> dict[str, inspect.Type]:
    structs = [part for part in _parts(kind) if isinstance(part, inspect.StructType)]
    return {field.encode_name: field.type for struct in structs for field in struct.fields}


def _type_at(kind: inspect.Type | None, keys: list[str]) -> inspect.Type | None:
    for key in keys:
        kind = _fields(kind).get(key)
    return kind
