"""The columns of a formula's design matrices under treatment coding, as R and lme4 choose them."""

import itertools
import math
from collections.abc import Mapping, Sequence

from pdo_fit.errors import InputError
from pdo_fit.model.formulas import Column, Term, Variable

MOST_COLUMNS = 2_000

# A product of variables, and for each whether it is a factor that keeps its reference level.
Product = dict[Variable, bool]


def columns_of(terms: tuple[Term, ...], n_levels: Mapping[Variable, int]) -> list[Column]:
    """In the order of `terms`. Variables that are not in `n_levels` are numeric.

    Where R's columns are redundant, as in `1 + a:b`, lme4 drops the last. Here the same model is written with the
    reference levels left out instead, so that the intercept is always the value at those.
    """

    def levels(product: Product) -> list[Sequence[int | None]]:
        return [range(0 if full else 1, n_levels[v]) if v in n_levels else [None] for v, full in product.items()]

    coded = _coded_as_in_r(terms, n_levels)
    if (count := sum(math.prod(map(len, levels(product))) for product in coded.values())) > MOST_COLUMNS:
        raise InputError(
            f"A formula needs {count:,} coefficients; the limit is {MOST_COLUMNS:,}. Cross fewer factors, or make one "
            "with many levels a grouping, as in (1|site)."
        )
    spanned: set[frozenset[Variable]] = set()
    products: dict[Term, list[Product]] = {}
    for term, product in coded.items():
        parts = _parts(product)
        new = [part for part in parts if frozenset(part) not in spanned]
        products[term] = [product] if new == parts else _joined(new, n_levels)
        spanned.update(map(frozenset, new))
    return [
        tuple(zip(product, each, strict=True))
        for term in terms
        for product in products[term]
        for each in itertools.product(*levels(product))
    ]


def _coded_as_in_r(terms: tuple[Term, ...], n_levels: Mapping[Variable, int]) -> dict[Term, Product]:
    """Main effects first. A factor loses its reference level if the rest of its term lies within an earlier term.

    Without an intercept, the first factor keeps every level.
    """
    coded: dict[Term, Product] = {}
    earlier: list[set[Variable]] = [set()]
    needs_intercept = () not in terms
    for term in sorted(terms, key=len):
        coded[term] = dict.fromkeys(term, False)
        for factor in filter(n_levels.__contains__, term):
            rest = set(term) - {factor}
            coded[term][factor] = needs_intercept or not any(rest <= other for other in earlier)
            needs_intercept = False
        earlier.append(set(term))
    return coded


def _parts(product: Product) -> list[Product]:
    """What a product spans, smallest first. A factor with every level spans a constant, and its other levels."""
    full = [variable for variable in product if product[variable]]
    return [
        {variable: False for variable in product if variable in kept or variable not in full}
        for size in range(len(full) + 1)
        for kept in itertools.combinations(full, size)
    ]


def _joined(parts: list[Product], n_levels: Mapping[Variable, int]) -> list[Product]:
    """The inverse of `_parts`, as far as it goes."""
    while True:
        for short, long in itertools.combinations(parts, 2):
            extra = [variable for variable in long if variable not in short]
            if len(extra) == 1 and extra[0] in n_levels and {**short, extra[0]: False} == long:
                parts = [{**long, extra[0]: True} if part is long else part for part in parts if part is not short]
                break
        else:
            return parts
