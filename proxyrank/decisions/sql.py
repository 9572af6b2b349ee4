"""A proxy's composite as a warehouse query over unit-level rows."""

from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp

from proxyrank.errors import InputError, listing
from proxyrank.io.units.query import SOURCE, EffectsQuery

if TYPE_CHECKING:
    from proxyrank.decisions.proxy import Proxy

DIALECTS = (
    "duckdb",
    "spark",
    "databricks",
    "bigquery",
    "snowflake",
    "postgres",
    "redshift",
    "trino",
    "athena",
)


def to_sql(proxy: "Proxy", table: str = "units", dialect: str = "duckdb") -> str:
    """A query that gives each comparison's `experiment`, `arm` and `composite`.

    It makes the metrics as the proxy's archive made them, so its composite is that of `predict`
    after `summarize(rows, like=proxy)`. It runs none of that function's integrity checks.

    Args:
        proxy: One that was chosen from an archive of unit-level rows.
        table: The rows' table, as the dialect writes its name, such as `analytics.units`.
        dialect: One of `DIALECTS`.
    """
    if dialect not in DIALECTS:
        raise InputError(f"there is no dialect {dialect!r}. Choose from {listing(DIALECTS, 20)}.")
    settings = proxy.settings
    if settings.ratios is None or (settings.caps and settings.winsorize is None):
        raise InputError(
            "this proxy does not record how its metrics were made from unit-level rows: its "
            "archive came from a table of summaries, from arrays or from release 0.1.0. Choose it "
            "again from an archive that `summarize` made."
        )
    if proxy.formula.empty:
        raise InputError(
            "every weight of this proxy is zero, so it has no composite. Choose again."
        )
    query = EffectsQuery(settings, proxy.formula.to_dict())
    tree = sqlglot.parse_one(query.text(), "duckdb")
    next(t for t in tree.find_all(exp.Table) if t.name == SOURCE).replace(_table(table, dialect))
    names = {key: exp.column(name, quoted=True) for key, name in query.identifiers.items()}
    texts = {key: exp.Literal.string(text) for key, text in query.literals.items()}
    text = exp.replace_placeholders(tree, **names, **texts).sql(dialect, pretty=True)
    _check_names(text, dialect, set(query.identifiers.values()))
    return text


def _table(name: str, dialect: str) -> exp.Expression:
    try:
        (table,) = sqlglot.Dialect.get_or_raise(dialect).parse_into(exp.Table, name)
    except (sqlglot.errors.SqlglotError, ValueError):
        table = None
    if not isinstance(table, exp.Table) or not all(
        isinstance(p, exp.Identifier) for p in table.parts
    ):
        raise InputError(
            f"{name!r} is not a table's name in {dialect}. Give one such as analytics.units, and "
            "quote any part that has spaces or signs."
        )
    return table


def _check_names(query: str, dialect: str, names: set[str]) -> None:
    """Refuse a name that the dialect's quotes cannot hold, and that would be run as SQL."""
    try:
        found = {column.name for column in sqlglot.parse_one(query, dialect).find_all(exp.Column)}
    except sqlglot.errors.SqlglotError:
        found = set()
    # BigQuery allows neither sign in a name, and reads them as escapes.
    unsafe = {name for name in names if dialect == "bigquery" and set(name) & set("`\\")}
    if lost := unsafe or names - found:
        raise InputError(f"{dialect} cannot quote the column {listing(sorted(lost))}. Rename it.")
