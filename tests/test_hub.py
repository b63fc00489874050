from unittest.mock import create_autospec

import huggingface_hub
import pytest

from prompttrans import InputError, PromptTrans


@pytest.fixture
def offline_with_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return tmp_path


def test_first_use_without_a_network_gives_the_remedy(offline_with_empty_cache):
    with pytest.raises(InputError, match=r"google/flan-t5-base.*connect to the internet once"):
        PromptTrans.load("base")


def test_a_cached_hub_translator_loads_offline(offline_with_empty_cache, tiny_model):
    repository, commit = offline_with_empty_cache / "models--someone--tiny", "0" * 40
    tiny_model.save(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert (
        PromptTrans.load("someone/tiny").translator_file.fingerprint == tiny_model.translator_file.fingerprint
    )


def test_pushing_uploads_the_translator_privately(tiny_model, monkeypatch):
    api = create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", api)
    tiny_model.push_to_hub("someone/tiny")
    api.return_value.create_repo.assert_called_once_with("someone/tiny", private=True, exist_ok=True)
    assert api.return_value.upload_file.call_args.kwargs["path_or_fileobj"] == tiny_model.translator_file.path


def test_an_unknown_model_lists_the_choices():
    with pytest.raises(InputError, match="Use base"):
        PromptTrans.load("huge")
