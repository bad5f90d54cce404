"""The docs' examples run, and their lists are complete."""

import shlex
from pathlib import Path

import pytest
import regex
from typer.main import get_command

from memlog import tables
from memlog.cli import app
from memlog.parsers import registry
from tests.conftest import RECORDED, ROOT, fixture_text


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return regex.findall(rf"(?s)```{language}\n(.*?)```", page(name))


def test_the_readme_shows_what_the_demo_prints(cli):
    cli("parse", RECORDED / "tf2.22-convnet-graph.log.zst")
    shown = cli("peak", "--by", "op", "--top", "8").out
    assert [line.rstrip() for line in shown.splitlines()] == blocks("README.md", "text")[0].splitlines()


def test_the_readmes_commands_and_code_run(cli):
    Path("err.txt").write_text(fixture_text("tf2.22-tabular-graph"))
    commands = regex.findall(r"(?m)^memlog (.*)", "".join(blocks("README.md", "sh")))
    assert [cli(*shlex.split(command)).status for command in commands] == [0, 0, 0]
    names = {}
    exec(blocks("README.md", "python")[0], names)
    assert names["run"].name == "err"


def test_the_example_parser_gives_a_peak(parse, monkeypatch):
    names = {}
    exec(blocks("docs/parsers.md", "python")[0], names)
    monkeypatch.setattr(registry, "_BUILT_IN", (names["PARSER"],))
    run = parse("I arena.cc:1] Arena main reached 4096 bytes\n")
    assert run.peak().select("allocator", "peak_bytes", "basis").rows() == [("main", 4096, "reported")]


@pytest.mark.parametrize("table", tables.SCHEMAS)
def test_every_column_is_documented(table):
    section = page("docs/tables.md").partition(f"## {table}\n")[2].partition("\n## ")[0]
    first_cells = "".join(regex.findall(r"(?m)^\|[^|]*", section))
    assert set(regex.findall(r"`(\w+)`", first_cells)) == set(tables.SCHEMAS[table])


def test_every_command_and_option_is_documented():
    for name, command in get_command(app).commands.items():
        options = [option for parameter in command.params for option in parameter.opts if option[0] == "-"]
        assert [
            text for text in (f"memlog {name}", *options) if f"`{text}" not in page("docs/commands.md")
        ] == []
