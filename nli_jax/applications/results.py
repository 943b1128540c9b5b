"""Holds a list of results with their inputs, so that both go into one frame or one table."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from nli_jax.data.formats.frames import frame_rows, is_frame
from nli_jax.data.formats.result_rows import flat_row, kept_names
from nli_jax.runtime.document import Table, to_html
from nli_jax.runtime.extras import import_extra

T = TypeVar("T")
_ROWS_SHOWN, _CHARACTERS_SHOWN = 20, 200


def _shown(value: Any) -> str:
    text = f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
    return text if len(text) <= _CHARACTERS_SHOWN else text[: _CHARACTERS_SHOWN - 1] + "…"


class Results(list[T]):
    """A list with one result for each input row. A notebook shows it as a table."""

    def __init__(
        self,
        results: Iterable[T] = (),
        inputs: Any = (),
        rows: Sequence[Mapping[str, Any]] = (),
        columns: Sequence[str] = (),
    ):
        super().__init__(results)
        # The table is fixed now, so sorting or filtering this list cannot misalign its rows.
        self._inputs, self._rows, self._columns = inputs, rows, columns

    def _cells(self) -> Iterator[list[Any]]:
        return (list(map(flat_row(row).get, self._columns)) for row in self._rows)

    def _input_rows(self) -> Iterable[Mapping[str, Any]]:
        return frame_rows(self._inputs) if is_frame(self._inputs) else self._inputs

    def to_pandas(self) -> Any:
        """Returns a pandas frame of the input's columns and the results, with the input's index.

        An input column whose name is also that of a result is kept as `input_NAME`.
        """
        pandas, inputs = import_extra("pandas", "frames"), self._inputs
        if not isinstance(inputs, pandas.DataFrame):
            inputs = pandas.DataFrame(self._input_rows())
        results = pandas.DataFrame(self._cells(), inputs.index, self._columns)
        renamed = inputs.rename(columns=kept_names(inputs.columns, self._columns))
        return pandas.concat([renamed, results], axis=1)

    def to_polars(self) -> Any:
        """Returns the table of `to_pandas` as a Polars frame."""
        polars, inputs = import_extra("polars", "frames"), self._inputs
        if not isinstance(inputs, polars.DataFrame):
            inputs = polars.DataFrame(list(self._input_rows()), infer_schema_length=None)
        cells = list(self._cells())
        results = polars.DataFrame(cells, self._columns, orient="row", infer_schema_length=None)
        return inputs.rename(kept_names(inputs.columns, self._columns)).hstack(results)

    def _repr_html_(self) -> str:
        first = list(itertools.islice(self._input_rows(), _ROWS_SHOWN))
        names = kept_names(dict.fromkeys(itertools.chain(*first)), self._columns)
        both = zip(first, self._cells(), strict=False)
        rows = [list(map(_shown, [*map(row.get, names), *cells])) for row, cells in both]
        table = Table([*names.values(), *self._columns], rows, numeric=())
        more = [f"The first {len(rows)} of {len(self._rows):,} rows."]
        return to_html([table, *more * (len(rows) < len(self._rows))])
