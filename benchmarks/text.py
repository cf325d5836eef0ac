"""Text encoders and transcription beside the plain scripts, on two threads, with the models already loaded.

`bert` and `symptoms` have two peers each: one that sorts and batches all its input, and the usual loop over texts.

The peer of the `transcription` cases is WhisperX, so run those where the `whisperx` extra is installed.
"""

import csv
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, REPEATS, main, scratch, show, show_rate, timed, watched
from trimodal.cache.disk import RECORDINGS, cache_folder
from trimodal.cache.models import ModelRef, fetch
from trimodal.encoders import ENCODERS
from trimodal.encoders.networks import read_config
from trimodal.encoders.text.bert import MULTILINGUAL_MODEL
from trimodal.encoders.text.symptoms import statements
from trimodal.media.base import Request
from trimodal.media.text import turns
from trimodal.media.text.decoder import TextDecoder
from trimodal.media.text.transcriber import Transcriber
from trimodal.media.text.turns import Turn
from trimodal.media.text.whisper import loading_arguments
from trimodal.media.text.words import in_one_script, words
from trimodal.parallel import Pool
from trimodal.records import Features, Source
from trimodal.worker import Resources, using_resources

THREADS = 2
ITEMS_IN_A_JOB = 64


def clips(corpus: str) -> dict[Path, str]:
    with (DATA / corpus / "transcripts.csv").open(encoding="utf-8") as table:
        return {DATA / corpus / row["file"]: row["transcript"] for row in csv.DictReader(table)}


def made_up_texts(corpus: str, count: int, shortest: int, longest: int) -> list[str]:
    """Synthetic: words, or Chinese characters, drawn at random from a corpus's transcripts."""
    vocabulary, rng = words(" ".join(clips(corpus).values())), np.random.default_rng(0)
    gap = "" if corpus == "aishell" else " "
    return [gap.join(rng.choice(vocabulary, length)) for length in rng.integers(shortest, longest, count)]


def turns_of(texts: Sequence[str]) -> list[list[Turn]]:
    turns._remembered.cache_clear()
    return [list(TextDecoder().stream(Source("text", inline=text), Request())) for text in texts]


def encode(kind: str, texts: Sequence[Sequence[Turn]], **settings: str) -> list[Features]:
    """As a worker does, without the cache."""
    encoder, results = ENCODERS.build(kind, settings), []
    for at in range(0, len(texts), ITEMS_IN_A_JOB):
        sinks = []
        for text in texts[at : at + ITEMS_IN_A_JOB]:
            sinks.append(encoder.open())
            for turn in text:
                sinks[-1].push(turn)
        results += encoder.finish_all(sinks)
    return results


def centred_cosines(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    found, expected = found - found.mean(axis=0), expected - expected.mean(axis=0)
    return (found * expected).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)


@cache
def plain_embedder(model: str) -> Callable[..., np.ndarray]:
    """From texts to the means of their tokens, in batches that are sorted by length, as sentence-transformers does."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = fetch(ModelRef(model)).path
    tokenizer, network = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()

    @torch.inference_mode()
    def embed(texts: Sequence[str], batch: int = 32) -> np.ndarray:
        order, vectors = np.argsort([len(text) for text in texts]), []
        for at in range(0, len(texts), batch):
            inputs = tokenizer([texts[one] for one in order[at : at + batch]], padding=True, return_tensors="pt")
            mask = inputs["attention_mask"][..., None]
            vectors.append((network(**inputs)[0] * mask).sum(dim=1) / mask.sum(dim=1))
        return torch.cat(vectors).numpy()[np.argsort(order)]

    return embed


def show_network_rate(case: str, model: str, texts: Sequence[str], work: Callable[[], object]) -> None:
    """Of the whole encoder on one core, counting the transformer's products on the texts' own tokens alone."""
    from tokenizers import Tokenizer

    found = fetch(ModelRef(model))
    config, tokenizer = read_config(found), Tokenizer.from_file(str(found.path / "tokenizer.json"))
    tokenizer.no_padding(), tokenizer.no_truncation()
    tokens, width = np.array([len(tokenizer.encode(text)) for text in texts]), config["hidden_size"]
    a_layer = tokens * width * (4 * width + 2 * config["intermediate_size"] + 2 * tokens)
    with using_resources(Resources(1, "cpu")):
        encode("bert", turns_of(texts[:1]), model=model)
        show_rate(case, 2.0 * config["num_hidden_layers"] * a_layer.sum(), timed(work)[0])


def compare_bert(model: str, answers: list[str], passages: list[str]) -> None:
    import torch

    torch.set_num_threads(THREADS)
    plain, name = plain_embedder(model), f"bert, {Path(model).name}"

    def ours(texts: list[str]) -> np.ndarray:
        return np.stack([one.pooled() for one in encode("bert", turns_of(texts), model=model, pooling="mean")])

    plain(answers[:1]), ours(answers[:1])
    for size, texts, batch in (("answers", answers, 32), ("passages", passages, 4)):
        our_seconds, found = timed(partial(ours, texts))
        for how, at_once in ((f"sorted batches of {batch}", batch), ("a text at a time", 1)):
            plain_seconds, expected = timed(partial(plain, texts, at_once))
            agreement = f"lowest centred cosine {centred_cosines(found, expected).min():.5f}"
            show(f"{name}, {len(texts)} {size}; {how}", plain_seconds, our_seconds, agreement)
    show_network_rate(name, model, passages, partial(ours, passages))


def bert_minilm() -> None:
    answers, passages = made_up_texts("librispeech", 256, 3, 30), made_up_texts("librispeech", 32, 120, 200)
    compare_bert("sentence-transformers/all-MiniLM-L6-v2", answers, passages)


def bert_mpnet() -> None:
    answers, passages = made_up_texts("librispeech", 48, 3, 30), made_up_texts("librispeech", 4, 200, 300)
    compare_bert("sentence-transformers/all-mpnet-base-v2", answers, passages)


def bert_multilingual() -> None:
    compare_bert(MULTILINGUAL_MODEL, made_up_texts("aishell", 96, 3, 40), made_up_texts("librispeech", 24, 70, 95))


def bert_chinese() -> None:
    answers, passages = made_up_texts("aishell", 48, 3, 40), made_up_texts("aishell", 4, 200, 300)
    compare_bert("google-bert/bert-base-chinese", answers, passages)


def plain_symptoms(model: str) -> Callable[..., float]:
    """From one text's sentences to `all_symptoms`. Their vectors may be given too."""
    embed = plain_embedder(model)

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    present, absent = ([unit(embed(sides[side])) for sides in statements().values()] for side in ("present", "absent"))

    def overall(sentences: Sequence[str], vectors: np.ndarray | None = None) -> float:
        vectors = unit(embed(sentences) if vectors is None else vectors)
        leanings = [(vectors @ yes.T - vectors @ no.T).mean(axis=1) for yes, no in zip(present, absent, strict=True)]
        return np.average(np.mean(leanings, axis=0), weights=[len(words(sentence)) for sentence in sentences])

    return overall


def symptoms() -> None:
    import torch

    torch.set_num_threads(THREADS)
    plain, embed = plain_symptoms(MULTILINGUAL_MODEL), plain_embedder(MULTILINGUAL_MODEL)

    def ours(texts: list[list[str]]) -> np.ndarray:
        return np.array([one.pooled()[-1] for one in encode("symptoms", turns_of(list(map("".join, texts))))])

    def together(texts: list[list[str]]) -> list[float]:
        return list(map(plain, texts, np.split(embed(list(chain(*texts))), len(texts))))

    sentences = [f"{text}。" for text in made_up_texts("aishell", 240, 3, 40)]
    ours([sentences[:1]])
    for each in (3, 120):
        texts = [sentences[at : at + each] for at in range(0, len(sentences), each)]
        our_seconds, found = timed(partial(ours, texts))
        for how, way in (("all batched together", together), ("a text at a time", lambda own: [*map(plain, own)])):
            plain_seconds, expected = timed(partial(way, texts))
            agreement = f"largest difference {np.abs(found - expected).max():.1g}"
            show(f"symptoms, {len(texts)} texts of {each} sentences; {how}", plain_seconds, our_seconds, agreement)
    show_network_rate("symptoms", MULTILINGUAL_MODEL, sentences, partial(ours, texts))


def tfidf() -> None:
    """The hashing peer does our encoder's work. The usual one is set against that and the reading of the text."""
    from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

    options = {"ngram_range": (1, 2), "token_pattern": r"\w+"}
    hashing = HashingVectorizer(n_features=2**16, norm=None, alternate_sign=False, **options)
    for size, count, longest in (("answers", 1500, 60), ("interviews", 300, 3000)):
        texts = made_up_texts("librispeech", count, longest // 6, longest)
        for peer, ours in (
            (hashing, partial(encode, "tfidf", turns_of(texts))),
            (CountVectorizer(**options), lambda texts=texts: encode("tfidf", turns_of(texts))),
        ):
            (plain_seconds, expected), (our_seconds, found) = timed(partial(peer.fit_transform, texts)), timed(ours)
            assert [features.values.sum() for features in found] == expected.sum(axis=1).A1.tolist()
            show(f"tfidf, {count} {size}; {type(peer).__name__}", plain_seconds, our_seconds, "same n-gram totals")


def lexical() -> None:
    """It has no peer: the word lists are its own."""
    for size, count, longest in (("answers", 1500, 60), ("interviews", 300, 3000)):
        texts = turns_of(made_up_texts("librispeech", count, longest // 6, longest))
        print(f"| lexical, {count} {size} | | {timed(partial(encode, 'lexical', texts))[0]:.3g} s | | |")


def many_transcripts() -> None:
    """Whole commands on synthetic texts of 300 words, drawn by Zipf's law from a vocabulary of 200,000."""
    frequencies, rng = (np.arange(200_000) + 2.7) ** -1.1, np.random.default_rng(0)
    for people in (200, 2000):
        drawn = rng.choice(len(frequencies), (people, 300), p=frequencies / frequencies.sum())
        rows = [f"{person},{person % 2},en,{' '.join(map('w{}'.format, own))}\n" for person, own in enumerate(drawn)]
        with scratch() as folder:
            (folder / "manifest.csv").write_text("participant,label,language,transcript\n" + "".join(rows))
            for command, ending in ((["run", "handcrafted"], ""), (["predict", folder / "run0"], ".csv")):
                figures = []
                for repeat in range(REPEATS):
                    shutil.rmtree(cache_folder(RECORDINGS))
                    places = "--data", folder, "--out", folder / f"{command[0]}{repeat}{ending}"
                    figures.append(watched(sys.executable, "-m", "trimodal", *command, *places))
                seconds, peak = np.median(figures, axis=0)
                print(f"| {command[0]}, {people} transcripts | {seconds:.3g} s | {peak / 1e9:.2f} GB |", flush=True)


def edit_distance(truth: Sequence[str], heard: Sequence[str]) -> int:
    row = list(range(len(heard) + 1))
    for number, word in enumerate(truth, 1):
        above, row = row, [number]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def errors(references: Sequence[str], texts: Sequence[str]) -> str:
    """Word errors, or character errors in Chinese, whatever the case, punctuation and script."""
    pairs = [(words(truth), words(in_one_script(text, None))) for truth, text in zip(references, texts, strict=True)]
    wrong, total = sum(edit_distance(*pair) for pair in pairs), sum(len(truth) for truth, _ in pairs)
    return f"{wrong} of {total} ({wrong / total:.1%})"


def transcribe_one(settings: dict[str, str], language: str, path: Path) -> str:
    decoder = TextDecoder(transcriber=Transcriber.parse(settings, "transcriber"))
    return " ".join(turn.text for turn in decoder.stream(Source("audio", path), Request(language=language)))


def our_transcripts(corpus: str, language: str, **settings: str) -> tuple[float, str]:
    """Seconds and errors, on two worker processes as in a run."""
    references, job = clips(corpus), partial(transcribe_one, settings, language)
    paths = list(references)
    with Pool(THREADS, device="cpu") as pool:
        list(pool.map(job, paths[:1] * THREADS))
        seconds, texts = timed(lambda: [text for _, text in sorted(pool.map(job, paths))])
    return seconds, errors(list(references.values()), texts)


def plain_whisperx(corpus: str, language: str) -> tuple[float, str]:
    """With its own defaults, which on a CPU are float32 and a beam of 5."""
    os.environ.update(PYANNOTE_METRICS_ENABLED="0", ORT_DISABLE_TELEMETRY="1")
    import soundfile
    import torch
    import whisperx

    torch.set_num_threads(THREADS)
    folder = loading_arguments(ModelRef("openai/whisper-small"), "float32")[0]
    pipeline = whisperx.load_model(folder, "cpu", language=language, threads=THREADS)

    def transcribe(path: Path) -> str:
        segments = pipeline.transcribe(soundfile.read(path, dtype="float32")[0], batch_size=8)["segments"]
        return " ".join(segment["text"] for segment in segments)

    references = clips(corpus)
    transcribe(next(iter(references)))
    seconds, texts = timed(lambda: [transcribe(path) for path in references])
    return seconds, errors(list(references.values()), texts)


def compare_transcription(corpus: str, language: str) -> None:
    plain_seconds, plain_errors = plain_whisperx(corpus, language)
    our_seconds, our_errors = our_transcripts(corpus, language, model="small")
    show(f"whisper-small, {corpus}", plain_seconds, our_seconds, f"errors: WhisperX {plain_errors}, ours {our_errors}")


def transcription_chinese() -> None:
    compare_transcription("aishell", "zh")


def transcription_english() -> None:
    compare_transcription("librispeech", "en")


def error_rates(**settings: str) -> None:
    """Of any transcriber settings; for the table in docs/text.md."""
    for corpus, language in (("aishell", "zh"), ("librispeech", "en")):
        print(corpus, our_transcripts(corpus, language, **settings)[1], flush=True)


if __name__ == "__main__":
    with using_resources(Resources(THREADS, "cpu")):
        cases = [bert_minilm, bert_mpnet, bert_multilingual, bert_chinese, symptoms, tfidf, lexical, many_transcripts]
        main(*cases, *([transcription_english, transcription_chinese] if find_spec("whisperx") else []))
