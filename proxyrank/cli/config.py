"""Options from a TOML file.

A key is an option's name without its dashes. One at the top serves every command that has the
option, and one under `[command]` serves that command. The command line overrides both.
"""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from proxyrank.errors import InputError, listing

_PATH = "proxyrank.config"


def config_option() -> click.Option:
    """It may come before the command's name, or after it."""
    return click.Option(
        ["--config"],
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE.toml",
        is_eager=True,
        expose_value=False,
        callback=_set_defaults,
        help="Take options from this file.",
    )


def _set_defaults(ctx: click.Context, option: click.Parameter, given: Path | None) -> None:
    path = ctx.meta[_PATH] = given or ctx.meta.get(_PATH)
    if path and ctx.parent and isinstance(group := ctx.parent.command, click.Group):
        ctx.default_map = _defaults(path, group.commands, str(ctx.info_name))


def _defaults(path: Path, commands: Mapping[str, click.Command], running: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML: {error}. Correct it.") from error
    options = {name: _options(command) for name, command in commands.items()}
    sections = {name: document.pop(name) for name in commands if type(document.get(name)) is dict}
    _refuse_unknown(document, [key for own in options.values() for key in own], f"{path}")
    for name, section in sections.items():
        _refuse_unknown(section, list(options[name]), f"{path}, under [{name}]")
    defaults = {}
    for key, value in [*document.items(), *sections.get(running, {}).items()]:
        if option := options[running].get(_dashed(key)):
            defaults[str(option.name)] = _as_typed(value, option, f"{path}: {key}")
    return defaults


def _options(command: click.Command) -> dict[str, click.Option]:
    return {
        flag.removeprefix("--"): option
        for option in command.params
        if isinstance(option, click.Option) and option.expose_value
        for flag in option.opts
    }


def _dashed(key: str) -> str:
    return key.replace("_", "-")


def _refuse_unknown(section: Mapping[str, Any], known: list[str], place: str) -> None:
    for key in section:
        if _dashed(key) not in known:
            close = get_close_matches(_dashed(key), set(known))
            remedy = f"Did you mean {listing(close)}?" if close else "See the command's --help."
            raise InputError(f"{place}: there is no option {key!r}. {remedy}")


def _as_typed(value: Any, option: click.Option, place: str) -> Any:
    """A TOML value as the command line would give it. A table is a list of NAME=VALUE."""
    if isinstance(value, dict):
        value = [f"{name}={_text(part)}" for name, part in value.items()]
    if option.is_flag != isinstance(value, bool):
        wanted = "true or false, without quotes" if option.is_flag else "a value, not true or false"
        raise InputError(f"{place} takes {wanted}.")
    if option.multiple:
        return [_text(part) for part in value] if isinstance(value, list) else [str(value)]
    return value if option.is_flag else _text(value)


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
