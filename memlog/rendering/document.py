"""A short document of plain text, which can be shown on a terminal or as Markdown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from memlog.rendering.exports.rows import markdown_text

WHAT_TO_DO = "What to do"


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""  # any style makes it bold in Markdown


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Grid:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[str]  # the headers of the columns that hold text


@dataclass(frozen=True)
class Drawing:
    """Lines that are shown as they are. They are memlog's own, never a log's."""

    title: str
    lines: Sequence[str]


Block = Paragraph | Bullets | Grid | Drawing


def _markdown_lines(block: Block, safe: Callable[[str], str]) -> Iterator[str]:
    if isinstance(block, Paragraph):
        yield f"**{safe(block.text)}**" if block.style else safe(block.text)
        return
    if block.title:
        yield from (f"**{safe(block.title)}**", "")
    if isinstance(block, Bullets):
        yield from (f"- {safe(item)}" for item in block.items)
    elif isinstance(block, Drawing):
        yield from ("```text", *block.lines, "```")
    else:
        yield f"| {' | '.join(block.headers)} |"
        yield f"| {' | '.join('---' if header in block.left else '---:' for header in block.headers)} |"
        yield from (f"| {' | '.join(map(safe, row))} |" for row in block.rows)


def markdown(blocks: Sequence[Block], redact: Callable[[str], str]) -> str:
    def safe(text: str) -> str:
        return markdown_text(redact(text))

    return "\n\n".join("\n".join(_markdown_lines(block, safe)) for block in blocks) + "\n"
