"""Who may use the service, and how much they may ask of it."""

from dataclasses import dataclass
from ipaddress import ip_address

MB = 2**20

MAX_BODY_BYTES = 8 * MB
MAX_ROWS = 1000  # in one request
MAX_UPLOAD_BYTES = 64 * MB
MAX_SHEET_ROWS = 100_000  # The page holds them all.
MAX_SHEET_CHARS = 128 * MB  # once unpacked


@dataclass(frozen=True)
class Settings:
    api_key: str | None = None
    allowed_hosts: tuple[str, ...] = ()  # besides loopback and the server's own address
    max_requests: int = 128  # waiting or running
    batch_rows: int = 64
    cache_mb: int = 512


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "localhost.example")]
    [True, True, True, False, False]
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
