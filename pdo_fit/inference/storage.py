"""`fit.nc`: a netCDF file that ArviZ opens, with pdo-fit's tables as further groups. Nothing in it is pickled."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pdo_fit.errors import InputError
from pdo_fit.files import PathLike, staged_file
from pdo_fit.inference.result import Result

FORMAT_VERSION = 1
_TABLE = "table_"
_LABELS = " labels"


def attributes(result: Result) -> dict[str, Any]:
    """The file's own attributes: the format version, and each entry of `about` as a number or as JSON text."""
    about = {
        name: value if name == "seed" and value < 2**63 else json.dumps(value) for name, value in result.about.items()
    }
    return {"format_version": FORMAT_VERSION, "approximate": int(bool(result.approximate)), **about}


def as_dataset(table: pd.DataFrame, dim: str = "row") -> xr.Dataset:
    """Text is stored as codes into a list of labels, with -1 for an empty cell."""
    variables = {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            variables[name] = xr.Variable(dim, column.to_numpy())
        else:
            codes, labels = pd.factorize(column)
            variables[name] = xr.Variable(dim, codes.astype(np.int32))
            variables[f"{name}{_LABELS}"] = xr.Variable(f"{name} label", np.array(["", *map(str, labels)], object))
    return xr.Dataset(variables, attrs={"columns": json.dumps(list(table.columns))})


def as_table(dataset: xr.Dataset) -> pd.DataFrame:
    def column(name: str) -> Any:
        values = dataset[name].to_numpy()
        if name + _LABELS not in dataset:
            return values
        return pd.Categorical.from_codes(values, pd.Index(dataset[name + _LABELS].to_numpy()[1:], dtype=str)).astype(
            str
        )

    return pd.DataFrame({name: column(name) for name in json.loads(dataset.attrs["columns"])})


def save(result: Result, path: PathLike, observed: xr.Dataset) -> None:
    tables = {_TABLE + name: as_dataset(table) for name, table in result.tables.items()}
    groups = {**result.groups, "observed_data": observed, **tables}
    packed = {"compression": "gzip", "compression_opts": 1}
    encoding = {
        f"/{name}": {
            each: packed for each, values in group.data_vars.items() if values.size > 1000 and values.dtype != object
        }
        for name, group in groups.items()
        if name not in result.groups
    }
    with staged_file(path) as scratch:
        tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes(result)), **groups})
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)


def load(path: PathLike) -> Result:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Give the fit.nc that `pdo-fit fit` wrote.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            attrs = dict(tree.attrs)
            if (version := attrs.pop("format_version")) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer pdo-fit. Upgrade pdo-fit to open it.")
            groups = {
                name: child.to_dataset().load() for name, child in tree.children.items() if name != "observed_data"
            }
        about = {str(name): json.loads(str(value)) for name, value in attrs.items() if name != "approximate"}
        tables = {
            name.removeprefix(_TABLE): as_table(groups.pop(name)) for name in list(groups) if name.startswith(_TABLE)
        }
        result = Result(groups, tables, about)
        _ = result.draws, result.findings, result.approximate, tables["population"], tables["trials"], about["model"]
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a fit that pdo-fit saved, or it is damaged ({type(error).__name__}: {error})."
        ) from error
    return result
