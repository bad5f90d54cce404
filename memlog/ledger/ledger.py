"""The ledgers of a whole log."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from memlog import tables
from memlog.ledger.account import Account, Assessment
from memlog.ledger.problems import Problems
from memlog.ledger.process import Process
from memlog.ledger.script import Script
from memlog.ledger.spool import Book, Shelf, write_out
from memlog.tables import Coverage

_MIN_ALLOCATIONS_TO_JUDGE = 50


class Ledger:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._problems = Problems()
        self._processes = [Process("0", self._problems)]
        # For each account, one shelf for the pool's blocks and one for those known only from records.
        self._shelves: dict[Account, tuple[Shelf, Shelf]] = {}
        self._results: list[tuple[Book, Assessment]] = []

    def apply(self, scripts: Iterable[Script]) -> None:
        for script in scripts:
            if script.new_pool:
                self._create_pool(script.new_pool)
            process = self._processes[-1]
            script.play(process)
            self._shelve(process, script.settled)

    def allocator_names(self) -> set[str]:
        return set(self._processes[-1].accounts)

    def take_problems(self) -> pl.DataFrame:
        lines, reasons = self._problems.lines, self._problems.reasons
        self._problems.lines, self._problems.reasons = [], []
        return pl.DataFrame({"line": lines, "reason": reasons}, {"line": pl.Int64, "reason": pl.String})

    def finish(self) -> None:
        """Call after the last batch, and before the methods below."""
        self._end_process()
        for process in self._processes:
            for _, account in sorted(process.accounts.items()):
                if assessment := account.assess():
                    self._results.append((self._book(process, account, assessment.coverage), assessment))

    def tables(self, lines: int) -> Iterator[tuple[str, pl.DataFrame]]:
        """Parts of the `allocations` and `events` tables, by name."""
        return write_out([book for book, _ in self._results], lines)

    def ends_while_running(self) -> bool:
        """A job that exits normally ends with a run of frees. Known once `tables` has been read."""
        last = [book for book, _ in self._results if book.process == self._processes[-1].name]
        busiest = max(last, key=lambda book: book.allocations, default=None)
        if busiest is None or busiest.allocations < _MIN_ALLOCATIONS_TO_JUDGE:
            return False
        # Old releases leave large variables behind, and a compiler frees many tiny constants at once.
        live_bytes, live_count = busiest.last_allocation_totals
        return busiest.live_count > 0.75 * live_count or busiest.live_bytes > 0.99 * live_bytes

    def lacks_start(self) -> bool:
        return any(assessment.lacks_start for _, assessment in self._results)

    def allocators(self, cut_short: bool) -> pl.DataFrame:
        rows = []
        for book, found in self._results:
            is_cut = cut_short and book.has_totals and book.process == self._processes[-1].name
            coverage = Coverage.CUT_SHORT if is_cut else found.coverage
            rows.append((book.process, book.allocator, coverage.value, found.reported_peak, found.notes))
        return pl.DataFrame(rows, tables.ALLOCATORS, orient="row")

    def _create_pool(self, name: str) -> None:
        """A process creates each pool once, before using it, so anything else is a new process."""
        account = self._processes[-1].accounts[name]
        if account.created or account.traced:
            self._end_process()
            self._processes.append(Process(str(len(self._processes)), self._problems))
        self._processes[-1].accounts[name].created = True

    def _end_process(self) -> None:
        for account in self._processes[-1].accounts.values():
            account.pool.finish()
            account.owned.finish()
        self._shelve(self._processes[-1], {})

    def _shelve(self, process: Process, settled: Mapping[str, pl.DataFrame]) -> None:
        for name, account in process.accounts.items():
            if account not in self._shelves:
                directory = self._scratch / str(len(self._shelves))
                self._shelves[account] = Shelf(directory / "pool"), Shelf(directory / "owned")
            pool_shelf, owned_shelf = self._shelves[account]
            pool_shelf.store(account.pool.pairing.closed, settled.get(name))
            owned_shelf.store(account.owned.closed)
            account.pool.pairing.closed.clear()
            account.owned.closed.clear()

    def _book(self, process: Process, account: Account, coverage: Coverage) -> Book:
        shelves = list(self._shelves[account][: 2 if account.counts_owned_blocks else 1])
        long_lived = process.rhythm.long_lived(max(shelf.last_allocation_line for shelf in shelves))
        has_totals = coverage in (Coverage.COMPLETE, Coverage.PARTIAL)
        return Book(process.name, account.name, shelves, long_lived, has_totals, account.smallest_counted)
