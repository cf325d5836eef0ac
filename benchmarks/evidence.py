"""The evidence beside plain scikit-learn, on synthetic features. Both sides use one BLAS thread a process."""

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import trimodal
from benchmarks.harness import main, scratch, show, timed
from trimodal.api.power import shifted
from trimodal.heads.ridge_path import PENALTIES
from trimodal.parallel import Pool
from trimodal.pipeline.features import extract_features
from trimodal.pipeline.fit import make_experiment
from trimodal.pipeline.plan import make_plan
from trimodal.recipe.recipe import Recipe
from trimodal.stats.permutation.data import PermutationData
from trimodal.stats.permutation.labels import label_statistic
from trimodal.stats.scoring import metric_table

MODALITIES = ("face", "speech", "text", "eeg")


def _cohort(people, features, modalities, distance):
    rng, labels = np.random.default_rng(0), (np.arange(people) % 10 < 3).astype(int)
    arrays = {name: shifted(rng.normal(size=(people, features)), labels, distance, rng) for name in modalities}
    return trimodal.Corpus.from_arrays(arrays, labels), arrays, labels


def _refit(people):
    corpus, arrays, labels = _cohort(people, 1536, MODALITIES[:2], 4)
    with Pool(1) as pool:
        plan = make_plan(corpus, Recipe.load("handcrafted"), None, False, 0)
        experiment = make_experiment(plan, extract_features(plan, pool))
    cohort, rng = PermutationData.of(experiment, experiment.blocks), np.random.default_rng(0)
    shuffles = rng.permuted(np.tile(np.arange(people), (200, 1)), axis=1)
    pipeline = make_pipeline(StandardScaler(), RidgeClassifierCV(alphas=PENALTIES * 1536))

    def plain(shuffle):
        features = arrays["face"][shuffle]
        return cross_val_predict(pipeline, features, labels, cv=StratifiedKFold(5), method="decision_function")

    theirs = timed(lambda: [plain(shuffle) for shuffle in shuffles[:5]])[0] / 5
    ours = timed(lambda: label_statistic(cohort, ["face"])(shuffles))[0] / 200
    show(f"one refit on shuffled labels, {people} people, 1,536 features", theirs, ours)


def refit():
    for people in (38, 189):
        _refit(people)


def _intervals(people, draws):
    corpus = _cohort(people, 30, MODALITIES[:1], 1.8)[0]
    table = trimodal.run(corpus, "handcrafted", overrides={"evidence.permutations": 0, "split.repeats": 1}).predictions
    table = table[table["system"] == "face"]
    truth, called, probability = (table[name].to_numpy() for name in ("label", "prediction", "probability"))

    def plain():
        resamples = np.random.default_rng(0).integers(people, size=(draws, people))
        scores = [
            (f1_score(truth[rows], called[rows], average="macro"), roc_auc_score(truth[rows], probability[rows]))
            for rows in resamples
        ]
        return np.quantile(scores, [0.025, 0.975], axis=0)[:, 0]

    (theirs, expected), (ours, found) = timed(plain), timed(lambda: metric_table(table, "binary", draws))
    apart = np.abs(found.set_index("metric").loc["macro_f1", ["low", "high"]] - expected).max()
    show(f"{draws} bootstrap draws, {people} people", theirs, ours, f"macro-F1's limits within {apart:.3f}")


def intervals():
    _intervals(38, 500)
    _intervals(12000, 500)


def _whole_run(classes):
    rng, labels = np.random.default_rng(0), np.arange(189) % classes
    arrays = {name: shifted(rng.normal(size=(189, 1536)), labels, 4.5, rng) for name in MODALITIES}
    corpus = trimodal.Corpus.from_arrays(arrays, labels)
    settings = {"target.kind": "binary" if classes == 2 else "categories"}
    seconds = timed(lambda: trimodal.run(corpus, "handcrafted", overrides=settings))[0]
    print(f"| 189 people in {classes} classes, four modalities of 1,536 features | {seconds:.3g} s |", flush=True)


def evaluation():
    _whole_run(2)
    _whole_run(4)


if __name__ == "__main__":
    with scratch(), threadpool_limits(1):
        main(refit, intervals, evaluation)
