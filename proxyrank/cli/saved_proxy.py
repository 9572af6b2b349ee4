"""The PROXY argument, alone or before an ARCHIVE of later experiments."""

from functools import wraps
from typing import Any

import click

from proxyrank.cli.parsing import Command
from proxyrank.cli.printing import mark_lower_is_better
from proxyrank.cli.reading import archive_options


def proxy_argument(command: Command) -> Command:
    """Give a command the PROXY argument, and call it with a loaded `proxy`."""

    @wraps(command)
    def with_proxy(proxy: str, **options: Any) -> Any:
        from proxyrank.decisions import Proxy

        loaded = Proxy.load(proxy)
        mark_lower_is_better(loaded.lower_is_better)
        if "north_star" in options:  # which the later experiments may lack
            options["north_star"] = options["north_star"] or loaded.north_star
        return command(proxy=loaded, **options)

    return click.argument("proxy")(with_proxy)


def proxy_and_archive(command: Command) -> Command:
    return proxy_argument(archive_options(command, need_north_star=False))
