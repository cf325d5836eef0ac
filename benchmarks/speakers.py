"""How well and how fast the participant's speech is found, on real clips and on interviews joined from them."""

import csv
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import DATA, call, main, scratch, show, timed, watched
from benchmarks.speech import clips as ravdess_clips
from benchmarks.speech import script, write_manifest
from tests.support.interviews import ENGLISH, MANDARIN, conversation, overlap, speaker
from tests.support.voices import RATE, heard, write
from trimodal.corpora.layouts import load
from trimodal.extraction.speakers import settle_speakers
from trimodal.media.text.turns import read_turns, speaker_spans
from trimodal.parallel import Pool
from trimodal.pipeline.plan import feature_sets_for
from trimodal.recipe.recipe import Recipe
from trimodal.records import Missing, Source, Spans


def kept(folder: Path, files: Sequence[Path], pool: Pool) -> list[Spans]:
    """What reaches the speech encoders from each file, when the files are a corpus of one participant each."""
    with (folder / "manifest.csv").open("w", newline="") as manifest:
        csv.writer(manifest).writerows([("participant", "speech"), *enumerate(files)])
    corpus = load(folder / "manifest.csv")
    (speech,) = feature_sets_for(corpus, Recipe.load("handcrafted"))
    settled = settle_speakers(corpus, [speech], pool, 600).sources
    by_file = {source.path: settled.get((speech.name, at), source) for at, source in speech.sources.items()}
    return [() if isinstance(one := by_file[file], Missing) else one.spans or ((0, np.inf),) for file in files]


def report(case: str, found: Sequence[Spans], own: Sequence[Spans], others: Sequence[Spans]) -> None:
    """The number of interviews, purity, the proportion kept, and how many are 95% pure and how many excluded."""
    right, wrong = (np.array(list(map(overlap, found, truth))) for truth in (own, others))
    total = sum(np.diff(spans).sum() for spans in own)
    pure = np.count_nonzero((right > 0) & (right >= 19 * wrong))
    print(
        f"| {case} | {len(found)} | {right.sum() / (right + wrong).sum():.1%} | {right.sum() / total:.1%} "
        f"| {pure} | {found.count(())} |",
        flush=True,
    )


def joined(case: str, interviews: Sequence[Sequence[np.ndarray]], together: bool, noise: float = 0) -> None:
    """Each interview is a list of turns, of which the interviewer has the first."""
    files, own, others = [], [], []
    with scratch() as folder, Pool(1) as pool:
        for at, turns in enumerate(interviews):
            samples, edges = np.concatenate(turns), np.cumsum([0, *map(len, turns)]) / RATE
            hiss = noise * samples.std() * np.random.default_rng(at).standard_normal(len(samples))
            files.append(write(folder / f"{at}.wav", samples + hiss))
            spans = list(pairwise(edges))
            others.append(spans[::2])
            own.append(spans[1::2])
        corpora = [files] if together else [[file] for file in files]
        report(case, [spans for corpus in corpora for spans in kept(folder, corpus, pool)], own, others)


def turn(name: str, seconds: float) -> np.ndarray:
    """A person's clips, as often as it takes to last so long."""
    return np.tile(speaker(DATA, name), int(np.ceil(seconds * RATE / len(speaker(DATA, name)))))


def actors() -> list[list[np.ndarray]]:
    """Each one's two neutral and two sad clips. Men and women alternate."""
    return [[heard(file) for file in sorted(actor.glob("*.flac"))] for actor in sorted(DATA.glob("ravdess/A*"))]


def read_speech() -> None:
    """Each pair of speakers of one language alone, as `predict` sees them; then corpora with one interviewer."""
    pairs = [*combinations(MANDARIN, 2), tuple(ENGLISH)]
    alone = [2 * [turn(asks, 4), turn(answers, 1.6 * len(turn(asks, 4)) / RATE)] for answers, asks in pairs]
    joined("read, each alone", alone, False)
    asked = [2 * [turn("b", 10), turn(name, 4)] for name in MANDARIN if name != "b"]
    joined("read, one interviewer who speaks most", asked, True)
    joined("the same, noise at 15 dB", asked, True, 10**-0.75)


def acted_speech() -> None:
    """Everybody says the same two sentences, and the participant turns from neutral to sad."""
    clips = actors()

    def interview(asks: int, answers: int) -> list[np.ndarray]:
        script = (asks, (0, 1)), (answers, (0, 1, 0)), (asks, (1, 0)), (answers, (2, 3, 2))
        return [np.concatenate([clips[who % len(clips)][at] for at in said]) for who, said in script]

    for asks in (4, 19):
        joined(f"acted, interviewer {asks + 1}", [interview(asks, asks + step) for step in range(1, 24)], True)
    for case, step in (("of different sex", 9), ("of the same sex", 10)):
        joined(f"acted, each alone, {case}", [interview(at, at + step) for at in range(24)], False)


def ami() -> None:
    with scratch() as folder, Pool(1) as pool:
        for name in ("dev00", "dev01"):
            turns = read_turns(Source("transcript", DATA / "ami/turns.rttm", options={"recording": name}))
            own, others = speaker_spans(turns, "MEE009")
            report(name, kept(folder, [DATA / f"ami/{name}.flac"], pool), [own], [others])


def one_speaker() -> None:
    """How many lose over a tenth of their length: every clip; and one person's clips, joined."""
    patterns = ("ravdess/*/*.flac", "aishell/*.wav", "librispeech/*.flac", "librispeech/*.wav", "grid/*.mpg")
    with scratch() as folder, Pool(1) as pool:
        clips = [file for pattern in patterns for file in sorted(DATA.glob(pattern))]
        several = [name for name, stems in MANDARIN.items() if len(stems) > 1]
        corpora = {
            "clips": clips,
            "read, joined": [write(folder / f"{one}.wav", turn(one, 30)) for one in [*several, *ENGLISH]],
        }
        for case, order in {"neutral, then sad": (0, 1, 2, 3), "neutral and sad in turn": (0, 2, 1, 3)}.items():
            longer = (np.concatenate([own[at] for at in order]) for own in actors())
            corpora[case] = [write(folder / f"{case}{at}.wav", samples) for at, samples in enumerate(longer)]
        for case, files in corpora.items():
            for how, groups in {"as a corpus": [files], "each alone": [[file] for file in files]}.items():
                found = [spans for group in groups for spans in kept(folder, group, pool)]
                lengths = [len(heard(file)) / RATE for file in files]
                losing = sum(overlap(spans, [(0, end)]) < 0.9 * end for spans, end in zip(found, lengths, strict=True))
                print(f"| {case}, {how} | {losing} of {len(files)} |", flush=True)


def _write_interview(path: Path, seconds: int) -> Path:
    """At 44.1 kHz and speech throughout. The speed changes slightly, so that no round repeats another."""
    import soxr

    samples = conversation(DATA, "xyyhdd")[0]
    with soundfile.SoundFile(path, "w", 44_100, 1, "PCM_16") as file:
        while (done := file.frames / (seconds * 44_100)) < 1:
            file.write(soxr.resample(samples, RATE * (0.98 + 0.04 * done), 44_100))
    return path


def _export(folder: Path, *command: object) -> None:
    shutil.rmtree(folder / "out", ignore_errors=True)  # a file that is there is not found again
    call(sys.executable, *command, folder / "out")


_COMMAND = "-m", "trimodal", "speakers"
_PROGRAM = "-c", "import sys, trimodal; trimodal.export_speakers(*sys.argv[1:])"


def speed() -> None:
    """`trimodal speakers` and `trimodal.export_speakers` beside a plain script, each in a new process."""
    with scratch() as folder:
        interview = _write_interview(folder / "interview.wav", 600)
        for case, paths in (("48 clips", ravdess_clips(48)), ("an interview of 10 min", [interview])):
            data = write_manifest(folder, paths)
            plain, _ = script(folder, paths, "plain_speakers(paths)")
            show(f"command: {case}", plain, timed(partial(_export, folder, *_COMMAND, data, "--out"))[0])
            show(f"API: {case}", plain, timed(partial(_export, folder, *_PROGRAM, data))[0])


def an_hour() -> None:
    """The time and the memory of all processes together."""
    with scratch() as folder:
        data = write_manifest(folder, [_write_interview(folder / "hour.wav", 3600)])
        seconds, peak = watched(sys.executable, *_COMMAND, data, "--out", folder / "out")
        print(f"| an hour | {seconds:.1f} s | {peak / 2**20:.0f} MB |")


if __name__ == "__main__":
    main(read_speech, acted_speech, ami, one_speaker, speed, an_hour)
