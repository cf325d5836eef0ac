import numpy as np
import pytest

from tests.media.text.test_turns import DAIC
from trimodal.encoders import ENCODERS
from trimodal.errors import UnusableError
from trimodal.media.base import Request
from trimodal.media.degradations import DEGRADATIONS
from trimodal.media.text.decoder import TextDecoder
from trimodal.media.text.words import WORD, words
from trimodal.records import Source

NUMBERED = " ".join(f"w{number}" for number in range(2000))


def read(source, **request):
    source = source if isinstance(source, Source) else Source("text", inline=source)
    return " | ".join(turn.text for turn in TextDecoder().stream(source, Request(**request)))


def degraded(text, kind, strength, seed=0):
    return read(text, degradation=DEGRADATIONS.build(kind, {"strength": strength}), seed=seed)


def test_file_with_a_byte_order_mark_and_crlf_reads_as_clean_text(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffI am\r\n  tired \r\n".encode())
    assert read(Source("text", tmp_path / "a.txt")) == "I am tired"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "no words"),
        (b" ... \n", "no words"),
        (b"[ERROR]", "no words"),
        ("我很累".encode("gbk"), "not UTF-8"),
        (b"RIFF\0\0\0\0WAVE", "binary"),
    ],
)
def test_text_without_words_is_refused_and_not_encoded(tmp_path, content, reason):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(UnusableError, match=reason):
        TextDecoder().probe(Source("text", tmp_path / "a.txt"))


def test_interviewer_is_read_only_when_asked_for():
    assert read(Source("transcript", inline=DAIC)) == "good i like people a lot | my name is"
    assert read(Source("transcript", inline=DAIC, options={"speaker": "Ellie"})) == "so how are you doing today"
    assert read(Source("transcript", inline=DAIC, options={"everyone": True})).count("|") == 2
    with pytest.raises(UnusableError, match=r"Ellie, P1.*`speaker` column"):
        read(Source("transcript", inline=DAIC.replace("Participant", "P1").replace("ｐarticipant.", "P1")))
    assert ENCODERS.build("tfidf", {}).slot("text") == "text"
    assert ENCODERS.build("tfidf", {"speaker": "interviewer"}).slot("text") == "text.interviewer"


def test_spans_are_on_the_clock_after_the_offset():
    assert read(Source("transcript", inline=DAIC, spans=((108, 200),), options={"offset": 100})) == "my name is"


def test_chinese_gets_one_script_and_japanese_keeps_its_own():
    assert read("我覺得很難過") == read("我觉得很难过") == "我觉得很难过"
    assert read("東京は難しい") == "東京は難しい"
    assert read("東京", language="ja") == "東京"


def test_ascii_words_are_only_lowered():
    rng = np.random.default_rng(0)
    for text in ("".join(rng.choice(list("aB1'' _-.\t"), 12)) for _ in range(2000)):
        assert words(text) == WORD.findall(text.lower())


def test_words_of_several_scripts():
    assert words("I DON’T, ２ café_x 很ok नमस्ते") == ["i", "don't", "2", "café", "x", "很", "ok", "नमस्ते"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("The cat saw the cat, and THE dog saw a cat", {"token_pattern": r"\w+"}),
        ("我很好我很累很累", {"analyzer": "char"}),
    ],
)
def test_counts_equal_scikit_learns(encode, text, options):
    from sklearn.feature_extraction.text import CountVectorizer

    (features,) = encode("tfidf", [text])
    expected = CountVectorizer(ngram_range=(1, 2), **options).fit_transform([text]).data
    assert sorted(features.values[0]) == sorted(expected)
    assert all(name.isdigit() for name in features.names)


def test_bucket_is_the_same_in_every_text_and_order_matters(encode):
    one, other = encode("tfidf", ["not good", "good not"])
    assert len(set(one.names) & set(other.names)) == 2
    assert len(set(one.names) | set(other.names)) == 4


def test_ngrams_stop_at_turns_and_quality_is_the_recognisers(encode):
    table = "Start_Time,End_Time,Text,Confidence\n1,2,a b,0.9\n5,7,c d,0.5\n"
    (features,) = encode("tfidf", [Source("transcript", inline=table)])
    assert features.values.sum() == 6
    assert features.times.tolist() == [[1, 7]]
    assert features.quality == pytest.approx(0.7)
    assert encode("tfidf", ["no"])[0].quality == 1


def lexical(encode, text, language=None):
    (features,) = encode("lexical", [text], language)
    return dict(zip(features.names, features.values[0], strict=True))


def test_english_rates(encode):
    assert lexical(encode, "Um, I don’t feel happy. We are sad, not me.") == pytest.approx(
        {
            "words": 10,
            "distinct_words": 10,
            "first_singular_rate": 0.2,
            "first_plural_rate": 0.1,
            "negation_rate": 0.2,
            "filler_rate": 0.1,
            "positive_rate": 0.1,
            "negative_rate": 0.1,
            "sentiment": -0.2,
        }
    )
    assert lexical(encode, "No, good")["sentiment"] == 0.5


def test_chinese_rates_take_the_longest_entry(encode):
    found = lexical(encode, "我們特別不錯，我不開心，好像")
    assert found["words"] == 12
    for name, count in {"first_singular": 1, "first_plural": 1, "negation": 1, "positive": 2, "negative": 0}.items():
        assert found[f"{name}_rate"] == pytest.approx(count / 12)
    assert found["sentiment"] == 0


@pytest.mark.parametrize(("text", "language"), [("Ich bin im Bad", "de"), ("Мне очень грустно сейчас", None)])
def test_rates_of_other_languages_are_not_measured(encode, text, language):
    found = lexical(encode, text, language)
    assert found.pop("words") == found.pop("distinct_words") == 4
    assert np.isnan(list(found.values())).all()


def test_absent_loses_its_share_of_transcripts():
    def lost(strength, seed):
        try:
            return degraded("hello there", "text_absent", strength, seed) != "hello there"
        except UnusableError:
            return True

    assert np.mean([lost(0.3, seed) for seed in range(500)]) == pytest.approx(0.3, abs=0.06)
    assert all(lost(1, seed) for seed in range(20))


def test_cut_keeps_the_opening():
    table = Source("transcript", inline="start,end,text\n0,4,a b c d\n10,14,e f g h\n")
    assert degraded(table, "text_cut", 0.25) == "a b c d | e f"
    assert degraded(table, "text_cut", 0.5) == "a b c d"
    assert degraded("我很难过", "text_cut", 1) == "我"


def test_word_errors_come_at_the_rate_asked_for_and_are_seeded():
    heard = degraded(NUMBERED, "text_errors", 0.3).split()
    kept = set(heard) & set(NUMBERED.split())
    assert len(kept) / 2000 == pytest.approx(1 - 0.3 * 0.85, abs=0.03)
    assert (len(heard) - len(kept)) / 2000 == pytest.approx(0.3 * 0.75, abs=0.03)
    assert heard == degraded(NUMBERED, "text_errors", 0.3).split() != degraded(NUMBERED, "text_errors", 0.3, 1).split()
    assert set(degraded(NUMBERED, "text_errors", 0.6).split()) & set(NUMBERED.split()) < kept


def test_word_errors_in_chinese_are_chinese():
    heard = degraded("我" * 500, "text_errors", 1)
    assert heard.count("我") < 120
    assert all("\u4e00" <= character <= "\u9fff" for character in heard)
