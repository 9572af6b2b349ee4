"""Options that take lists and assignments, and those that several commands share."""

import csv
import os
from collections.abc import Callable, Iterable
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def split(texts: Iterable[str]) -> list[str]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader(texts) for name in row if name.strip()]


def names(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return split(given)


def numbers(kind: click.ParamType) -> Callable[..., list[Any]]:
    return lambda ctx, option, given: [kind(text, option, ctx) for text in split(given)]


def assignments(ctx: click.Context, option: click.Parameter, given: Iterable[str]) -> dict:
    """Parse texts of the form NAME=VALUE."""
    pairs = [text.partition("=") for text in given]
    values = {name.strip(): value.strip() for name, equals, value in pairs if equals}
    if len(values) < len(pairs):
        raise click.BadParameter(f"write each one as {option.metavar}, and name none twice")
    return values


def repeated(flag: str, name: str, metavar: str, parse: Command, text: str) -> Decorator:
    """An option that may be given several times. `parse` is a callback that takes them all."""
    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse, help=text)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, in the order that --help lists them."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes every random draw."
)


workers_option = click.option(
    "--workers",
    type=click.IntRange(1),
    default=min(2, os.cpu_count() or 1),
    help="Processes that share the work; 1 starts none.  [default: 2, given two cores]",
)
