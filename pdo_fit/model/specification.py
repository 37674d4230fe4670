"""What the user asks for: which parameters are fixed, which are free, and under which priors."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.mixture import latent_shares
from pdo_fit.errors import InputError, require_known
from pdo_fit.model import format_1
from pdo_fit.model.formulas import Formula, TooLargeError, parse_formula
from pdo_fit.model.priors import as_prior

_PRIORS = ("mean", "effects", "sd")
_MOST_DF = 1_000


class _Unstated(str):
    """A formula that the user left to its default."""


@dataclass(frozen=True)
class Free:
    """A parameter to estimate. Its formula and priors are on its link scale.

    Args:
        formula: "1 + (1|participant)" is a normal population, "1" pools everyone, "0 + participant" fits each alone.
        mean: The prior of the intercept: a NumPyro distribution, or text such as "Normal(0, 1)".
        effects: The prior of every other coefficient.
        sd: The prior of every standard deviation.
        sd_by: A between-participant factor. Participants' standard deviations then differ by its levels.
        df: Participants come from Student's t with this many degrees of freedom, such as 4, and not from a normal. An
            odd person then sways the rest less. It must be above 2, and `sd` is still the standard deviation.

    Example:
        >>> beta = pf.Free("1 + drug + (1 + drug|participant)", effects="Normal(0, 0.5)")
        >>> model = pf.Model(pf.tasks.cue_bandit(), parameters={"beta": beta})
    """

    formula: str = _Unstated("1 + (1|participant)")
    _: KW_ONLY
    mean: Any = None
    effects: Any = None
    sd: Any = None
    sd_by: str | None = None
    df: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str) or not isinstance(self.sd_by, str | None):
            raise InputError('formula and sd_by must be text, such as "1 + (1|participant)" and "group".')
        _require_readable(self.formula)
        if self.df is not None and not (isinstance(self.df, Real) and 2 < self.df <= _MOST_DF):
            raise InputError(
                f"df must be a number above 2 and at most {_MOST_DF:,}, such as 4, but is {self.df!r}. With 2 or fewer "
                "a population has no standard deviation. For a normal one, leave df out."
            )
        for role in _PRIORS:
            if (given := getattr(self, role)) is not None:
                object.__setattr__(self, role, as_prior(given, f"The prior `{role}`"))
        if self.sd and self.sd.scipy.support()[0] < 0:
            raise InputError(f"The prior `sd` is {self.sd}, but a spread cannot be negative. Try HalfNormal(0.5).")


def _require_readable(formula: str) -> None:
    """Let through what only format 1 can read, since a stored model may hold it. A new model refuses it."""
    try:
        parse_formula(formula, "The formula")
    except TooLargeError:
        raise
    except InputError as refusal:
        try:
            format_1.parse_formula(formula, "The formula")
        except Exception:  # formulae has no common base for its errors
            raise refusal from None


@dataclass(frozen=True, eq=False)
class Specification:
    """A model. Parameters that it does not name are left to `defaults.resolve`."""

    bound: BoundAgent
    parameters: Mapping[str, Free | float] = field(default_factory=dict)
    correlate: bool | Sequence[str] = False
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # A model stored in format 1 keeps the meaning that its formulas and priors had when it was fitted.
    format_1: bool = False

    def __post_init__(self) -> None:
        if conditions := [name for name in self.parameters if name in self.bound.task.conditions]:
            raise InputError(
                f"{conditions[0]} is a condition of the task, not a parameter. Give it as a column, or as a setting."
            )
        require_known(self.parameters, self.bound.settable, "parameter")
        for name, given in self.parameters.items():
            if isinstance(given, bool) or not isinstance(given, Free | Real):
                raise InputError(f"{name} must be a number, which fixes it, or Free(...), not {given!r}.")
            if isinstance(given, Free) and name in self.bound.options:
                raise InputError(f"{name} is an option of the agent. It can be set to a number, but not estimated.")
            if isinstance(given, Free):
                self.parsed(given.formula)
        self.bound.check(self.fixed)
        self._settle_shares()
        columns = {variable.column for formula in self.formulas.values() for variable in formula.variables}
        if taken := (self.bound.foresight & columns).difference(self.parameters):
            object.__setattr__(self, "bound", replace(self.bound, taken=taken))
        if not isinstance(self.correlate, bool):
            if not isinstance(self.correlate, list | tuple) or len(set(map(str, self.correlate))) < 2:
                raise InputError("correlate must be true, or a list of two or more parameters.")
            require_known(map(str, self.correlate), self.bound.parameters, "parameter", "correlate")
        if not isinstance(self.levels, Mapping) or not all(
            isinstance(each, list | tuple) for each in self.levels.values()
        ):
            raise InputError('levels must give a list for each column, reference first: drug = ["placebo", "active"].')

    def _settle_shares(self) -> None:
        """A participant belongs to one component, which shows nothing of odds of their own."""
        for name in latent_shares(self.bound):
            if not isinstance(given := self.parameters.get(name), Free):
                continue
            if isinstance(given.formula, _Unstated):
                object.__setattr__(self, "parameters", {**self.parameters, name: replace(given, formula="1")})
                continue
            formula = self.parsed(given.formula)
            if formula.separate or any("participant" in each.grouping for each in formula.varying):
                raise InputError(
                    f"{name} cannot vary by participant: in a mixture over participants each person belongs to one "
                    'component, which says nothing of odds of their own. Use a formula such as "1" or "1 + group", or '
                    'mix with over = "move".'
                )

    def estimated(self, name: str) -> Free:
        """How a parameter is estimated, or would be by default."""
        return self.free.get(name, Free("1") if name in latent_shares(self.bound) else Free())

    @property
    def free(self) -> dict[str, Free]:
        """In the order in which the agent lists its parameters."""
        given = self.parameters
        free = {name: each for name in self.bound.parameters if isinstance(each := given.get(name), Free)}
        if self.format_1:
            for name, each in free.items():
                priors: dict[str, Any] = {role: format_1.bounded(getattr(each, role)) for role in _PRIORS}
                free[name] = replace(each, **priors)
        return free

    @property
    def formulas(self) -> dict[str, Formula]:
        return {name: self.parsed(free.formula) for name, free in self.free.items()}

    def parsed(self, formula: str) -> Formula:
        """What a formula means in this model."""
        parse = format_1.parse_formula if self.format_1 else parse_formula
        return parse(formula, "The formula")

    @property
    def fixed(self) -> dict[str, float]:
        return {name: float(given) for name, given in self.parameters.items() if not isinstance(given, Free)}
