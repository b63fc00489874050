import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from langdetect import DetectorFactory, LangDetectException
from langdetect.detector_factory import PROFILES_DIRECTORY

from prompttrans.data.c4.language import english_probability, is_english

ENGLISH = "The harbour was quiet that morning, and the boats were still tied to the wall. "
GERMAN = "Der Hafen war an diesem Morgen still, und die Boote lagen noch an der Mauer. "
PIECES = [
    *ENGLISH.split(),
    *GERMAN.split(),
    *[
        "   ",
        "\n",
        "NASA's",
        "McDONALD",
        "ÉTÉ",
        "naïve",
        "’",
        "_",
        "42",
        "Vie\u0323\u0302t",
        "și",
        "\0",
        "🙂",
    ],
    *["https://example.org/the/page", "someone@example.org", "港は静かだった", "гавань была тихой", "항구"],
]


@pytest.fixture(scope="module")
def factory():
    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=3).map(" ".join))
@example(" ".join(PIECES))
@example(ENGLISH * 2 + GERMAN)
@example("the " + "гавань " * 9)
@example(" " * 9950 + ENGLISH + GERMAN * 5)
@example("123 ...")
@example("")
def test_the_probability_is_that_of_langdetect(factory, text):
    detector = factory.create()
    detector.append(text)
    try:
        detector.get_probabilities()
        expected = detector.langprob[factory.langlist.index("en")]
    except LangDetectException:
        expected = 0
    # A relative bound, so that even the tiny probabilities of foreign text must come from the same draws.
    assert english_probability(text) == pytest.approx(expected, rel=1e-9, abs=1e-250)
    assert is_english(text) == (expected >= 0.99)


def test_only_plain_english_passes():
    mixed = ENGLISH * 2 + GERMAN * 3
    assert english_probability(mixed) > 0.5
    assert [is_english(text) for text in (ENGLISH, GERMAN, mixed)] == [True, False, False]
