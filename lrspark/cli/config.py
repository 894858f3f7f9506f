"""Settings from a TOML file. Its keys are the command's flags, and its values are checked as theirs are."""

import argparse
import difflib
import tomllib
from typing import Any

from lrcore.errors import UsageError


def _actions_by_key(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    actions = [action for action in parser._actions if action.dest not in ("help", "config")]
    flags = {name[2:].replace("-", "_"): action for action in actions for name in action.option_strings}
    return {action.dest: action for action in actions} | flags


def _value(action: argparse.Action, key: str, value: Any) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError("true or false")
        return value if key == action.dest else not value
    if action.dest == "reference" and isinstance(value, dict):
        value = [f"{name}={level}" for name, level in value.items()]
    takes_many = action.nargs in ("+", "*") or (action.dest == "positive" and isinstance(value, list))
    values = value if isinstance(value, list) and takes_many else [value]
    if any(isinstance(item, list | dict) for item in values):
        raise ValueError("one value")
    try:
        values = [action.type(str(item)) if callable(action.type) else str(item) for item in values]
    except ValueError:
        raise ValueError("a whole number" if action.type is int else "a number") from None
    if action.choices and not set(values) <= set(action.choices):
        raise ValueError(" or ".join(action.choices))
    return values if takes_many else values[0]


def read_config(path: str, parser: argparse.ArgumentParser) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            document = tomllib.loads(file.read())
    except OSError as error:
        raise UsageError(f"The config file {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"The config file {path} is not valid TOML in UTF-8: {error}.") from None
    actions, settings = _actions_by_key(parser), {}
    for written, value in document.items():
        key = written.replace("-", "_")
        if key not in actions:
            close = difflib.get_close_matches(key, actions, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Keys are the flags of `{parser.prog}`."
            raise UsageError(f"The config file {path} has an unknown key, {written!r}. {hint}")
        try:
            settings[actions[key].dest] = _value(actions[key], key, value)
        except ValueError as expected:
            raise UsageError(f"In {path}, {written} must be {expected}, not {value!r}.") from None
    return settings
