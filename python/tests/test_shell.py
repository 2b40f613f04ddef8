"""The command on a terminal: the prompt of `aggrow shell`, and results that are fitted to the screen."""

import os
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest

fcntl = pytest.importorskip("fcntl")
termios = pytest.importorskip("termios")

COMMAND = Path(sys.executable).with_name("aggrow")
DATASETS = Path(__file__).resolve().parents[2] / "datasets"
WIDTH = 80
PROMPT = "datasets> "
UP = "\x1b[A"
# Only a failing test waits this long.
PATIENCE = 120


class Terminal:
    def __init__(self, arguments, history):
        self.screen, own = os.openpty()
        termios.tcsetwinsize(own, (24, WIDTH))
        self.process = subprocess.Popen(
            [COMMAND, *arguments],
            stdin=own,
            stdout=own,
            stderr=own,
            env={**os.environ, "TERM": "xterm", "AGGROW_HISTORY": str(history)},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(own)
        self.unread = b""

    def read(self):
        assert select.select([self.screen], [], [], PATIENCE)[0], self.unread
        try:
            return os.read(self.screen, 1 << 16)
        except OSError:
            return b""

    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.unread.decode(errors="replace"))

    def until(self, ending):
        """What is shown up to the time that the screen ends in that text."""
        while not self.text().endswith(ending):
            more = self.read()
            assert more, self.unread
            self.unread += more
        shown = self.text()
        self.unread = b""
        return shown

    def type(self, keys, ending):
        os.write(self.screen, keys.encode())
        return self.until(ending)

    def enter(self, keys, prompt=PROMPT):
        """The lines between the input and the next prompt."""
        return self.type(f"{keys}\r", f"\n{prompt}").split("\n")[1:-1]

    def rest(self):
        while more := self.read():
            self.unread += more
        return self.text().splitlines()


@pytest.fixture
def terminal(tmp_path):
    opened = []

    def start(*arguments):
        opened.append(Terminal(arguments, tmp_path / "history"))
        return opened[-1]

    yield start
    for one in opened:
        one.process.kill()
        one.process.wait()
        os.close(one.screen)


@pytest.fixture
def shell(terminal):
    started = terminal("shell", DATASETS)
    started.until(PROMPT)
    return started


def test_a_dump_is_explored_a_page_at_a_time(shell):
    assert shell.enter("show collections") == ["cafes", "movies", "pets", "scores", "stores"]
    assert shell.enter("show dbs")[0].startswith("datasets ")
    *page, note = shell.enter("db.movies.find({}, {_id: 1}).limit(25)")
    assert len(page) == 20 and re.fullmatch(r"\d.* m?s; type it for more", note)
    *rest, note = shell.enter("it")
    assert len(set(page + rest)) == 25 and "more" not in note
    assert shell.enter("it") == ["no cursor"]
    assert shell.enter("db.pets.find({type: 'yak'})")[0] == "no documents"
    assert shell.enter("use other", "other> ") == ["switched to db other"]


def test_an_input_may_take_several_lines_and_variables_stay(shell):
    shell.type("const cats = db.pets.countDocuments({\r", "{\n")
    shell.enter("type: 'cat'})")
    assert shell.enter("const cats = cats + 1; cats") == ["4"]
    assert "nothing is not defined" in shell.enter("nothing")[0]
    assert shell.enter("cats") == ["4"]


def test_each_query_that_is_pasted_shows_its_result(shell):
    queries = """db.pets.find()
        .count() * 11\ndb.pets.findOne()
        if (true)\ndb.scores.findOne({}, {_id: 1})\ndb.pets.count() * 111"""
    shown = shell.type(f"\x1b[200~{queries}\x1b[201~\r", f"s\n{PROMPT}").splitlines()
    assert [line for line in shown if line in ("77", "{ _id: 1 }", "777")] == ["77", "{ _id: 1 }", "777"]
    assert "\n42\n" in shell.type("6 * 7\r6 * 8\r", f"\n48\n{PROMPT}")


def test_tab_completes_collections_methods_fields_and_operators(shell):
    for keys, completed in [
        ("db.pe\t", "ts"),
        (".agg\t", "regate"),
        ("([{$sortByC\t", "ount"),
        (": '$ty\t", "pe"),
        ("'}, {$limit: 1}]).toA\t", "rray"),
    ]:
        shell.type(keys, completed)
    assert shell.enter("()")[0] == "[ { _id: 'dog', count: 3 } ]"


def test_ctrl_c_stops_a_query_and_not_the_shell(shell):
    for endless in ["for (;;);", "db.pets.find({$where: 'for (;;);'})"]:
        shell.type(f"print('go' + 'ing'); {endless}\r", "going\n")
        assert "interrupted" in shell.type("\x03", f"\n{PROMPT}")
    assert shell.enter("db.pets.countDocuments()")[0] == "7"


def test_the_history_is_kept_for_its_owner_alone(shell, terminal, tmp_path):
    shell.enter("6 * 7")
    os.write(shell.screen, b"\x04")
    shell.rest()
    assert shell.process.wait() == 0
    assert (tmp_path / "history").stat().st_mode & 0o077 == 0
    again = terminal("shell", DATASETS)
    again.until(PROMPT)
    assert again.enter(UP) == ["42"]


def test_data_cannot_command_the_terminal(shell):
    title = r"'\x1b]0;title\x07'"
    for script in [title, f"print({title})", f"[{title}]", f"throw new Error({title})"]:
        assert "\x1b]" not in "".join(shell.enter(script))


def test_a_table_fits_the_screen_and_says_what_is_left_out(terminal):
    arguments = ["run", "[{$set: {again: '$title', more: '$title'}}]", DATASETS / "movies.jsonl", "--format", "table"]
    _, _, *rows, columns, documents = lines = terminal(*arguments).rest()
    assert max(map(len, lines)) <= WIDTH
    assert len(rows) == 40
    assert re.match(r"\d+ of \d+ columns left out: ", columns)
    assert documents.startswith("360 of 400 documents left out")
    assert len(terminal(*arguments, "--max-rows", "0").rest()) == 2 + 400 + 1
    piped = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=True).stdout
    assert len(piped.splitlines()) == 2 + 400 and "…" not in piped
