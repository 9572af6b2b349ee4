"""The options of the ship rule, which `choose` saves with a proxy and `predict` may change."""

import click

from proxyrank.cli.parsing import Decorator, together


def rule_options(usual_cost: str, usual_probability: str) -> Decorator:
    """The arguments describe the defaults, for --help."""
    return together(
        click.option(
            "--cost",
            type=float,
            show_default=usual_cost,
            help="The north-star effect that a launch must exceed to pay.",
        ),
        click.option(
            "--probability",
            type=click.FloatRange(0, 1, min_open=True, max_open=True),
            show_default=usual_probability,
            help="Ship only when this sure of exceeding the cost.",
        ),
    )
