"""How many blocks were live at most, and how many are left at the end?"""

import polars as pl

from memlog.analysis.ledgers import Ledgers
from memlog.tables import LEDGER


def live_counts(ledgers: Ledgers) -> pl.DataFrame:
    """A row per ledger. Its counts are null where frees cannot be paired."""
    counts = ledgers.totals.group_by(LEDGER).agg(
        peak_count=pl.max("live_count"), final_count=pl.last("live_count"), final_bytes=pl.last("live_bytes")
    )
    rows = ledgers.allocators.select(*LEDGER, kind=pl.lit("buffer"))
    return rows.join(counts.collect(), on=LEDGER, how="left", maintain_order="left")
