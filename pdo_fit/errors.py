"""What users are told when their input cannot be used, or their result cannot be trusted."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, NamedTuple


class InputError(ValueError):
    """Input that cannot be used. The message says where, what, and how to mend it.

    Example:
        >>> try:
        ...     pf.Model(pf.tasks.tmaze(), "habbit")
        ... except pf.InputError as error:
        ...     print(error)
        Unknown agent 'habbit'. Did you mean 'habit'?
    """


class FitWarning(UserWarning):
    """A reason to read a fit with care. The message ends with a remedy.

    Example:
        >>> import warnings
        >>> trials = pd.DataFrame({"action_1": "ask", "observation_1": "high", "action_2": ["risky", None]})
        >>> with warnings.catch_warnings(action="error", category=pf.FitWarning):  # stop at any doubt
        ...     pf.Model(pf.tasks.cue_bandit()).log_likelihood(trials)
        Traceback (most recent call last):
        pdo_fit.errors.FitWarning: A response is missing in half or more of the trials of ...
    """


class Finding(NamedTuple):
    """One remark in plain words.

    Attributes:
        level: "untrusted": do not use the estimates. "warning": use them with care. "note": a choice that was made.
        topic: A short key, such as "r_hat" or "not_identified".
        message: What was found and, unless it is a note, what to do.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> [finding.level for finding in fit.findings if finding.topic == "approximate"]
        ['warning']
    """

    level: Literal["untrusted", "warning", "note"]
    topic: str
    message: str


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or else lists the known names."""
    names = {str(each).casefold(): str(each) for each in known}
    if nearest := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none to choose from."


def require_known(names: Iterable[str], known: Iterable[str], kind: str, where: str = "") -> None:
    """Refuse every one of `names` that is not `known`, in one message."""
    known = list(known)
    lead = f"{where}: unknown" if where else "Unknown"
    if problems := [f"{lead} {kind} '{name}'. {suggestion(name, known)}" for name in names if name not in known]:
        raise InputError("\n".join(problems))


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names as prose: 'a, b and c', cut short after `most`."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, but is {value!r}.")
