import numpy as np
import polars as pl
import pytest

from butfor_trainer.data.splits import move_chances


@pytest.fixture
def ratings(butfor):
    rng = np.random.default_rng(99)
    items = rng.choice(50, 20_000, p=(shares := 1 / np.arange(3, 53)) / shares.sum())
    return butfor.file(
        pl.DataFrame({"user_id": np.arange(20_000) % 400, "item_id": items, "rating": rng.integers(1, 6, 20_000)})
    )


def parts(butfor, ratings, *flags):
    butfor.run("split", ratings, "--out", "parts", "--positive-from", 5, *flags)
    return [pl.read_csv(butfor.folder / f"parts/{name}.csv") for name in ("train", "valid", "test")]


def test_the_skewed_split_is_60_10_10_20_with_a_uniform_test(butfor, ratings):
    train, valid, test = parts(butfor, ratings)
    sizes = [len(rows) for rows in (train.filter(source="control"), train.filter(source="uniform"), valid, test)]
    assert sum(sizes) == 20_000
    assert np.divide(sizes, 20_000) == pytest.approx([0.6, 0.1, 0.1, 0.2], abs=0.01)
    assert test["item_id"].unique_counts().max() < 1.5 * len(test) / 50
    assert (set(valid["source"]), set(test["source"])) == ({"control"}, {"uniform"})
    assert move_chances(np.array([1] + [100] * 100)).max() == 0.9
    assert parts(butfor, ratings)[2].equals(test)
    assert not parts(butfor, ratings, "--seed", 1)[2].equals(test)


def test_the_regular_split_is_70_10_20_for_each_user(butfor, ratings):
    assert [set(part["user_id"].unique_counts()) for part in parts(butfor, ratings, "--protocol", "regular")] == [
        {35},
        {5},
        {10},
    ]
