"""The command line: argument parsing and printing. Commands import the library when they run."""

from importlib import import_module
from typing import Any

import click

from proxyrank.errors import InputError

# Each is the `command` of the module of that name, in the order that a user meets them.
COMMANDS = (
    "demo",
    "summarize",
    "rank",
    "sweep",
    "diagnose",
    "report",
    "choose",
    "predict",
    "simulate",
    "variance",
)


class Commands(click.Group):
    """Finds each command in its module, and prints bad input without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="proxyrank")
def main() -> None:
    """Rank proxy metrics from an archive of A/B tests, and say how sure the ranking is.

    \b
    Examples:
      proxyrank demo
      proxyrank rank effects.csv --north-star profit
      proxyrank report archive.nc --out report.html
    """
