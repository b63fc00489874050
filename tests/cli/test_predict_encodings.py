import pytest

from prompttrans.cli.main import main


def test_the_examples_have_their_own_encoding_and_delimiter(tmp_path, tiny_model_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples.csv").write_bytes("text:label\nmy money:żal\nthe login:hasło\n".encode("cp1250"))
    (tmp_path / "rows.csv").write_text("text\nmy money\n")
    command = "predict rows.csv --examples examples.csv --examples-encoding cp1250 --examples-delimiter :"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "-o", "out.txt", "--model", str(tiny_model_dir)])
    assert (tmp_path / "out.txt").read_text("utf-8").split() == ["żal"]
