"""Turn a user's codes into the task's labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from pdo_fit.data.choices import NONE
from pdo_fit.data.tables.column_map import MOVE_COLUMN, ColumnMap, nearest
from pdo_fit.data.tables.rows import Problems, Rows, quoted, toml
from pdo_fit.data.tables.text_column import TextColumn, code, is_empty, natural, spelling
from pdo_fit.errors import listed, suggestion
from pdo_fit.pomdp.task import Task

SKIP = -2  # a move of `[[moves]]` that was left out, so that the next takes its place
UNKNOWN = -3
NO_RESPONSE = ("none", "miss", "missed", "missing", "timeout", "no_response")


def decode(
    rows: Rows, name: str, kind: str, task: Task, column_map: ColumnMap, problems: Problems, skip: Sequence[str] = ()
) -> np.ndarray:
    """For each cell of an action or observation column: its place in the task's labels, NONE, SKIP or UNKNOWN."""
    labels = task.actions if kind == "action" else task.observations
    own = {code(alias): labels.index(label) for alias, label in task.aliases.items() if label in labels}
    own |= {code(label): place for place, label in enumerate(labels)}
    meanings = {"missed": NONE, **({"skip": SKIP} if column_map.moves and kind == "action" else {}), **own}
    given: dict[str, int] = {}
    for key, table in column_map.codes(name, rows.columns[name].header, kind):
        where = f"[labels] for {rows.title(name)}"
        found: dict[str, str] = {}
        for label, codes in table.items():
            if code(label) not in meanings:
                if key:
                    backwards = " Our labels go on the left." if any(code(each) in own for each in codes) else ""
                    problems.add(f"{where}: unknown {kind} '{label}'.{backwards} {suggestion(label, labels)}")
                continue
            for each in map(code, codes):
                if found.setdefault(each, label) != label:
                    problems.add(f"{where}: the code {quoted(each)} stands for both {found[each]} and {label}.")
                given[each] = meanings[code(label)]
    given |= dict.fromkeys(map(code, skip), SKIP)
    known = dict.fromkeys(NO_RESPONSE, NONE) | own | given
    # Where numerals are codes for labels, one that is left out must not pass for the label that it happens to spell.
    if any(each.isdigit() and own.get(each, place) != place for each, place in given.items()):
        known = {each: place for each, place in known.items() if each in given or place not in given.values()}

    def meaning(text: str) -> int:
        return known.get(code(text), known.get("", NONE) if is_empty(text) else UNKNOWN)

    return rows[name].each(meaning, np.int32 if len(labels) > 127 else np.int8)


def report_unknown(rows: Rows, name: str, kind: str, wrong: np.ndarray, task: Task, problems: Problems) -> None:
    """Name the cells that hold no label, and show the lines that would give them one."""
    if not wrong.any():
        return
    labels = task.actions if kind == "action" else task.observations
    texts = sorted(rows[name].texts[np.unique(rows[name].codes[wrong])][:100], key=natural)

    def describe(row: int) -> str:
        near = nearest(code(rows[name][row]), labels)
        hint = f" Did you mean '{near}'?" if near else ""
        return f"{rows.cell(row, name)}, which is not an {kind} of the task.{hint}"

    key = toml(rows.columns[name].header) if name.startswith("@") else name
    remedy = (
        f"Codes are never guessed. To say what {listed(map(quoted, texts))} "
        f"{'mean' if len(texts) > 1 else 'means'}, add these lines to the model file, "
        "with your code in place of each ?, and without the labels that never occur:\n"
        f"  [labels]\n  {key} = {{ {', '.join(f'{_key(label)} = ?' for label in labels)} }}"
    )
    if name.startswith("@") and kind == "action":
        remedy += "\nIf a code means that this move was left out, give it as skip under [[moves]]."
    problems.at(wrong, describe, remedy)


def _key(label: str) -> str:
    return label if label.isascii() and label.replace("_", "").isalnum() else toml(label)


def relabel(rows: Rows, column_map: ColumnMap, problems: Problems) -> Rows:
    """Apply `labels` to the columns that are not actions or observations, such as a group or a forced move."""
    kinds = {f"@{spelling(move[key])}": key for move in column_map.moves for key in move if key != "skip"}
    titles = [text for name, column in rows.columns.items() for text in (name.lstrip("@"), column.header)]
    for key in column_map.labels.keys() - {"", "action", "observation", "forced", *map(spelling, titles)}:
        problems.add(f"[labels]: there is no column '{key}'. {suggestion(key, titles)}")
    for name, (header, cells) in rows.columns.items():
        numbered = MOVE_COLUMN.fullmatch(name)
        kind = kinds.get(name) or (numbered[1] if numbered else name)
        if kind in ("action", "observation") or (name.startswith("@") and name not in kinds):
            continue
        tables = [table for key, table in column_map.codes(name, header, kind) if key]
        if tables:
            rows = rows.with_cells(name, _relabelled(cells, tables, exact_first=name == "participant"))
    return rows


def _relabelled(cells: TextColumn, tables: Sequence[Mapping[str, Sequence[str]]], exact_first: bool) -> TextColumn:
    coder = cells.coder()
    written = {each: label for table in tables for label, codes in table.items() for each in codes}
    # Where the ids 001 and 1 both occur, a line about one is not about the other.
    literal = set(written) & set(cells.texts) if exact_first else set()
    given = {coder(each): label for each, label in written.items() if each not in literal}
    return cells.renamed(lambda text: written[text] if text in literal else given.get(coder(text), text))
