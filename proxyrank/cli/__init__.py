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
    """Keeps the commands in order, and prints bad input without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as from `| head`, which click ends quietly
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(
    cls=Commands,
    commands={name: import_module(f"{__name__}.{name}").command for name in COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="proxyrank")
def main() -> None:
    """Rank proxy metrics from an archive of A/B tests, and say how sure the ranking is.

    \b
    Examples:
      proxyrank demo
      proxyrank rank effects.csv --north-star profit
      proxyrank report archive.nc --out report.html
    """
