from butfor_trainer.evaluation.comparison import BenchmarkData
from butfor_trainer.fitting import tuning
from tests.support import logs


def test_compare_gives_spreads_reasons_and_the_figure(butfor, monkeypatch):
    monkeypatch.setattr(tuning, "BUDGET", 1)
    files = (butfor.file(logs.impressions(), "train.csv"), butfor.file(logs.impressions(seed=1), "test.csv"))
    methods = "--method", "bias", "--method", "cause-avg"
    found = butfor.json("compare", *files, *methods, "--seeds", 2, "--figure", "figure.png")
    bias, cause = found["methods"]
    assert cause["auc"] > bias["auc"] + 0.2 > 0.2 > cause["sd"]["auc"] > 0
    assert len({point["uniform_rows"] for point in found["curve"]}) == 5
    assert (butfor.folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    butfor.file(logs.impressions(uniform=0), "train.csv")
    assert "needs uniform impressions" in butfor.run("compare", *files, "--method", "sp2v-test")
    assert "no method 'svd'" in butfor.refusal("compare", *files, "--method", "svd")


def test_copies_of_validation_rows_in_the_training_file_are_not_fitted(butfor):
    rows = logs.impressions(500, users=500).unique(["user_id", "item_id"], maintain_order=True)
    train, validation = butfor.file(rows, "train.csv"), butfor.file(rows.head(100), "valid.csv")
    assert len(BenchmarkData.read(train, train, validation).dataset.impressions) == rows.height - 100
