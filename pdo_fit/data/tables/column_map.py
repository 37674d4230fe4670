"""`ColumnMap`: how a user's names and codes map to ours, from the arguments that mirror the model file."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdo_fit.data.choices import payoff_columns
from pdo_fit.data.tables.grid import Sheet
from pdo_fit.data.tables.rows import Problems, SourceColumn, toml
from pdo_fit.data.tables.text_column import as_text, code, column_name, spelling
from pdo_fit.errors import listed, suggestion
from pdo_fit.pomdp.task import Task

_NUMBERED = ("", "id", "no", "nr", "num", "number")
_PEOPLE = ("participant", "subject", "subj", "sub", "ppt", "pp", "animal", "rat", "mouse")
# Other spellings of our columns. A later group counts only where no earlier one is present.
_SPELLINGS = {
    "participant": [
        [stem + end for stem in _PEOPLE for end in (*_NUMBERED, "code", "name")],
        ["pid", "prolificpid", "workerid"],
        ["id"],
    ],
    "session": [[f"session{end}" for end in ("no", "nr", "num", "number", "index")]],
    "trial": [[f"trial{end}" for end in ("no", "nr", "num", "number")]],
}
SPELLINGS = [*_SPELLINGS, *(name for tiers in _SPELLINGS.values() for tier in tiers for name in tier)]
MOVE_COLUMN = re.compile(r"(action|observation|forced)_?(\d{1,3})")


def nearest(name: str, among: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The name that `name` is probably a slip for."""
    close = difflib.get_close_matches(name, list(among), n=1, cutoff=cutoff)
    return close[0] if close else None


def theirs(header: str) -> str:
    """The name under which a column is found that the user names in `keep` or `moves`."""
    return f"@{spelling(header)}"


def name_columns(
    sheet: Sheet,
    ours: Collection[str],
    problems: Problems,
    mapped: Mapping[str, str] | None = None,
    usual: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, SourceColumn]:
    """A sheet's columns: those of `mapped` under its keys, those that spell one of `ours` under that, and the rest.

    `usual` holds the task's own names for some of `ours`, the likeliest first.
    """
    columns = [SourceColumn(*pair) for pair in zip(sheet.headers, sheet.columns, strict=True)]
    spelt: dict[str, list[SourceColumn]] = {}
    for column in columns:
        spelt.setdefault(spelling(column.header), []).append(column)
    named: dict[str, SourceColumn] = {}

    def choose(name: str, found: list[SourceColumn]) -> None:
        named[name] = first = found[0]
        if line := sheet.uncomputed.get(first.header):
            problems.add(
                f"{sheet.name}, line {line}: {first.header} is a formula whose value was never stored. Open the "
                "workbook in a spreadsheet program and save it again, or paste the values in place of the formulas."
            )
        if any((each.cells.strings() != first.cells.strings())[~each.cells.blank()].any() for each in found[1:]):
            problems.add(
                f"{sheet.name}: the columns {listed(toml(each.header) for each in found)} differ, and each could be "
                f"{name.lstrip('@')}. Rename or remove one, or choose under [columns]."
            )

    for name, header in (mapped or {}).items():
        if found := [each for each in columns if each.header == header] or spelt.get(spelling(header), []):
            choose(name, found)
        elif name not in ours or spelling(name) not in spelt:
            problems.add(f"{sheet.name}: there is no column '{header}'. {suggestion(header, sheet.headers)}")
    # A column that only `keep` or `moves` names may also be one of ours.
    taken = {id(column) for name, column in named.items() if not name.startswith("@")}
    numbered = [f"{found[1]}_{int(found[2])}" for found in map(MOVE_COLUMN.fullmatch, spelt) if found]
    for name in (name for name in [*ours, *numbered] if name not in named):
        # In a task of one move, `action` and `action_1` are one column, and our name for either comes first.
        twin = name.removesuffix("_1") if name.endswith("_1") else f"{name}_1"
        others = [] if twin in named or spelling(twin) in spelt else (usual or {}).get(name, [])
        for tier in [[spelling(name)], *([spelling(other)] for other in others), *_SPELLINGS.get(name, [])]:
            if found := [each for other in tier for each in spelt.get(other, []) if id(each) not in taken]:
                choose(name, found)
                taken |= set(map(id, found))
                break
    for column in (column for column in columns if id(column) not in taken):
        name = column_name(column.header)
        while name in named or name in ours or MOVE_COLUMN.fullmatch(name):
            name += "_extra"
        named[name] = column
    return named


def near_misses(
    where: str, named: Mapping[str, SourceColumn], absent: Iterable[str], ours: Collection[str], problems: Problems
) -> list[str]:
    """Refuse extra columns that look like slips for `absent` ones, and return the names that they were meant for."""
    extra = [name for name in named if name not in ours and not name.startswith("@")]
    extra = [name for name in extra if name == column_name(named[name].header) and not MOVE_COLUMN.fullmatch(name)]
    meant = []
    for name in absent:
        if slip := nearest(name, extra, 0.75 if len(name) > 8 and name not in _SPELLINGS else 0.8):
            meant.append(name)
            problems.add(
                f"{where}: there is no column {name}, but there is '{named[slip].header}'. Did you mean {name}? "
                f"If so, rename it. If not, give it a name less like {name}."
            )
    return meant


@dataclass(frozen=True)
class ColumnMap:
    """The checked arguments of `read_choices`.

    Attributes:
        ours: The names of the columns that have a meaning.
        columns: From our names to the user's, with those that `keep` and `moves` name.
        labels: For a column's spelling, or `""` for every move, the codes that stand for each of our labels.
        usual: From our names to those that files of the task usually have.
        sheet: The sheet to read from each workbook.
    """

    ours: list[str]
    columns: dict[str, str]
    labels: dict[str, dict[str, list[str]]]
    keep: dict[str, list[str]]
    moves: list[dict[str, Any]]
    usual: dict[str, list[str]]
    sheet: str | None

    @classmethod
    def of(
        cls, task: Task, columns: Any = None, labels: Any = None, keep: Any = None, moves: Any = None, sheet: Any = None
    ) -> "ColumnMap":
        problems = Problems()
        if not isinstance(sheet, str | None):
            problems.add(f'sheet must be the name of a sheet, such as "Sheet1", not {sheet!r}.')
        steps = [f"{stem}_{i}" for i in range(1, task.horizon + 1) for stem in ("action", "observation", "forced")]
        ours = ["participant", "session", "trial", *task.conditions, *steps, "step", "action", "observation", "forced"]
        if task.first_observation is not None:
            ours.append("observation_0")
        if task.payoff is not None:
            ours += [*payoff_columns(task), "payoff"]
        mapped = _columns(_table(columns, "[columns]", problems), ours, problems)
        kept = {
            str(name): _codes(value, f"[keep] {name}", problems)
            for name, value in _table(keep, "[keep]", problems).items()
        }
        listed_moves = _moves(moves, task, problems)
        # Either may use our name for a column that `columns` maps.
        for header in [*kept, *(move[key] for move in listed_moves for key in move if key != "skip")]:
            mapped[theirs(header)] = mapped.get(header, header)
        usual = usual_columns(task)
        for name in (name for name in usual if name not in ours):
            problems.add(f"The task's `columns`: unknown column '{name}'. {suggestion(name, ours)}")
        if listed_moves:
            usual = {name: each for name, each in usual.items() if not name.startswith(("action", "observation"))}
        tables = _labels(_table(labels, "[labels]", problems), task, problems)
        problems.stop()
        return cls(ours, mapped, tables, kept, listed_moves, usual, sheet)

    def codes(self, name: str, header: str, kind: str = "") -> list[tuple[str, dict[str, list[str]]]]:
        """The tables of `labels` that apply to a column, each with its key, the most particular last."""
        keys = [*(["", kind] if kind in ("action", "observation") else [kind] if kind else []), name, header]
        return [(key, self.labels[key]) for key in dict.fromkeys(map(spelling, keys)) if key in self.labels]


def usual_columns(task: Task) -> dict[str, list[str]]:
    return {name: [each] if isinstance(each, str) else list(each) for name, each in task.columns.items()}


def _table(value: Any, where: str, problems: Problems) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        problems.add(f"{where} must be a table of names and values (in Python, a dict), not {value!r}.")
    return value if isinstance(value, Mapping) else {}


def _codes(value: Any, where: str, problems: Problems) -> list[str]:
    values = list(value) if isinstance(value, list | tuple | set | range | np.ndarray) else [value]
    if not all(each is None or isinstance(each, str | int | float | np.generic) for each in values):
        problems.add(f"{where} must be a value or a list of values, not {value!r}.")
    return [as_text("" if each is None else each).strip() for each in values]


def _columns(columns: Mapping[Any, Any], ours: list[str], problems: Problems) -> dict[str, str]:
    meanings = {other: name for name, tiers in _SPELLINGS.items() for other in tiers[0]}
    meanings |= {spelling(name): name for name in ours}
    mapped = {}
    for name, header in columns.items():
        if not isinstance(header, str | int) or not spelling(header):
            problems.add(f"[columns] {name} must be the name of one of your columns, not {header!r}.")
        elif spelling(name) in meanings:
            mapped[meanings[spelling(name)]] = str(header)
        elif spelling(header) in meanings and meanings[spelling(header)] not in ("forced", "step", "session"):
            problems.add(f"[columns]: our name goes on the left, and yours on the right: {header} = {toml(str(name))}.")
        elif nearest(column_name(name), ours, 0.7) or not spelling(name):
            problems.add(f"[columns]: unknown column '{name}'. {suggestion(name, ours)}")
        else:
            mapped[column_name(name)] = str(header)
    return mapped


def _labels(labels: Mapping[Any, Any], task: Task, problems: Problems) -> dict[str, dict[str, list[str]]]:
    known = [*task.actions, *task.observations, *task.aliases, "missed"]
    tables: dict[str, dict[str, list[str]]] = {}
    for name, table in labels.items():
        if isinstance(table, Mapping):
            tables[spelling(name)] = {
                as_text(label): _codes(value, f"[labels] {name}.{label}", problems) for label, value in table.items()
            }
        elif code(name) in map(code, known):
            tables.setdefault("", {})[as_text(name)] = _codes(table, f"[labels] {name}", problems)
        else:
            problems.add(
                f"[labels] {name} must be a table from our labels to your codes, such as {name} = "
                f"{{ {task.actions[0]} = 1 }}, or else one of the task's labels. {suggestion(name, known)}"
            )
    return tables


def _moves(moves: Any, task: Task, problems: Problems) -> list[dict[str, Any]]:
    if moves is None:
        return []
    if not isinstance(moves, Sequence) or not all(isinstance(move, Mapping) for move in moves):
        problems.add(f"[[moves]] must be a list of tables, each with an action and an observation, not {moves!r}.")
        return []
    keys = ["action", "observation", "forced", *([] if task.payoff is None else ["payoff"]), "skip"]
    checked = []
    for place, move in enumerate(moves, 1):
        where = f"[[moves]] number {place}"
        for key, value in move.items():
            if key not in keys:
                problems.add(f"{where}: unknown key '{key}'. {suggestion(key, keys)}")
            elif key != "skip" and not isinstance(value, str):
                problems.add(f"{where}: {key} must be the name of one of your columns, not {value!r}.")
        if "action" not in move:
            problems.add(f'{where} needs action = "the name of your column".')
        named = {key: str(move[key]) for key in keys[:-1] if key in move}
        checked.append({**named, "skip": _codes(move.get("skip", []), f"{where}: skip", problems)})
    return checked
