from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from prompttrans.data.c4.duplicates import Duplicates
from prompttrans.data.c4.sorted_file import SortedFile

# The first bytes at which two and three partitions meet.
HASHES = [bytes([first]) + bytes([rest]) * 15 for first in (0, 84, 85, 127, 128, 255) for rest in (0, 255)]
ITEMS = st.lists(st.tuples(st.sampled_from(HASHES), st.sampled_from([bytes(8), b"\xff" * 8])), max_size=20)


@settings(max_examples=30)
@given(st.lists(ITEMS, min_size=1, max_size=3), st.integers(1, 3))
def test_the_same_items_win_as_in_a_dictionary(shards, partitions):
    best = {}
    for shard, items in enumerate(shards):
        for item, (digest, priority) in enumerate(items):
            best[digest] = min(best.get(digest, (priority, shard, item)), (priority, shard, item))
    winners = {place[1:] for place in best.values()}

    with TemporaryDirectory() as folder:
        hashes = [Path(folder, f"hashes{n}") for n in range(len(shards))]
        duplicates = Duplicates(hashes, [Path(folder, f"losers{n}") for n in range(partitions)])
        for shard, items in enumerate(shards):
            duplicates.write_hashes(shard, items)
        for partition in range(partitions):
            duplicates.find_losers(partition)
        for shard, items in enumerate(shards):
            expected = [(shard, item) in winners for item in range(len(items))]
            assert list(islice(duplicates.wins(shard), len(items))) == expected


def test_a_sorted_file_is_a_set(tmp_path):
    file = SortedFile(tmp_path / "set", 16)
    file.write(HASHES[::-3])
    assert [digest for digest in HASHES if digest in file] == sorted(HASHES[::-3])
