"""Limits far above real use, so that a damaged or hostile file is refused before it fills the memory."""

from prompttrans.errors import InputError

MAX_CELL_CHARS = 16_000_000  # Also of a line, and of a JSON record.
MAX_COLUMNS = 16_384  # A spreadsheet's own limit.
MAX_JSON_DEPTH = 100
# A packed file may unpack to the larger of these. Text packs about 4 to 1, a bomb 1,000 to 1.
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 100


def check_length(length: int, place: str) -> None:
    if length > MAX_CELL_CHARS:
        raise InputError(
            f"{place} has more than {MAX_CELL_CHARS:,} characters, the limit. Shorten or remove it."
        )


def check_width(width: int, place: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{place} has more than {MAX_COLUMNS:,} columns, the limit. Export fewer.")


def check_unpacked(unpacked: int, packed: int, name: str) -> None:
    limit = max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed)
    if unpacked > limit:
        raise InputError(
            f"{name} unpacks to more than {limit // 2**20:,} MB, the limit for a file of its size. "
            "If you trust it, save it as plain CSV or JSONL."
        )
