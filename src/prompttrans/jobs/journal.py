"""The answers found so far, on disk: a job's checkpoint and its memory of repeated texts, in one."""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from prompttrans.jobs.answers import Answer

log = logging.getLogger(__name__)

_SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE;  -- Keeps a second job out. The lock dies with its process.
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS chunks (number INTEGER PRIMARY KEY, settings TEXT, texts BLOB);
    CREATE TABLE IF NOT EXISTS answers (text BLOB PRIMARY KEY, chunk INTEGER, answer TEXT);
    COMMIT;
"""


class Journal:
    """Answers a job's chunks in order, computing only the texts that no earlier chunk held.

    A result's last digits depend on the batch that it was computed in. So a chunk is stored whole or not at
    all, and is reused only if every chunk up to it is unchanged. Each batch is then the one that an
    unbroken run would compute, and so is the output.
    """

    def __init__(self, path: Path, settings: str) -> None:
        """`settings` stands for everything but the text that an answer depends on."""
        self._settings = settings
        self._number = 0
        self._db = sqlite3.connect(path, timeout=1)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise
        if saved := self._db.execute("SELECT settings FROM chunks LIMIT 1").fetchone():
            same = saved == (settings,)
            log.info(
                "Going on from the rows finished earlier."
                if same
                else "The task, model or options have changed since the unfinished run; starting again."
            )
            if not same:
                self._forget_the_rest()

    def answers(self, texts: Sequence[str], compute: Callable[[list[str]], list[Answer]]) -> list[Answer]:
        """Answer the next chunk."""
        self._number += 1
        keys = {text: hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts}
        digest = hashlib.blake2b(b"".join(keys.values())).digest()
        saved = self._db.execute("SELECT texts FROM chunks WHERE number = ?", [self._number]).fetchone()
        if saved != (digest,):
            if saved:
                log.info("The input has changed since the unfinished run; redoing it from the change on.")
                self._forget_the_rest()
            new = [text for text, key in keys.items() if self._find(key) is None]
            found = zip(new, compute(new) if new else [], strict=True)
            with self._db:
                self._db.execute(
                    "INSERT INTO chunks VALUES (?, ?, ?)", [self._number, self._settings, digest]
                )
                self._db.executemany(
                    "INSERT INTO answers VALUES (?, ?, ?)",
                    [(keys[text], self._number, json.dumps(answer)) for text, answer in found],
                )
        answers = {text: json.loads(self._find(key)[0]) for text, key in keys.items()}
        return [answers[text] for text in texts]

    def close(self) -> None:
        self._db.close()

    def _find(self, key: bytes) -> tuple[str]:
        return self._db.execute("SELECT answer FROM answers WHERE text = ?", [key]).fetchone()

    def _forget_the_rest(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM chunks WHERE number >= ?", [self._number])
            self._db.execute("DELETE FROM answers WHERE chunk >= ?", [self._number])
