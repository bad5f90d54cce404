"""Reads the time and the thread from what TensorFlow writes before a message.

W tensorflow/core/common_runtime/bfc_allocator.cc:271]                  up to 1.0: neither
2017-01-26 10:13:30: I tensorflow/core/framework/log_memory.cc:35]      early 2017: whole seconds
2020-02-07 18:28:12.016577: I    4711 tensorflow/.../log_memory.cc:35]  the thread is optional
I1211 13:14:22.745451 3596744 bfc_allocator.cc:501]                     Abseil: no year
I0000 00:00:1770450466.161950 2226030 bfc_allocator.cc:501]             Abseil before it is set up
"""

from dataclasses import dataclass
from functools import cache

import polars as pl

SECOND = 1_000_000
_CLOCK = r"[0-9]+:[0-9]+:[0-9.]+"
_THREAD = r"(?P<thread>[0-9]+)"


@dataclass(frozen=True)
class _Form:
    regex: str
    microseconds: pl.Expr


def _calendar(stamp: pl.Expr, layout: str) -> pl.Expr:
    return stamp.str.to_datetime(layout, time_unit="us", strict=False, cache=False).dt.epoch("us")


_FORMS = (
    _Form(
        rf"[IWEF]0000 00:00:(?P<stamp>[0-9]+\.[0-9]+) +{_THREAD} ",
        (pl.col("stamp").cast(pl.Float64, strict=False) * SECOND).round().cast(pl.Int64, strict=False),
    ),
    _Form(
        rf"(?P<stamp>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}} {_CLOCK}): [IWEF] *(?:{_THREAD} )?",
        _calendar(pl.col("stamp"), "%Y-%m-%d %H:%M:%S%.f"),
    ),
    # Read in a leap year, so that every date exists. `Clock` takes the spare day out again.
    _Form(
        rf"[IWEF](?P<stamp>[0-9]{{4}} {_CLOCK}) +{_THREAD} ",
        _calendar("2000" + pl.col("stamp"), "%Y%m%d %H:%M:%S%.f"),
    ),
)
YEARLESS_CLOCK = 2  # its place in _FORMS

# The first characters of any of these forms: all that is left of a line that was cut early.
PREFIX_START = r"^(?:[IWEF](?:[0-9]{4} |[0-9]{0,4}$| \S*$| \S+:[0-9]+\])|20[0-9]{2}-|2[0-9]{0,3}$)"


def _usual_unix_prefix(text: pl.Expr) -> pl.Expr:
    """Current releases pad this form to fixed columns, which are read three times as fast as by a regex."""
    padded_thread = text.str.slice(29, 9)
    fits = (
        text.str.starts_with("I0000 00:00:")
        & padded_thread.str.starts_with(" ")
        & padded_thread.str.ends_with(" ")
    )
    return pl.struct(
        stamp=pl.when(fits).then(text.str.slice(12, 17)), thread=padded_thread.str.strip_chars(" ")
    )


@cache
def _searches() -> list[tuple[pl.Expr, _Form]]:
    """Ways to find `stamp` and `thread`, the quickest first. The last ones allow text glued to the front."""
    text = pl.col("text")
    before_message = text.cast(pl.Binary).bin.head(pl.col("rest_at")).cast(pl.String)
    return [
        (_usual_unix_prefix(text), _FORMS[0]),
        *((text.str.extract_groups(f"^{form.regex}"), form) for form in _FORMS),
        *((before_message.str.extract_groups(form.regex), form) for form in _FORMS),
    ]


def read_prefixes(messages: pl.DataFrame) -> pl.DataFrame:
    """For each claimed message: `line`, `thread`, `clock` and that clock's `microseconds`."""
    messages = messages.with_row_index("row")
    found: list[pl.DataFrame] = []
    for search, form in _searches():
        groups = messages.lazy().select("row", "line", groups=search).unnest("groups")
        values = groups.select(
            "row",
            "line",
            thread=pl.col("thread").cast(pl.Int64, strict=False),
            clock=pl.lit(_FORMS.index(form), pl.Int8),
            microseconds=form.microseconds,
        ).collect(engine="in-memory")
        missed = values["microseconds"].is_null()
        if not missed.any() or len(found) == len(_searches()) - 1:
            break
        found.append(values.filter(~missed))
        messages = messages.filter(missed)
    return pl.concat([*found, values]).sort("row") if any(part.height for part in found) else values
