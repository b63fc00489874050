from prompttrans.fewshot.mode import guess_mode


def test_records_whose_fields_all_recur_are_only_a_guess():
    """They may as well be sets of labels, so the user must be warned."""
    examples = [("one", "a|b"), ("two", "b|c"), ("three", "a|c")]
    assert guess_mode(examples, "|") == ("generate", False)
    assert guess_mode([*examples, ("four", "a")], "|") == ("multilabel", True)
