"""The options of the ship rule, which `choose` saves with a proxy and `predict` may change."""

import click

from proxyrank.cli.parsing import Decorator, assignments, repeated, together


def _margins(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict:
    pairs = assignments(ctx, option, given)
    return {name: click.FLOAT(margin, option, ctx) for name, margin in pairs.items()}


def rule_options(usual_cost: str, usual_probability: str) -> Decorator:
    """The arguments describe the defaults, for --help."""
    return together(
        click.option(
            "--cost",
            type=float,
            show_default=usual_cost,
            help="The north star's gain that a launch must exceed to pay.",
        ),
        click.option(
            "--probability",
            type=click.FloatRange(0, 1, min_open=True, max_open=True),
            show_default=usual_probability,
            help="Ship only when this sure of exceeding the cost.",
        ),
        repeated(
            "--guardrail",
            "guardrails",
            "METRIC=MARGIN",
            _margins,
            "Block a launch unless harm beyond the margin is ruled out. Repeat for each.",
        ),
    )
