"""A file as checked, typed rows."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from butfor.errors import ButforError
from butfor.files import matching
from butfor.files.arranging import Arranged, Arranger
from butfor.files.attributes import attribute_name, read_attributes
from butfor.files.cells import Cells
from butfor.files.columns import CURRENCY, PRICING, Column, FileKind
from butfor.files.headers import Headers
from butfor.files.layout import Layout, choose
from butfor.files.options import ReadOptions
from butfor.files.sources import files_in, folder_columns, read_cells
from butfor.files.values import instants, numbers, words
from butfor.files.values.spelling import Spelling

LINE = "line"
ROW = "row"  # counts bad rows too, and no titles or empty lines
PART = "part"  # which of several files an event is from
SKIPPED = "skipped"  # marks a row that is no event, and is kept only for the link that it makes
SHOWN_FAULTS = 5


class FileReader:
    """Reads a file, folder or glob of one kind. Iterate once for frames that have LINE, ROW and every column of the
    kind, null where the file has none. Afterwards the attributes say how it was understood."""

    def __init__(
        self,
        path: Path | Sequence[Path],
        kind: FileKind,
        options: ReadOptions | None = None,
        layouts: Sequence[Layout] = (),
    ) -> None:
        self._paths = [path] if isinstance(path, Path) else path
        self._layouts = [layout for layout in layouts if layout.kind == kind.name]
        self.name = ", ".join(map(str, self._paths[:2])) + ", …" * (len(self._paths) > 2)
        self.kind, self.options = kind, options or ReadOptions()
        self.form = ""
        self.layout: Layout | None = None
        self.sources: dict[str, list[str]] = {}  # the headers and paths that fed each column
        self.others: dict[str, None] = {}  # the other headers, which are attributes or are ignored
        self.tabled: set[str] = set()  # the attributes that an empty cell removes, though no row states it
        self.follows_paths = False
        self.parts = self.rejected = self.skipped = self._seen = 0
        self.faults: list[str] = []
        self.digest = hashlib.sha256()  # of what the cells mean, however the file was saved
        self.followers: list[Callable[[Cells], None]] = []  # are shown each chunk, once it has been read
        self._day_first: bool | None = None
        self._part = ""  # the file that is being read, if there are several

    def __iter__(self) -> Iterator[pl.DataFrame]:
        likeness = partial(matching.likeness, self.kind, self._layouts, self.options.columns)
        files = files_in(self._paths)
        for file in files:
            self._part, arranger = f"{file}: " * (len(files) > 1), None
            self.parts += 1
            try:
                for cells in read_cells(file, self.options, likeness):
                    arranger = arranger or self._arranger(file, cells, is_first=file == files[0])
                    yield self.rows(arranger.arranged(cells))
                    for follower in self.followers:
                        follower(cells)
            except ButforError as error:
                raise ButforError(f"{file}: {str(error).removeprefix(self._part)}") from None
        for name, path in self.options.columns.items():
            if path and self._seen and name not in self.sources:
                raise ButforError(f"{self.name}: no row has anything at the path {path}, given for {name}")

    def whole(self) -> pl.DataFrame:
        """Every row in one frame."""
        return pl.concat(self)

    def _arranger(self, file: Path, cells: Cells, *, is_first: bool) -> Arranger:
        layout = choose(self._layouts, self.options.layout, Headers(cells.headers))
        if is_first:
            self.layout = layout
        elif layout is not self.layout and not (self.layout and cells.sparse and not layout):
            raise ButforError("its layout is not that of the files before it: import it apart")
        return Arranger(self.kind, self.options.columns, self.layout, folder_columns(file))

    def rows(self, chunk: Arranged) -> pl.DataFrame:
        """One chunk's good rows."""
        cells, raw = chunk.cells, chunk.raw
        self._note(chunk)
        bare = Spelling(cells.delimiter, bare=True)
        plain = pl.DataFrame({column.name: column.read(raw[column.name], bare) for column in self.kind.columns})
        if not self.kind.has_attributes:
            self.digest.update(_meanings(self.kind, chunk, plain).write_csv(include_header=False).encode())
        typed = plain.with_columns(self._typed(column, chunk, plain[column.name]) for column in chunk.feeds)

        faults = [fault for column in chunk.feeds for fault in _faults(column, chunk, typed[column.name], self.layout)]
        if self.kind.has_attributes:
            headers = [header for header in cells.headers if header in self.others]
            attributes, unsure = read_attributes(cells, headers, self._spelling(cells))
            typed, faults = typed.hstack(attributes), faults + unsure
            self.tabled.update(() if cells.sparse else map(attribute_name, headers))
        self._reject([*cells.faults, *faults])

        row = pl.int_range(self._seen, self._seen + raw.height, eager=True)
        typed = typed.with_columns(cells.lines.alias(LINE), row.alias(ROW), chunk.skipped.alias(SKIPPED))
        self._seen, self.skipped = self._seen + raw.height, self.skipped + int(chunk.skipped.sum())
        links = pl.all_horizontal(pl.col("^(user|anonymous)_id$").is_not_null()) & ("anonymous_id" in self.sources)
        good = typed.filter(~pl.col(LINE).is_in([line for line, _ in faults]), ~pl.col(SKIPPED) | links)
        return good.with_columns(pl.lit(self.parts).alias(PART)) if self.kind.name == "events" else good.drop(SKIPPED)

    def _note(self, chunk: Arranged) -> None:
        self.form = chunk.cells.form
        for name, sources in chunk.sources.items():
            if sources:
                self.sources[name] = list(dict.fromkeys([*self.sources.get(name, ()), *sources]))
        paths = [(column, feed, path) for column, feed in chunk.feeds.items() for path in feed.paths.values()]
        self.follows_paths |= any(len(path) > 1 for *_, path in paths)
        if self.kind.has_attributes:
            # What a layout reads is an attribute all the same, as it would be without one; but not the id.
            spent = {feed.sources[0] for column, feed, _ in paths if feed.expression is None or column.required}
            spent |= {".".join(path) for *_, path in paths if len(path) > 1}
        else:
            spent = {name for *_, path in paths for name in (path[0], ".".join(path))}
        self.others = dict.fromkeys(name for name in (*self.others, *chunk.cells.headers) if name not in spent)

    def _spelling(self, cells: Cells) -> Spelling:
        given = self.options
        return Spelling(cells.delimiter, given.time_format, given.positive_from, given.decimal, given.integer_ids)

    def _typed(self, column: Column, chunk: Arranged, plain: pl.Series) -> pl.Series:
        """`plain` is the reading of the bare forms, which is all there is to most files."""
        cells, spelling = chunk.raw[column.name], self._spelling(chunk.cells)
        if any(header in chunk.cells.decimals for header in chunk.sources[column.name]):
            spelling = replace(spelling, integer_ids=True)
        if spelling == Spelling(spelling.delimiter) and plain.null_count() == cells.null_count():
            return plain
        if column.read is instants.instant and self._day_first is None:
            self._day_first = instants.is_day_first(cells)
        return column.read(cells, replace(spelling, day_first=self._day_first)).alias(column.name)

    def _reject(self, faults: list[tuple[int, str]]) -> None:
        self.rejected += len({line for line, _ in faults})
        for line, why in sorted(set(faults))[: SHOWN_FAULTS - len(self.faults)]:
            self.faults.append(f"{self._part}line {line}{'' if why.startswith(',') else ': '}{why}")
        if faults and not self.options.skip_bad_rows:
            more = f" (and {self.rejected - 1:,} or more other bad rows)" * (self.rejected > 1)
            layout = f". It was read as a {self.layout.name} file; --from plain does not" if self.layout else ""
            raise ButforError(self.faults[0] + more + layout)


def _meanings(kind: FileKind, chunk: Arranged, plain: pl.DataFrame) -> pl.DataFrame:
    """What is plain about each cell whatever the flags, or else its text: so 5.50 is 5,5. Columns that the first
    release lacked count only where they are fed, so that a file without them has the digest that it had then."""
    meanings, bare = dict[str, pl.Series](), Spelling(chunk.cells.delimiter, bare=True)
    for column in kind.columns:
        cells, read = chunk.raw[column.name], plain[column.name]
        if column.read is numbers.reward:
            read = numbers.number(cells, bare).fill_null(words.truth(cells, bare).cast(pl.Float64))
        meant = read.cast(pl.String).fill_null(cells)
        if column.stands_in_for:
            meanings[column.stands_in_for] = meanings[column.stands_in_for].fill_null(meant)
        elif column != CURRENCY and (column in chunk.feeds or column not in PRICING):
            meanings[column.name] = meant
    return pl.DataFrame(meanings)


def _faults(column: Column, chunk: Arranged, typed: pl.Series, layout: Layout | None) -> Iterator[tuple[int, str]]:
    cells = chunk.raw[column.name]
    bad = typed.is_null() & cells.is_not_null()
    if column.read in (numbers.number, numbers.ordinal, numbers.propensity) and not column.required and bad.any():
        bad &= ~cells.str.strip_chars().is_in(numbers.DASHES)
    if column.required or column.stands_in_for:
        beside = [name for name in column.blank_beside if name in chunk.raw.columns]
        if layout and layout.kind == "events" and column.name == "item_id":  # a sale is money, whatever it was of
            beside += ["value", "price"]
        bad |= chunk.raw.select(pl.all_horizontal(pl.col(column.name, *beside).is_null())).to_series()
    bad &= ~chunk.skipped
    source = " or ".join(chunk.sources[column.name] or chunk.feeds[column].sources)
    for line, cell in zip(chunk.cells.lines.filter(bad), cells.filter(bad).to_list(), strict=True):
        why = "there is no value" if cell is None else f"{cell[:60]!r} is not {column.expects}"
        yield line, f", column {source}: {why}"
