"""Where the ledger reports the records that it cannot use."""

from dataclasses import dataclass, field

UNMATCHED_FREE = "free of a block whose allocation is not in the log"
MISSING_FREE = "reuses a block whose free is not in the log"
FREE_WITHOUT_ID = "free without an allocation id"
UNUSED_FREE_RECORD = "free record that no allocator line follows"


@dataclass
class Problems:
    lines: list[int] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)

    def add(self, line: int, reason: str) -> None:
        self.lines.append(line)
        self.reasons.append(reason)
