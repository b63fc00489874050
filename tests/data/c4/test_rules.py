import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prompttrans.data.c4.counts import Outcome
from prompttrans.data.c4.lists import BadWords, in_domains, read_domains, read_entries
from prompttrans.data.c4.rules import clean_lines
from prompttrans.data.c4.sentences import has_enough_sentences
from prompttrans.data.c4.urls import normalise
from prompttrans.errors import InputError

GOOD = ["The ferry leaves at nine.", "Is it ever on time?", 'They say that "it is."']
POLICIES = "terms of use,privacy policy,cookie policy,uses cookies,use of cookies,use cookies".split(",")  # noqa: SIM905


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        (f"One {'x' * 1001} is too long.", "long_word"),
        (f"One {'x' * 1000} is just right.", None),
        ("function Ball(r) {", "no_end_mark"),
        ("Lorem ipsum with no end mark", "no_end_mark"),
        ("And so it went on...", "no_end_mark"),
        ("He said that 'it is.'", "no_end_mark"),
        ("Only four words here.", "too_few_words"),
        ("Only four [1] words here.", "too_few_words"),
        ("Turn on JavaScript to see {this}.", "javascript"),
        *[(f"Please read about {policy.upper()} today.", "policy") for policy in POLICIES],
        ("She baked a cookie for me.", None),
    ],
)
def test_a_line_falls_at_its_first_rule(line, rule):
    dropped = Counter()
    assert clean_lines("\n".join([*GOOD, f" {line}\t", ""]), dropped) == (GOOD if rule else [*GOOD, line])
    assert +dropped == ({rule: 1} if rule else {})


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        ([*GOOD, "Some LOREM ipsum about javascript here."], Outcome.LOREM_IPSUM),
        ([*GOOD, "Our privacy policy is in {braces}."], Outcome.CURLY_BRACKET),
        (GOOD[:2], Outcome.TOO_FEW_SENTENCES),
        (["Mr. Lee paid 3.50 at St. Ann's. It was e.g. tea."], Outcome.TOO_FEW_SENTENCES),
        ([" ".join(GOOD)], [" ".join(GOOD)]),
        ([f"{line}[12][][edit][citation needed]" for line in GOOD], GOOD),
    ],
)
def test_page_verdicts(lines, outcome):
    assert clean_lines("\r\n".join(lines), Counter()) == outcome


def plain_rules(text):
    kept = []
    for line in map(str.strip, text.splitlines()):
        if any(len(word) > 1000 for word in line.split()):
            continue
        line = re.sub(r"\[(\d*|edit|citation needed)\]", "", line)
        if not re.search(r'[.?!"]\Z', line) or line.endswith("...") or len(line.split()) < 5:
            continue
        if "lorem ipsum" in line.lower():
            return Outcome.LOREM_IPSUM
        if "javascript" in line.lower():
            continue
        if "{" in line:
            return Outcome.CURLY_BRACKET
        if not any(policy in line.lower() for policy in POLICIES):
            kept.append(line)
    return kept if has_enough_sentences(kept) else Outcome.TOO_FEW_SENTENCES


PIECES = ["one two three ", ".\n", "?\r\n"] * 12 + POLICIES + list("{.'\" \xa0\u2028")
PIECES += ["[1]", "[edit]", "[a]", "...", "Lorem Ipsum", "Java", "Script", "JAVASCRIPT", "x" * 501]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), min_size=10).map("".join), st.sampled_from(["", "\n".join(GOOD)]))
def test_the_shortcuts_change_nothing(text, start):
    assert clean_lines(f"{start}\n{text}", Counter()) == plain_rules(f"{start}\n{text}")


@given(st.lists(st.text("abÉ -.🖕", min_size=1, max_size=3), min_size=1), st.text("aAbé -.🖕", max_size=12))
def test_bad_words_are_found_as_by_one_pattern(entries, text):
    pattern = rf"(\W|^)({'|'.join(re.escape(entry.lower()) for entry in entries)})(\W|$)"
    assert BadWords(entries).found_in(text) == bool(re.search(pattern, text.lower()))


@pytest.mark.parametrize("url", ["http://a.org/b", "https://www.a.org/b//", "a.org/b/?ref=1", "a.org/b?feed"])
def test_spellings_of_one_url(url):
    assert normalise(url) == "a.org/b" != normalise("a.org/b?page=2")


def test_domain_lists(tmp_path):
    (plain := tmp_path / "domains.txt").write_bytes(b"\xef\xbb\xbfA.org\r\n\r\n https://www.b.co.uk/ \r\n")
    (mapped := tmp_path / "domains.json").write_text(
        '{"a.org": ["www", "news"], "b.co.uk": true, "c.org": false}'
    )
    urls = ["http://a.org", "http://www.a.org:80/x", "https://me@NEWS.a.org?q", "http://x.b.co.uk/"]
    strangers = ["http://ba.org", "http://a.org.c.org", "http://c.org/a.org", "http://a.org@c.org", "[", ""]
    for path in (plain, mapped):
        assert [url for url in urls + strangers if in_domains(url, read_domains(path))] == urls
        assert in_domains("http://shop.a.org", read_domains(path)) == (path == plain)
    mapped.write_text('["a.org"]')
    with pytest.raises(InputError, match="should map each domain"):
        read_domains(mapped)


@pytest.mark.parametrize(
    ("content", "problem"), [(b"\n \n", "empty"), ("darn".encode("utf-16"), "not UTF-8")]
)
def test_a_list_that_would_match_nothing_is_refused(tmp_path, content, problem):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=problem):
        list(read_entries(tmp_path / "list"))
