"""The effects that `summarize` gives, as the steps of an SQL query over the same rows.

The steps are written in DuckDB's dialect, for SQLGlot to translate. A name from the user's data
appears in them only as a placeholder, which is bound to a quoted identifier or a literal later.
"""

from collections.abc import Iterable, Mapping
from itertools import product

from proxyrank.archive import Settings
from proxyrank.archive.arms import POOL_BELOW
from proxyrank.io import naming
from proxyrank.io.cells import TRUTH_VALUES
from proxyrank.io.contrast import MIN_UNITS
from proxyrank.io.units.plan import Term
from proxyrank.io.units.rows import LARGEST
from proxyrank.io.units.strata import FEWEST

SOURCE = "source_table"
ARMS = ("t", "c")  # the prefixes of the treatment's and the control's columns
Columns = Mapping[str, str]  # expressions, by alias


class EffectsQuery:
    """A query for Σ weight × effect, with a row for each treatment arm.

    In its aliases, v is a value, w counts the rows that have one, n the units that do, m is their
    mean, d a unit's residual, and s a sum of products of residuals. See `contrast.Arm`.
    """

    def __init__(self, settings: Settings, weights: Mapping[str, float]) -> None:
        self.settings, self.weights = settings, weights
        self.identifiers: dict[str, str] = {}  # the columns' names, by placeholder
        self.literals: dict[str, str] = {}
        self.steps: dict[str, str] = {}
        self.terms: list[Term] = []
        self.covariates = {m: x for m, x in (settings.covariates or {}).items() if m in weights}
        ratios = settings.ratios or {}
        self.parts = {
            metric: [self._term(Term(*ratios[metric])), self._term(Term(*ratios[metric][::-1]))]
            if metric in ratios
            else [self._term(Term(metric))]
            for metric in (*weights, *self.covariates.values())
        }
        self.products = sorted(
            {
                (i, j)
                for y, x in self.covariates.items()
                for i, j in product([*self.parts[y], *self.parts[x]], self.parts[x])
            }
        )
        self.columns = list(dict.fromkeys(term.column for term in self.terms))
        self.strata = [f"stratum_{i}" for i, _ in enumerate(settings.strata or ())]
        self.group = ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*self.group, *(["cluster_id"] if settings.cluster else [])]

    def text(self) -> str:
        """The whole query, which reads the table `SOURCE`."""
        self._read_rows()
        self._cap()
        self._average()
        self._pair_arms()
        if self.strata:
            self._average_over_strata()
        effects = {f"effect_{k}": self._effect(metric) for k, metric in enumerate(self.weights)}
        enough = f"WHERE LEAST(t_units, c_units) >= {self._min_units}"
        self._step("effects", ["experiment", "arm"], effects, enough)
        terms = (f"{_number(w)} * effect_{k}" for k, w in enumerate(self.weights.values()))
        steps = ", ".join(f"{name} AS ({select})" for name, select in self.steps.items())
        return (
            f"WITH {steps} SELECT experiment, arm, {' + '.join(terms)} AS composite "
            f"FROM {self._last}"
        )

    @property
    def _last(self) -> str:
        return next(reversed(self.steps), SOURCE)

    @property
    def _min_units(self) -> int:
        return self.settings.min_units or MIN_UNITS

    def _step(
        self, name: str, kept: Iterable[str], columns: Columns, rest: str = "", source: str = ""
    ) -> None:
        selected = ", ".join([*kept, *(f"{sql} AS {alias}" for alias, sql in columns.items())])
        self.steps[f"proxy_{name}"] = f"SELECT {selected} FROM {source or self._last} {rest}"

    def _term(self, term: Term) -> int:
        if term not in self.terms:
            self.terms.append(term)
        return self.terms.index(term)

    def _column(self, name: str) -> str:
        self.identifiers[key := f"column_{len(self.identifiers)}"] = name
        return f":{key}"

    def _label(self, column: str) -> str:
        return f"COALESCE(TRIM(CAST({self._column(column)} AS TEXT)), '')"

    def _one_of(self, texts: Iterable[str]) -> str:
        keys = {f"text_{len(self.literals) + i}": text for i, text in enumerate(sorted(texts))}
        self.literals |= keys
        return f"({', '.join(f':{key}' for key in keys)})"

    def _read_rows(self) -> None:
        settings = self.settings
        columns = {
            "experiment": self._label(settings.experiment or "experiment"),
            "arm": self._label(settings.arm or "arm"),
            **dict(zip(self.strata, map(self._label, settings.strata or ()), strict=True)),
            **({"cluster_id": self._column(settings.cluster)} if settings.cluster else {}),
        }
        for k, name in enumerate(self.columns):
            value = f"CAST({self._column(name)} AS DOUBLE)"
            blank = "ELSE 0" if name in (settings.blank_as_zero or ()) else ""
            # No engine takes NaN for less than a number, so this also makes it a blank.
            columns[f"x{k}"] = f"CASE WHEN ABS({value}) < {LARGEST} THEN {value} {blank} END"
        self._step("rows", [], columns)
        control = _spellings(settings.control or "control")
        no_arm = {*naming.NO_ARM, *naming.SEVERAL_ARMS} - control
        self._step(
            "assigned",
            ["*"],
            {"is_control": f"CASE WHEN LOWER(arm) IN {self._one_of(control)} THEN 1 ELSE 0 END"},
            f"WHERE experiment NOT IN {self._one_of(['', *naming.NO_EXPERIMENT])} "
            f"AND LOWER(arm) NOT IN {self._one_of(no_arm)}",
        )

    def _cap(self) -> None:
        """As `winsorizing.find_caps`; then each term's values, over the rows that it averages."""
        values = {name: f"x{k}" for k, name in enumerate(self.columns)}
        quantiles = {n: q for n, q in (self.settings.winsorize or {}).items() if n in values}
        ranks, caps, capped = {}, {}, {}
        for name, (lower, upper) in quantiles.items():
            x = values[name]
            ranks[f"{x}_rank"] = f"ROW_NUMBER() OVER (PARTITION BY experiment ORDER BY {x})"
            ranks[f"{x}_count"] = f"COUNT({x}) OVER (PARTITION BY experiment)"
            places = {
                "low": f"{x}_count + 1 - CEIL({_number(1 - lower)} * {x}_count - 5e-7)",
                "high": f"CEIL({_number(upper)} * {x}_count - 5e-7)",
            }
            for end, place in places.items():
                at_place = f"CASE WHEN {x}_rank = {place} THEN {x} END"
                caps[f"{x}_{end}"] = f"MAX({at_place}) OVER (PARTITION BY experiment)"
            capped[name] = (
                f"CASE WHEN {x} < {x}_low THEN {x}_low WHEN {x} > {x}_high THEN {x}_high "
                f"ELSE {x} END"
            )
        if quantiles:
            self._step("ranked", ["*"], ranks)
            self._step("caps", ["*"], caps)
        terms = {
            f"v{i}": (values | capped)[column] + (f" + 0 * {values[beside]}" if beside else "")
            for i, (column, beside) in enumerate(self.terms)
        }
        self._step("values", self.labels, terms)

    def _average(self) -> None:
        """The moments of each arm in each stratum, from its randomised units' totals."""
        terms, group = range(len(self.terms)), ", ".join(self.group)
        weights = {i: f"CASE WHEN v{i} IS NULL THEN 0 ELSE 1 END" for i in terms}
        if self.settings.cluster:
            totals = {f"v{i}": f"SUM(v{i})" for i in terms} | {
                f"w{i}": f"COUNT(v{i})" for i in terms
            }
            self._step("clusters", self.group, totals, f"GROUP BY {', '.join(self.labels)}")
            weights = {i: f"w{i}" for i in terms}
        residuals = {}
        for i in sorted({i for pair in self.products for i in pair}):
            total, count = (f"SUM({x}) OVER (PARTITION BY {group})" for x in (f"v{i}", weights[i]))
            residuals[f"d{i}"] = f"COALESCE(v{i} - {weights[i]} * {_over(total, count)}, 0)"
        if residuals:
            self._step("residuals", ["*"], residuals)
        moments = {"units": "COUNT(*)"}
        for i in terms:
            moments[f"n{i}"], moments[f"w{i}"] = f"COUNT(v{i})", f"SUM({weights[i]})"
            moments[f"m{i}"] = _over(f"SUM(v{i})", f"SUM({weights[i]})")
        moments |= {f"s{i}_{j}": f"SUM(d{i} * d{j})" for i, j in self.products}
        # Some engines would take an alias such as w0 for the column that it sums.
        moments = {f"arm_{alias}": sql for alias, sql in moments.items()}
        self._step("arms", self.group, moments, f"GROUP BY {group}")

    def _pair_arms(self) -> None:
        names = ["units", *(f"{kind}{i}" for i in range(len(self.terms)) for kind in "nwm")]
        names += [f"s{i}_{j}" for i, j in self.products]
        columns = {f"{arm}_{name}": f"{arm}.arm_{name}" for arm in ARMS for name in names}
        same = " AND ".join(f"t.{key} = c.{key}" for key in ("experiment", *self.strata))
        joined = f"{self._last} AS t JOIN {self._last} AS c ON {same}"
        arms = "WHERE t.is_control = 0 AND c.is_control = 1"
        self._step("pairs", ["t.experiment", "t.arm"], columns, arms, joined)

    def _average_over_strata(self) -> None:
        """As `strata.Pairing.arms`."""
        terms, shares = range(len(self.terms)), {}
        for i in terms:
            rows = f"CASE WHEN LEAST(t_n{i}, c_n{i}) >= {FEWEST} THEN t_w{i} + c_w{i} END"
            shares[f"share{i}"] = _over(rows, f"SUM({rows}) OVER (PARTITION BY experiment, arm)")
        self._step("shares", ["*"], shares)
        sums = {}
        for arm in ARMS:
            sums[f"{arm}_units"] = f"SUM({arm}_units)"
            for i in terms:
                sums[f"{arm}_m{i}"] = f"SUM(share{i} * {arm}_m{i})"
                for count in (f"{arm}_n{i}", f"{arm}_w{i}"):
                    sums[count] = f"SUM(CASE WHEN share{i} > 0 THEN {count} ELSE 0 END)"
            for i, j in self.products:
                own, whole = (
                    " * ".join(
                        _to_standard_error(named(f"{arm}_n{k}"), named(f"{arm}_w{k}"))
                        for k in (i, j)
                    )
                    for named in (str, sums.__getitem__)
                )
                scatter = f"{arm}_s{i}_{j}"
                sums[scatter] = _over(f"SUM(share{i} * share{j} * {own} * {scatter})", whole)
        totals = {f"all_{alias}": sql for alias, sql in sums.items()}
        self._step("totals", ["experiment", "arm"], totals, "GROUP BY experiment, arm")
        self._step("averaged", ["experiment", "arm"], {alias: f"all_{alias}" for alias in sums})

    def _effect(self, metric: str) -> str:
        """As `contrast.compare`. It is null where an arm has too few units with the metric."""
        effect = self._difference(metric)
        if covariate := self.covariates.get(metric):
            pool = f"{self._fewest(metric)} < {POOL_BELOW}"
            own, pooled = (
                _over(
                    self._covariance(metric, covariate, p),
                    self._covariance(covariate, covariate, p),
                )
                for p in (False, True)
            )
            theta = f"CASE WHEN {pool} THEN {pooled} ELSE {own} END"
            usable = f"{self._fewest(covariate)} >= {MIN_UNITS}"
            adjustment = f"CASE WHEN {usable} THEN {theta} * {self._difference(covariate)} END"
            effect = f"({effect} - COALESCE({adjustment}, 0))"
        if self.settings.relative:
            effect = _over(effect, f"ABS({self._mean(metric, 'c')})")
        return f"CASE WHEN {self._fewest(metric)} >= {self._min_units} THEN {effect} END"

    def _fewest(self, metric: str) -> str:
        first = self.parts[metric][0]
        return f"LEAST(t_n{first}, c_n{first})"

    def _mean(self, metric: str, arm: str) -> str:
        means = [f"{arm}_m{i}" for i in self.parts[metric]]
        return _over(*means) if len(means) == 2 else means[0]

    def _difference(self, metric: str) -> str:
        return f"({self._mean(metric, 't')} - {self._mean(metric, 'c')})"

    def _covariance(self, first: str, second: str, pool: bool) -> str:
        """Of two differences in means, as `contrast._covariances_of_means`."""
        scatters = {arm: self._scatter(first, second, arm) for arm in ARMS}
        terms = []
        for arm in ARMS:
            factors = [f"({' + '.join(scatters.values())})" if pool else scatters[arm]]
            for metric in (first, second):
                top, *bottom = self.parts[metric]
                weight = " * ".join([f"{arm}_w{top}", *(f"{arm}_m{i}" for i in bottom)])
                freedom = f"t_n{top} + c_n{top} - 2" if pool else None
                factors.append(_to_standard_error(f"{arm}_n{top}", weight, freedom))
            terms.append(" * ".join(factors))
        return f"({' + '.join(terms)})"

    def _scatter(self, first: str, second: str, arm: str) -> str:
        """A ratio r = a/b has the residuals d_a - r d_b."""
        left, right = (
            list(zip(self.parts[metric], ("", f"(-{self._mean(metric, arm)}) * "), strict=False))
            for metric in (first, second)
        )
        terms = (f"{a}{b}{arm}_s{i}_{j}" for (i, a), (j, b) in product(left, right))
        return f"({' + '.join(terms)})"


def _over(top: str, bottom: str) -> str:
    return f"(CAST({top} AS DOUBLE) / NULLIF({bottom}, 0))"


def _to_standard_error(units: str, weight: str, freedom: str | None = None) -> str:
    freedom = freedom or f"{units} - 1"
    return _over(f"SQRT({_over(units, f'GREATEST({freedom}, 1)')})", weight)


def _number(value: float) -> str:
    return f"CAST({float(value)!r} AS DOUBLE)"  # a bare literal is a short decimal in some engines


def _spellings(control: str) -> set[str]:
    """How engines print the control's label: 0 may be 0.0 or false."""
    label = control.lower()
    digits = TRUTH_VALUES.get(label, label).removesuffix(".0")
    if not digits.isdigit():
        return {label}
    truth = {"0": ["false"], "1": ["true"]}.get(digits, [])
    return {label, digits, f"{digits}.0", *truth}
