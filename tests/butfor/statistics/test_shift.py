import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from butfor.statistics import wasserstein
from butfor.statistics.shift import as_independent_samples, shift
from tests.support.simulations import clustered, shifted


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 256), st.integers(0, 99))
def test_sliced_distances_agree_with_pot(n, m, width, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, width)), rng.exponential(size=(m, width))
    slices = wasserstein.uniform_slices(width, 8, rng)
    assert wasserstein.sliced(x, y, slices) == pytest.approx(
        ot.sliced_wasserstein_distance(x, y, projections=slices.T), abs=1e-6
    )
    assert wasserstein.wasserstein_1d(x[:, 0], y[:, 0]) ** 2 == pytest.approx(
        ot.wasserstein_1d(x[:, 0], y[:, 0], p=2), abs=1e-6
    )


@pytest.mark.parametrize("width", [2, 3, 64, 256])
@pytest.mark.parametrize("kappa", [0.01, 1, 100, 5000, 100_000])
def test_the_kl_agrees_with_numerical_integration(width, kappa):
    angles = (np.arange(200_000) + 0.5) * np.pi / 200_000
    log_uniform = (width - 2) * np.log(np.sin(angles))
    log_uniform -= logsumexp(log_uniform)
    log_ratio = kappa * np.cos(angles) - logsumexp(log_uniform + kappa * np.cos(angles))
    integral = np.exp(log_uniform + log_ratio) @ log_ratio
    assert wasserstein.VonMisesFisher(np.eye(width)[0], kappa).kl == pytest.approx(integral, rel=1e-5, abs=1e-8)


def test_a_small_shift_is_noticed_and_its_direction_found():
    rng = np.random.default_rng(0)
    runs = [
        (shift(*as_independent_samples(x, y), rng), d) for x, y, d in (shifted(rng, 2000, 64, 0.35) for _ in range(6))
    ]
    assert all(found.drifted for found, _ in runs)
    assert np.mean([found.direction @ direction for found, direction in runs]) >= 0.6
    assert all(found.training["max_sw"] > found.max_sw > found.dsw > found.sw for found, _ in runs)


def test_a_change_of_spread_alone_is_noticed():
    rng = np.random.default_rng(0)
    x, y, _ = shifted(rng, 1000, 8, 0)
    found = shift(*as_independent_samples(x, y * [1, 1, 1, 1.6, 1, 1, 1, 1]), rng)
    assert found.drifted
    assert abs(found.direction[3]) > 0.9


def test_clustered_rows_raise_few_alarms_only_because_clusters_are_respected():
    rng = np.random.default_rng(0)
    pairs = [(clustered(rng, 60, 4), clustered(rng, 80, 4, 60)) for _ in range(24)]
    assert sum(shift(*pair, rng).drifted for pair in pairs) <= 3
    assert sum(shift(*as_independent_samples(a.rows, b.rows), rng).drifted for a, b in pairs[:5]) >= 4


@pytest.mark.parametrize("rows", [np.ones((50, 3)), np.arange(50)[:, None] % 2], ids=["constant", "one column"])
def test_degenerate_samples_are_alike(rows):
    assert not shift(*as_independent_samples(rows, rows), np.random.default_rng(0)).drifted


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (np.ones((5, 3)), "too few rows"),
        (np.ones((50, 4)), "3 and 4 columns"),
        (np.where(np.arange(150).reshape(50, 3) == 22, np.nan, 1), "NaN or infinity in row 7"),
        (np.ones(50), "a vector to a row"),
        (np.array([[{}]]), "not a .npy file of numbers"),
    ],
)
def test_bad_arrays_get_a_clear_error(butfor, second, cause):
    np.save(butfor.folder / "a.npy", np.ones((50, 3)))
    np.save(butfor.folder / "b.npy", second)
    assert cause in butfor.refusal("drift", "--vectors", "a.npy", "b.npy")


def test_the_command_on_two_arrays(butfor):
    for name, rows in zip("ab", shifted(np.random.default_rng(0), 300, 8, 1), strict=False):
        np.save(butfor.folder / f"{name}.npy", rows.astype(np.float32))
    found = butfor.json("drift", "--vectors", "a.npy", "b.npy")
    assert found["drifted"] is True
    assert found["p_value"] < 0.01 < found["sw"] < found["pac_sw"]
    assert "They differ" in butfor.run("drift", "--vectors", "a.npy", "b.npy")
