import pytest

from prompttrans.storage import atomic_path


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_links_and_permissions_survive(tmp_path):
    (target := tmp_path / "out.csv").touch(mode=0o640)
    (link := tmp_path / "link.csv").symlink_to(target)
    with atomic_path(link) as path:
        path.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)
