"""Text that a spreadsheet would execute on opening a CSV file."""

import re

_NUMBER = re.compile(r"\s*[+-][\d.,]+(?:[eE][+-]?\d+)?%?\s*")
# A sign starts a formula too, but also bullets, mentions and phone numbers, which must stay as typed.
_FORMULA = re.compile(
    r"""[\s\x00]*+(?: =.
      | [+@-] (?: .*? [a-z\d]\(                   # a call: +HYPERLINK(...)
                | [\s+@-]*+ [a-z][\w.]*+ \s++ \(  # a call with a space: -SUM (...)
                | [^|]*+ \| .* ![\w'$]            # another program: -cmd|' /C calc'!A0
                | [^!]*+ !\$?[a-z]{1,3}\$?\d      # another sheet or file: +'[book]sheet'!A1
                | (?= .*\d) (?: \$?[a-z]{1,3}\$?\d++ | [\d.()*/^&+-] )++ \s*$  # arithmetic: -2+3, +A1
      ))""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def defused(cell: str) -> str:
    """The cell, behind an apostrophe if it would run.

    >>> [defused(cell) for cell in ("=1+1", "@SUM(A1)", "-1", "@name hello")]
    ["'=1+1", "'@SUM(A1)", '-1', '@name hello']
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
