"""Which columns of a table are inputs, and which of those are words."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from hivegate_trainer.errors import DataError
from hivegate_trainer.tables import giveaways
from hivegate_trainer.tables.cells import as_numbers
from hivegate_trainer.tables.sources import Source
from hivegate_trainer.tables.table import Reading, key


class Inputs(NamedTuple):
    names: dict[str, str]
    """Each input's name by its key. They are sorted, so that the order of a file's columns changes no result."""
    text: set[str]
    dropped: dict[str, str]


def choose_inputs(sources: Sequence[Source], first: Source, sample: pl.DataFrame, reading: Reading) -> Inputs:
    """`sample` is the first block of rows, which came from `first`."""
    everywhere = {column: name for source in sources for column, name in source.names.items()}
    if unknown := [name for name in reading.drop if key(name) not in everywhere]:
        raise DataError(f"there is no column {unknown[0]!r} to drop; check its spelling")
    kept = {key(name if key(name) in everywhere else name.partition("=")[0]) for name in reading.keep}
    words = {key(name.partition("=")[0]) for name in reading.keep if "=" in name} | set(first.layout.text or ())
    inputs = Inputs({}, set(), {})
    for column, name in everywhere.items():
        reason = _ruled_out(column, sources, reading)
        if reason is None:
            numbers, wrong = as_numbers(sample[column], first.file.decimal_commas)
            is_text = column in words or wrong.sum() > numbers.count()
            if column not in kept:
                reasons = (giveaways.by_name(name, source.layout, reading.published) for source in sources)
                reason = next(filter(None, reasons), None)
            if column not in kept and column not in words and reason is None:
                reason = _by_values(first, sample[column] if is_text else numbers)
            if reason is None:
                inputs.names[column] = first.layout.spell(name)
                inputs.text.update([column] if is_text else [])
        if reason and name:
            inputs.dropped[name] = reason
    if not inputs.names:
        raise DataError(f"{first.file.path} has no column to learn from; name one with --keep")
    return inputs._replace(names=dict(sorted(inputs.names.items())))


def _ruled_out(column: str, sources: Sequence[Source], reading: Reading) -> str | None:
    """The reasons that `keep` does not override."""
    layout = sources[0].layout
    if column == key(reading.label or "") or (reading.label is None and column in layout.labels):
        return "label"
    if column in (key(reading.group or ""), layout.group):
        return "group"
    if column in map(key, reading.drop):
        return "as asked"
    if "#" in column:
        return "second column of its name"
    if any(column not in source.names for source in sources):
        return giveaways.by_name(column, layout, reading.published) or "not in every file"
    return None


def _by_values(source: Source, cells: pl.Series) -> str | None:
    if source.layout.text is not None:
        return f"text that is no part of {source.layout.name}" if cells.dtype == pl.String else None
    return giveaways.by_words(cells) if cells.dtype == pl.String else giveaways.by_numbers(cells)
