"""`fit.nc`: a netCDF file that ArviZ opens, with pdo-fit's tables as further groups. Nothing in it is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike, staged_file
from pdo_fit.posterior.fit import Sampler
from pdo_fit.posterior.result import Result

FORMAT_VERSION = 2
_TABLE = "table_"
_LABELS = " labels"
_ATTRIBUTES = "attributes"  # the name of the checksum of the file's own attributes
_SEAL = b"\npdo-fit sha256 "  # follows the end of the HDF5 data, with the digest of those bytes


def attributes(result: Result) -> dict[str, Any]:
    """The file's own attributes: the format version, and each entry of `about` as a number or as JSON text."""
    about = {
        name: value if name == "seed" and value < 2**63 else json.dumps(value) for name, value in result.about.items()
    }
    return {"format_version": FORMAT_VERSION, "approximate": int(bool(result.approximate)), **about}


def as_dataset(table: pd.DataFrame, dim: str = "row") -> xr.Dataset:
    """Text and categories are stored as codes into a list of labels, with -1 for an empty cell."""
    variables, ordered = {}, {}
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            variables[name] = xr.Variable(dim, column.to_numpy())
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, labels, ordered[name] = column.cat.codes.to_numpy(), column.cat.categories, bool(column.cat.ordered)
        else:
            codes, labels = pd.factorize(column)
        variables[name] = xr.Variable(dim, codes.astype(np.int32))
        # A first label that no code refers to keeps the list from being empty.
        if name in ordered and pd.api.types.is_numeric_dtype(labels):
            listing = np.insert(labels.to_numpy(), 0, 0)
        else:
            listing = np.array(["", *map(str, labels)], object)
        variables[f"{name}{_LABELS}"] = xr.Variable(f"{name} label", listing)
    return xr.Dataset(variables, attrs={"columns": json.dumps(list(table.columns)), "categories": json.dumps(ordered)})


def as_table(dataset: xr.Dataset) -> pd.DataFrame:
    ordered = json.loads(dataset.attrs.get("categories", "{}"))

    def column(name: str) -> Any:
        values = dataset[name].to_numpy()
        if name + _LABELS not in dataset:
            return values
        labels = dataset[name + _LABELS].to_numpy()[1:]
        categories = pd.Index(labels, dtype=str if labels.dtype.kind in "OU" else None)
        coded = pd.Categorical.from_codes(values, categories, ordered.get(name, False))
        return coded if name in ordered else coded.astype(str)

    return pd.DataFrame({name: column(name) for name in json.loads(dataset.attrs["columns"])})


def save(result: Result, path: PathLike, observed: xr.Dataset) -> None:
    """Write a result with whichever tables it has so far."""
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
    attrs = attributes(result)
    attrs["checksums"] = json.dumps(_checksums(attrs, groups))
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})
    # HDF5 crashes the process after one of its own writes has failed, so it writes to memory and never to the disk.
    content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    with staged_file(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.write(_SEAL + hashlib.sha256(content).digest())


def load(path: PathLike) -> Result:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Give the fit.nc that `pdo-fit fit` wrote.")
    try:
        _require_sealed(path)
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            attrs = {str(name): value for name, value in tree.attrs.items()}
            if (version := attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, from a newer pdo-fit. Upgrade pdo-fit to open it.")
            groups = {name: child.to_dataset().load() for name, child in tree.children.items()}
        if version != 1 or "checksums" in attrs:
            stored = json.loads(attrs.pop("checksums"))
            _require_intact(path, stored, _checksums(attrs, groups))
        return _result(attrs, groups)
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} is not a fit that pdo-fit saved, or it is damaged ({type(error).__name__}: {error})."
        ) from error


def _result(attrs: Mapping[str, Any], groups: Mapping[str, xr.Dataset]) -> Result:
    """What a file lacks because it is older than this release is read as its default."""
    about = {
        name: json.loads(str(each)) for name, each in attrs.items() if name not in ("format_version", "approximate")
    }
    about["sampler"] = asdict(Sampler()) | about["sampler"]
    if attrs["format_version"] == 1:
        about["model"]["format_1"] = True
    tables = {name.removeprefix(_TABLE): as_table(group) for name, group in groups.items() if name.startswith(_TABLE)}
    arrays = {name: group for name, group in groups.items() if not name.startswith(_TABLE) and name != "observed_data"}
    result = Result(arrays, tables, about)
    _ = result.draws, result.findings, result.approximate, tables["population"], tables["trials"], about["model"]
    return result


def _require_sealed(path: PathLike) -> None:
    """Check the bytes before HDF5 reads them, since some damage sends it into an endless loop.

    A file has no seal if it is of format 1, or if another program has added to it. The checksums of its groups still
    cover the latter.
    """
    whole = Path(path).read_bytes()
    end = len(whole) - len(_SEAL) - hashlib.sha256().digest_size
    if whole.startswith(_SEAL, end) and not whole.endswith(hashlib.sha256(memoryview(whole)[:end]).digest()):
        raise _damaged(path, "its bytes")


def _damaged(path: PathLike, part: str) -> InputError:
    return InputError(
        f"{path} is damaged, or was changed after pdo-fit saved it: the checksum fails for {part}. Use another copy of "
        "the file, or fit again."
    )


def _require_intact(path: PathLike, stored: Mapping[str, str], found: Mapping[str, str]) -> None:
    if damaged := [name for name in dict.fromkeys([_ATTRIBUTES, *stored]) if stored.get(name) != found.get(name)]:
        raise _damaged(path, f"its {listed(damaged)}")


def _checksums(attrs: Mapping[str, Any], groups: Mapping[str, xr.Dataset]) -> dict[str, str]:
    return {_ATTRIBUTES: _checksum(xr.Dataset(attrs=attrs)), **{name: _checksum(each) for name, each in groups.items()}}


def _checksum(group: xr.Dataset) -> str:
    """SHA-256 of a group's names, axes, attributes and values, whichever types a library holds them in."""

    def as_text(attrs: Mapping[Any, Any]) -> list[tuple[str, str]]:
        return sorted((str(name), str(value)) for name, value in attrs.items())

    digest = hashlib.sha256(json.dumps(as_text(group.attrs)).encode())
    for name in sorted(map(str, group.variables)):
        variable = group.variables[name]
        digest.update(json.dumps([name, variable.dims, variable.shape, as_text(variable.attrs)]).encode())
        values = variable.to_numpy().ravel()
        if values.size and values.dtype.kind in "OU":
            digest.update(json.dumps(list(map(str, values))).encode())
        elif values.size:
            digest.update(np.ascontiguousarray(values, "<f8" if values.dtype.kind == "f" else "<i8").data)
    return digest.hexdigest()
