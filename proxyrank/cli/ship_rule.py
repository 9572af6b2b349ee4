"""The options of the ship rule, which `choose` and `predict` share."""

import click

cost_option = click.option(
    "--cost",
    default=0.0,
    show_default=True,
    help="The north-star effect that a launch must exceed to pay.",
)
probability_option = click.option(
    "--probability",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Ship only when this sure of exceeding the cost. By default the expected effect must.",
)
