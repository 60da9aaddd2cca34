"""The catalog of published drafters, and which of them belong to a model."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from dspark_calc.catalog import load
from dspark_calc.catalog.targets import PRESETS
from dspark_calc.drafter.methods import METHODS
from dspark_calc.drafter.model import Listing as Listing
from dspark_calc.drafter.model import PublishedLengths
from dspark_calc.drafter.names import model_name, stem, unpacked_name
from dspark_calc.scenario.target import TargetInputs
from dspark_calc.target import Target

Kinship = Literal["own", "base", "shape"]
"""Trained for this very model, for the one that it came from, or only for one of its shape."""
_OF_THE_FILES = ("id", "source", "format", "revision", "quantized_file_bytes", "stated_params")
"""What a copy in another format does not share with its original."""
_PROVENANCE = ("languages_source", "languages_inferred_from", "totals_note")
"""For a reader of the catalog: the publisher's word, or its word on a like drafter or on the same training data."""


def kin_of(inputs: TargetInputs, target: Target) -> list[tuple[Listing, Kinship]]:
    """The drafters for the closest relative that has any. Equal shapes alone prove nothing about lineage."""
    return _kin(model_name(inputs.base) if inputs.relation != "same" else "", target)


def relatives(inputs: TargetInputs, target: Target) -> tuple[list[Listing], list[str]]:
    """The published drafters of this model or its base, and the models that only share its shape.

    A model that is said to derive from another is taken to derive from the one listed model of its shape, unless its
    name says which.
    """
    kin = kin_of(inputs, target)
    alike = list(dict.fromkeys(listing.target_id for listing, kinship in kin if kinship == "shape"))
    is_named = alike and any(stem(preset) in model_name(target.name) for preset in PRESETS)
    if alike and (inputs.relation == "same" or len(alike) > 1 or is_named):
        return [], alike
    return [listing for listing, _ in kin], []


def example_of(listings: Sequence[Listing]) -> tuple[Listing, str]:
    """The one that Train and Serve name, and the words for them all. Only Decide ranks them."""
    first = min(listings, key=lambda one: (one.format == "bundled", not one.method.distils, one.lengths is None))
    return first, first.id + (f" and {len(listings) - 1} more" if listings[1:] else "")


@lru_cache(maxsize=64)
def listing_of(id: str) -> Listing | None:
    """Its own row, or its original's where its name is a listed one's with a format added, as in NAME-GGUF."""
    repository = "/".join(id.split("/")[:2])
    if own := LISTINGS.get(id) or LISTINGS.get(repository):
        return own
    is_copy = id.startswith("./") or unpacked_name(repository) != repository.casefold().rpartition("/")[2]
    named = (one for one in LISTINGS.values() if unpacked_name(one.id) == unpacked_name(repository))
    return next(named, None) if is_copy else None


@lru_cache(maxsize=8)
def _kin(base: str, target: Target) -> list[tuple[Listing, Kinship]]:
    name = model_name(target.name)
    offered = [listing for listing in LISTINGS.values() if listing.source and not listing.superseded]
    fitting = [one for one in offered if one.has_shape_of(target) or (base and _is_unshaped_base(one, base))]
    if own := [one for one in fitting if one.is_for(target) and not base]:
        return [(listing, "own") for listing in own]
    if base:
        return [(listing, "base") for listing in fitting if stem(listing.target_id) == stem(base)]
    if named := [one for one in fitting if model_name(one.target_id) in name or stem(one.target_id) == name]:
        longest = max(len(model_name(listing.target_id)) for listing in named)
        return [(listing, "base") for listing in named if len(model_name(listing.target_id)) == longest]
    return [(listing, "shape") for listing in fitting]


def _is_unshaped_base(listing: Listing, base: str) -> bool:
    return listing.target_shape is None and model_name(listing.target_id) == base


def _listing(row: dict[str, Any]) -> Listing:
    catalog = load("drafter_listings")
    if original := row.get("copy_of"):
        inherited = next(each for each in catalog["drafters"] if each["id"] == original)
        row = {key: value for key, value in inherited.items() if key not in _OF_THE_FILES} | row
    row = {key: value for key, value in row.items() if key not in _PROVENANCE}
    row = row | {"target_shape": catalog["targets"].get(row["target_id"])}
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in row.items()}
    fields |= {"method": METHODS[row["method"]], "source": catalog["sources"].get(row.get("source"), "")}
    if lengths := row.get("lengths"):
        fields["lengths"] = PublishedLengths(**lengths | {"source": catalog["sources"][lengths["source"]]})
    return Listing(**fields)


LISTINGS: Mapping[str, Listing] = {row["id"]: _listing(row) for row in load("drafter_listings")["drafters"]}
