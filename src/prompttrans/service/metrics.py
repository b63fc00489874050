"""What Prometheus can read. No label holds an id or users' text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)

request_seconds = Histogram(
    "prompttrans_request_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=_SECONDS,
    registry=REGISTRY,
)
open_requests = Gauge("prompttrans_open_requests", "API requests waiting or running.", registry=REGISTRY)
batch_rows = Histogram(
    "prompttrans_batch_rows", "Rows in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=REGISTRY
)
compile_seconds = Histogram(
    "prompttrans_compile_seconds", "Time to compile a task.", buckets=_SECONDS, registry=REGISTRY
)
cache_misses = Counter("prompttrans_cache_misses", "Tasks compiled on demand.", registry=REGISTRY)
cache_bytes = Gauge("prompttrans_cache_bytes", "Size of the compiled tasks in memory.", registry=REGISTRY)
