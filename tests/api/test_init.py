import numpy as np
import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

import trimodal
from trimodal.cli.main import app
from trimodal.corpora.paths import People
from trimodal.errors import UserError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def made(tmp_path, names, sheet, **options):
    pd.DataFrame(sheet).to_csv(tmp_path / "sheet.csv", index=False)
    folder = touch(tmp_path / "study", *names)
    return trimodal.init(folder, labels=tmp_path / "sheet.csv", out=tmp_path / "manifest.csv", **options)


def whose(ids, paths, pattern=None):
    return [owner.participant for owner in People(ids).owners([path.split("/") for path in paths], pattern)]


NUMBERS = [str(number) for number in range(1, 13)]


@pytest.mark.parametrize(
    "form",
    [
        "P{n:02d}",
        "sub-{n:03d}/ses-2/sub-{n:03d}_ses-2_task-rest_run-1",
        "study2/{n}/take_{take}",
        "{n}/{take}",
        "2023-05-0{take}_{n:02d}_reading",
        "20230501_10300{take}_{n}_{take}",
        "0{take}.05.2023 Subject {n}",
        "03-01-04-02-0{take}-01-{n:02d}",
        "visit{take}/interview{n}",
        "S{take}_P{n}",
    ],
)
def test_ids_are_found_among_other_numbers(form):
    paths = {form.format(n=n, take=take): str(n) if n < 13 else "" for n in range(1, 14) for take in (1, 2, 3)}
    assert whose(NUMBERS, list(paths)) == list(paths.values())


@pytest.mark.parametrize(
    "ids, paths, expected",
    [
        (["P07", "C07", "P08"], ["P7_a", "c07", "7", "C08", "8"], ["P07", "C07", "", "", ""]),
        (["7", "007"], ["7", "007", "07"], ["7", "007", ""]),
        (["P01", "P02"], ["P01_P02", "P02_P01"], ["", ""]),
        (["1", "2"], ["HC1", "MDD1", "HC2"], ["", "", "2"]),
        (["1", "2"], ["controls/1", "patients/1", "patients/2"], ["", "", "2"]),
        (["CS24_1", "CS24_10", "Anna"], ["cs24_1_a", "CS24_10", "CS24_2", "anna1"], ["CS24_1", "CS24_10", "", "Anna"]),
        (NUMBERS, [f"{a}_{b}" for a in (1, 2, 3) for b in range(1, 7) if a != b], [""] * 15),
        (NUMBERS, [f"100{a}_{b}" for a in (1, 2, 3) for b in (1, 2)], [""] * 6),
        (["HC01", "MDD01"], ["HC/01", "mdd/1", "MDD/controls/01"], ["HC01", "MDD01", ""]),
        (NUMBERS, [f"{folder}/{answer}" for folder in range(901, 909) for answer in NUMBERS], [""] * 96),
        (NUMBERS, [f"{task}/{person}" for task in "abc" for person in NUMBERS], NUMBERS * 3),
        (["1", "2"], ["1", "1_mother", "2_mother_a", "2_mother_b"], ["1", "", "2", "2"]),
        (NUMBERS, [*NUMBERS, "calibration 1", "test_2"], [*NUMBERS, "", ""]),
    ],
)
def test_a_file_that_could_be_anothers_is_nobodys(ids, paths, expected):
    assert whose(ids, paths) == expected


def test_a_pattern_settles_what_inference_cannot():
    assert whose(["1", "2"], ["a/1_2", "a/2_1", "a/x"], "*_{participant}.wav") == ["2", "1", ""]


def test_a_file_among_the_controls_is_not_a_patients(tmp_path):
    names = ["controls/1.wav", "patients/2.wav", "controls/3.wav"]
    manifest = made(tmp_path, names, {"ID": ["P01", "P02", "P03"], "label": ["MDD", "MDD", "HC"]})
    assert manifest.table["participant"].tolist() == ["P02", "P03"]
    assert "filed among the controls" in manifest.unmatched[str(tmp_path / "study" / names[0])]


def test_modalities_tasks_and_strays(tmp_path):
    names = [
        f"{group}/{person}/{person}_{task}.{kind}"
        for group, person in (("MDD", "P01"), ("HC", "P10"))
        for task in ("reading", "free_talk")
        for kind in ("mp4", "wav", "txt")
    ]
    strays = ["README.txt", "MDD/P01/P01_reading.mp3", "MDD/P01/P01_reading.json", "HC/P11/P11_reading.wav"]
    sheet = {"ID": [1, 10, 12], "Diagnosis": ["MDD", "HC", "HC"], "Video": ["yes"] * 3, "Start": ["2020-01-01"] * 3}
    manifest = made(tmp_path, [*names, *strays, ".DS_Store"], sheet)
    table = manifest.table
    assert table[["participant", "task", "label"]].to_numpy().tolist() == [
        [person, task, label] for person, label in (("1", "MDD"), ("10", "HC")) for task in ("free_talk", "reading")
    ]
    assert table.loc[3, ["video", "speech", "text"]].tolist() == [
        f"study/HC/P10/P10_reading.{kind}" for kind in ("mp4", "wav", "txt")
    ]
    assert set(manifest.unmatched) == {str(tmp_path / "study" / name) for name in strays}
    assert manifest.without_data == ["12"]
    assert trimodal.load(manifest).modalities == ["face", "speech", "text"]


@pytest.mark.parametrize(
    "visits, form",
    [([1, 2], "{0}/ses-0{1}/a"), ([1, 2], "{0}_{1}"), (["baseline", "week 6"], "{1}/{0}"), (["T1", "T2"], "{0}{1}")],
)
def test_each_visit_gets_its_own_label(tmp_path, visits, form):
    rows = [(person, visit) for person in ("P1", "P2") for visit in visits]
    sheet = pd.DataFrame(rows, columns=["Subject", "Visit"]).assign(PHQ9=[3, 14, 20, 999])
    manifest = made(tmp_path, [f"{form.format(*row)}.wav" for row in rows], sheet[::-1])
    scores = dict(zip(manifest.table["speech"], manifest.table["score"], strict=True))
    assert [scores[f"study/{form.format(*row)}.wav"] for row in rows] == ["3", "14", "20", "999"]
    assert trimodal.inspect_corpus(trimodal.load(manifest)).unlabelled == 1


@pytest.mark.parametrize(
    "column, visits, spelt",
    [
        ("Week", [0, 4], ["week0", "week4"]),
        ("Time", ["Pre", "Post"], ["pre", "post"]),
        ("Interview date", ["2023-03-04", "2023-04-03"], ["20230304", "20230403"]),
        ("redcap_event_name", ["baseline_arm_1", "month_3_arm_1"], ["baseline", "month3"]),
        ("session", [1, 2], ["S1", "S2"]),
    ],
)
def test_other_names_for_visits(tmp_path, column, visits, spelt):
    names = [f"P{person}_{visit}.wav" for person in (1, 2, 3, 4) for visit in spelt]
    sheet, tilt = {"id": np.repeat([1, 2, 3, 4], 2), column: visits * 4}, np.arange(8) ** 2 + 0.5
    pd.DataFrame(sheet | {"tilt": tilt})[::-1].to_csv(table := tmp_path / "t.csv", index=False)
    manifest = made(tmp_path, names, sheet | {"label": [0, 1, 1, 0] * 2}, tables={"face": table})
    assert manifest.table["speech"].tolist() == [f"study/{name}" for name in names]
    assert manifest.table["label"].tolist() == ["0", "1", "1", "0"] * 2
    assert [item.sources["face"].inline.item() for item in trimodal.load(manifest).items] == tilt.tolist()


@pytest.mark.parametrize("spelt", [["T0", "T1"], ["1", "2", "3"]])
def test_visits_that_are_numbered_otherwise_are_refused(tmp_path, spelt):
    names = [f"P{person}_{visit}.wav" for person in (1, 2) for visit in spelt]
    sheet = {"id": [1, 1, 2, 2], "visit": [1, 2] * 2, "label": [0, 1, 1, 0]}
    with pytest.raises(UserError, match="number the visits alike"):
        made(tmp_path, names, sheet)
    assert len(made(tmp_path, names, sheet, pattern="{participant}_{session}").table) == 2 * (len(spelt) - 1)


def test_a_week_is_not_a_month(tmp_path):
    sheet = {"id": ["P1", "P1"], "visit": ["week 1", "month 3"], "label": [0, 1]}
    table = made(tmp_path, ["P1_wk1.wav", "P1_week3.wav"], sheet).table
    assert table["speech"].tolist() == ["study/P1_wk1.wav"]


def test_a_target_of_one_visit_labels_no_other(tmp_path):
    names = ["P1_T1.wav", "P1_T2.wav", "P2_T1.wav", "P2_T2.wav"]
    manifest = made(tmp_path, names, {"id": [1, 2], "PHQ_T1": [3, 12], "PHQ_T2": [15, 2]}, target="PHQ_T2")
    assert manifest.table["speech"].tolist() == ["study/P1_T2.wav", "study/P2_T2.wav"]


def test_a_word_for_a_missing_score_does_not_hide_the_models_of_a_wide_frame():
    scores = np.arange(30) % 25
    frame = pd.DataFrame({"participant": range(30), "label": ["skipped", *scores[1:]], "svm": scores + 0.5})
    result = trimodal.evaluate(frame, overrides={"target.missing": ["skipped"]})
    errors = result.metrics.query("system == 'svm' and metric == 'mae'")
    assert errors[["value", "n"]].to_numpy().tolist() == [[pytest.approx(0.5), 29]]


def test_only_models_are_taken_from_a_wide_frame():
    labels, rising = np.arange(20) % 2, np.linspace(0.1, 0.4, 20)
    columns = {"Diagnosis": labels, "rf_p0": 1 - rising - labels / 2, "rf_p1": rising + labels / 2, "threshold": 0.5}
    frame = pd.DataFrame(columns, index=[f"P{number}" for number in range(20)])
    result = trimodal.evaluate(frame, overrides={"evidence.bootstrap": 100})
    assert set(result.metrics["system"]) == {"rf"} and auc(result, "rf") == 1
    assert "The true label was taken from the column Diagnosis." in result.info["notes"]


def test_a_date_in_the_name_finds_the_visit(tmp_path):
    sheet = {"id": [1, 1], "visit": [1, 2], "Visit date": ["2023-01-04", "2023-06-01"], "label": [0, 1]}
    table = made(tmp_path, ["P1_2023-06-01.wav", "P1_20230104.wav"], sheet).table
    assert table["speech"].tolist() == ["study/P1_20230104.wav", "study/P1_2023-06-01.wav"]


def test_a_file_of_no_known_visit_gets_no_label(tmp_path):
    sheet = {"id": ["P1", "P1", "P2"], "visit": [1, 2, 1], "label": [0, 1, 1]}
    manifest = made(tmp_path, ["P1.wav", "P1_take2.wav", "P1_visit3.wav", "P2.wav", "P2_visit2.wav"], sheet)
    assert manifest.table["speech"].tolist() == ["study/P2.wav"] and len(manifest.unmatched) == 4


def test_a_sheet_of_files_needs_no_ids_that_the_paths_spell(tmp_path):
    names = ["Actor_01/a.wav", "Actor_01/b.wav", "Actor_02/c.wav"]
    table = made(tmp_path, names, {"file": ["c", "b", "a"], "label": [1, 1, 0]}).table
    assert table.iloc[:, :3].to_numpy().tolist() == [
        ["Actor_02", "c", "1"],
        ["Actor_01", "b", "1"],
        ["Actor_01", "a", "0"],
    ]


def test_spss_gives_value_labels_and_missing_values(tmp_path):
    frame = pd.DataFrame({"code": [1.0, 2.0], "group": [1.0, 2.0], "age": [30.0, 55.0]})
    labels, missing = {"group": {1: "MDD", 2: "control"}}, {"age": [55]}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=missing)
    folder = touch(tmp_path / "study", "01.wav", "02.wav")
    table = trimodal.init(folder, labels=tmp_path / "a.sav", out=tmp_path / "manifest.csv").table
    assert table[["participant", "label", "age"]].to_numpy().tolist() == [["1", "MDD", "30"], ["2", "control", ""]]


def test_only_the_same_manifest_is_written_again(tmp_path):
    made(tmp_path, ["1.wav", "2.wav"], {"id": [1, 2], "label": [0, 1]})
    before = made(tmp_path, [], {"id": [1, 2], "label": [0, 1]}).path.read_text()
    with pytest.raises(UserError, match="exists already"):
        made(tmp_path, [], {"id": [1, 2], "label": [1, 0]})
    assert (tmp_path / "manifest.csv").read_text() == before


@pytest.mark.parametrize(
    "sheet, message",
    [
        ({"id": [1, 2], "PHQ-9": [3, 12], "group": ["a", "b"]}, "--target"),
        ({"id": [1, 1], "label": [0, 1]}, "row 3.*another label"),
        ({"who": [1, 2], "label": [0, 1]}, "--participant"),
        ({"id": [8, 9], "label": [0, 1]}, "Nothing could be matched"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, sheet, message):
    with pytest.raises(UserError, match=message):
        made(tmp_path, ["1.wav", "2.wav"], sheet)
    assert not (tmp_path / "manifest.csv").exists()


def test_one_table_can_be_both_the_sheet_and_the_features(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["jitter", "tilt"])
    table.assign(id=range(20), sad=[0, 1] * 10, age=range(30, 70, 2)).to_csv(file := tmp_path / "all.csv", index=False)
    corpus = trimodal.load(trimodal.init(labels=file, tables={"speech": file}, out=tmp_path / "manifest.csv"))
    assert corpus.items[0].sources["speech"].names == ("jitter", "tilt") and corpus.columns == ["age", "label", "sad"]


def in_two_commands(tmp_path, *arguments):
    manifest, out = tmp_path / "manifest.csv", tmp_path / "run"
    settings = (
        "split.repeats=1",
        "evidence.permutations=0",
        "evidence.bootstrap=100",
        "transcriber=none",
        "diarizer=none",
    )
    run = [
        "run",
        "handcrafted",
        "--data",
        manifest,
        "--out",
        out,
        "--workers",
        1,
        *(f"--set={one}" for one in settings),
    ]
    for command in (["init", *arguments, "--out", manifest], run):
        assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 0
    assert (out / "report.html").exists()
    return trimodal.Result.load(out)


def auc(result, system):
    return result.metrics.query("system == @system and metric == 'auc' and condition == 'observed'")["value"].item()


def test_ufnets_tables_reach_a_report(tmp_path, shared):
    data = shared / "data" / "ufnet"
    tables = ["--table", f"face={data / 'smile.csv'}", "--table", f"speech={data / 'voice.csv'}"]
    result = in_two_commands(tmp_path, *tables, "--labels", data / "people.csv", "--target", "PD")
    assert (auc(result, "face"), auc(result, "speech")) == pytest.approx((0.875, 0.759), abs=0.02)


def test_ravdess_clips_reach_a_report(tmp_path, shared):
    data = shared / "data" / "ravdess"
    known = pd.read_csv(data / "manifest.csv").head(40)
    sheet = pd.DataFrame({"Actor": known["participant"].str[-2:].astype(int), "File": known["session"] + ".wav"})
    sheet.assign(Sad=known["label"]).to_excel(tmp_path / "sheet.xlsx", index=False)
    result = in_two_commands(tmp_path, data, "--labels", tmp_path / "sheet.xlsx", "--target", "Sad")
    written = pd.read_csv(tmp_path / "manifest.csv")
    assert written[["session", "label"]].equals(known[["session", "label"]]) and auc(result, "speech") > 0.7


@pytest.mark.parametrize("name, expected", [("internal", (0.932, 0.916, 0.906)), ("external", (0.879, 0.819, 0.771))])
def test_wide_predictions_give_the_published_aucs(shared, name, expected):
    result = trimodal.evaluate(shared / "data" / "lin-predictions" / f"{name}_dataset.csv")
    found = [auc(result, f"{model}_score") for model in ("whisper_all", "hubert", "wavlm")]
    assert found == pytest.approx(expected, abs=0.0005)
