"""Reads the time and the thread from what TensorFlow writes before a message.

W tensorflow/core/common_runtime/bfc_allocator.cc:271]                  up to 1.0: neither
2017-01-26 10:13:30: I tensorflow/core/framework/log_memory.cc:35]      early 2017: whole seconds
2020-02-07 18:28:12.016577: I    4711 tensorflow/.../log_memory.cc:35]  the thread is optional
I1211 13:14:22.745451 3596744 bfc_allocator.cc:501]                     Abseil: no year
I0000 00:00:1770450466.161950 2226030 bfc_allocator.cc:501]             Abseil before it is set up
"""

from dataclasses import dataclass

import polars as pl

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,9})?"
_THREAD = r"(?P<thread>[0-9]{1,18})"


@dataclass(frozen=True)
class _Form:
    name: str
    regex: str
    microseconds: pl.Expr


def _calendar(stamp: pl.Expr, layout: str) -> pl.Expr:
    return stamp.str.to_datetime(layout, time_unit="us", strict=False, cache=False).dt.epoch("us")


_YEARLESS = "yearless"
_FORMS = (
    _Form(
        "unix",
        rf"[IWEF]0000 00:00:(?P<stamp>[0-9]{{1,11}}\.[0-9]{{6}}) +{_THREAD} ",
        (pl.col("stamp").cast(pl.Float64) * _SECOND).round().cast(pl.Int64),
    ),
    _Form(
        "dated",
        rf"(?P<stamp>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}} {_CLOCK}): [IWEF] *(?:{_THREAD} )?",
        _calendar(pl.col("stamp"), "%Y-%m-%d %H:%M:%S%.f"),
    ),
    # Read in a leap year, so that every date exists. `Clock` takes the spare day out again.
    _Form(
        _YEARLESS,
        rf"[IWEF](?P<stamp>[0-9]{{4}} {_CLOCK}) +{_THREAD} ",
        _calendar("2000" + pl.col("stamp"), "%Y%m%d %H:%M:%S%.f"),
    ),
)
_LEAP_DAY = 11_016 * _DAY  # 29 February 2000

# The first characters of any of these forms: all that is left of a line that was cut early.
PREFIX_START = r"^(?:[IWEF](?:[0-9]{4} |[0-9]{0,4}$| \S*$| \S+:[0-9]+\])|20[0-9]{2}-|2[0-9]{0,3}$)"


def read_prefixes(rows: pl.DataFrame) -> pl.DataFrame:
    """For rows of `line` and `prefix`: `line`, `thread`, `clock` and that clock's `microseconds`."""
    found = []
    # An anchored search is far quicker. The other one finds a prefix with text glued to its front.
    for anchor in "^", "":
        for form in _FORMS:
            if rows.is_empty():
                break
            groups = rows.select(pl.col("prefix").str.extract_groups(anchor + form.regex)).unnest("prefix")
            matched = groups["stamp"].is_not_null()
            values = groups.select(
                line=rows["line"],
                thread=pl.col("thread").cast(pl.Int64),
                clock=pl.lit(_FORMS.index(form), pl.Int8),
                microseconds=form.microseconds,
            )
            found.append(values.filter(matched))
            rows = rows.filter(~matched)
    bare = rows.select(
        "line",
        thread=pl.lit(None, pl.Int64),
        clock=pl.lit(None, pl.Int8),
        microseconds=pl.lit(None, pl.Int64),
    )
    found = [frame for frame in found if frame.height]
    return found[0] if len(found) == 1 and bare.is_empty() else pl.concat([*found, bare]).sort("line")


class Clock:
    """Turns readings of up to three clocks, of unknown zones and years, into seconds since the first."""

    def __init__(self) -> None:
        self._origins: dict[int, int] = {}
        self._latest = 0
        self._last_yearless: int | None = None
        self._yearless_shift = 0

    def seconds(self, prefixes: pl.DataFrame) -> pl.Series:
        """`prefixes` is from `read_prefixes`, in line order, and follows the rows of the call before."""
        prefixes = self._add_years(prefixes)
        elapsed = pl.lit(None, pl.Int64)
        timed = prefixes.drop_nulls("microseconds")
        for clock in timed["clock"].unique(maintain_order=True):
            if clock not in self._origins:
                # A clock that joins later carries on from the reading before it.
                first = timed.filter(pl.col("clock") == clock).row(0, named=True)
                before = timed.with_columns(elapsed=elapsed).filter(pl.col("line") < first["line"])
                so_far = before["elapsed"][-1] if before.height else self._latest
                self._origins[clock] = first["microseconds"] - so_far
            reading = pl.col("microseconds") - self._origins[clock]
            elapsed = pl.when(pl.col("clock") == clock).then(reading).otherwise(elapsed)
        microseconds = prefixes.with_columns(time=elapsed)["time"]
        if timed.height:
            self._latest = microseconds.drop_nulls()[-1]
        return (microseconds / _SECOND).round(6)

    def _add_years(self, prefixes: pl.DataFrame) -> pl.DataFrame:
        is_yearless = prefixes["clock"] == [form.name for form in _FORMS].index(_YEARLESS)
        rows = (is_yearless & prefixes["microseconds"].is_not_null()).arg_true()
        if rows.is_empty():
            return prefixes
        now = prefixes["microseconds"].gather(rows)
        before = now.shift(1, fill_value=now[0] if self._last_yearless is None else self._last_yearless)

        def crossings(earlier: pl.Series, later: pl.Series) -> pl.Series:
            new_year = earlier - later > 183 * _DAY
            no_leap_day = (earlier < _LEAP_DAY) & (later >= _LEAP_DAY + _DAY) & (later - earlier < 183 * _DAY)
            return new_year.cast(pl.Int64) * 366 * _DAY - no_leap_day.cast(pl.Int64) * _DAY

        # Threads write slightly out of order, so a boundary can also be crossed backwards.
        shift = (crossings(before, now) - crossings(now, before)).cum_sum() + self._yearless_shift
        self._last_yearless, self._yearless_shift = now[-1], shift[-1]
        return prefixes.with_columns(prefixes["microseconds"].clone().scatter(rows, now + shift))
