"""The default comparison's parts, and their sum, against dense algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import gammaln

from jdiff import compare
from jdiff.diffusion import Observations
from jdiff.diffusion.comparison import events, marginals, seasons, whitening
from jdiff.diffusion.comparison.assumptions import DEFAULT_WEIGHTS
from jdiff.diffusion.comparison.error_models import ErrorModel
from jdiff.diffusion.comparison.estimates import shock_half_life
from jdiff.diffusion.comparison.series import Standardised
from tests.diffusion.comparison import reference

MODELS = [
    {},
    {"alpha": 1e-6},
    {"alpha": 20.0},
    {"momentum": -0.4},
    {"alpha": 0.3, "momentum": 0.6},
    {"alpha": 0.05, "calming": 10.0},
    {"noise": 3.0},
    {"alpha": 0.1, "noise": 2.0, "damping": 0.6},
    {"noise": 1.5, "damping": 0.88, "frequency": 0.7},
    {"alpha": 0.2, "noise": 1.0, "damping": 0.8, "frequency": 0.5, "shocks": 0.0},
    {"wander": 0.01, "momentum": 0.5},
    {"wander": 2.0, "noise": 1.0},
]
NO_CLEANING = {"wild_weight": 0, "season_weight": 0}


def stacked(models):
    return jax.tree.map(lambda *x: np.array(x, float), *(ErrorModel(**model) for model in models))


def example(even, count=300):
    """A walk in standard units, which spans two blocks, and its times."""
    rng = np.random.default_rng(1)
    times = np.append(0, np.cumsum(np.ones(count) if even else rng.uniform(0.2, 2, count)))
    times, values = times * count / times[-1], rng.normal(size=count + 1).cumsum()
    series = Standardised.of(Observations(values, None if even else times, count, count, 1.0, 0.0))
    return series, (values - values[0]) / float(series.scale), times


def logs(marginal, degrees):
    return marginal.exponent - jnp.log(marginal.volume) / 2 + gammaln(degrees / 2) - np.log(2)


@pytest.mark.parametrize("even", [True, False])
def test_every_error_model_with_covariates_and_each_event(even):
    series, y, t = example(even)
    covariates, dates = (
        np.random.default_rng(2).normal(size=(301, 2)),
        jnp.array([40.0, 255, 120, 77]),
    )

    @jax.jit
    def computed(model):
        columns = events.event_columns(series, dates, whitening.line_columns(covariates))
        sums, _ = whitening.Whitener(series, model, columns).run()
        known = marginals.Known(298, series.trend)
        fit = marginals.fit(marginals.without_level(sums, known), known, np.arange(5), 7.0)
        return [
            logs(marginals.flat_marginal(fit, drifts, known), 298 - drifts) for drifts in (0, 1)
        ]

    shifts, bends = (reference.event_columns(t, kind) for kind in ("shift", "slope"))
    found = np.array(computed(stacked(MODELS)))
    for model, result in zip(MODELS, found.transpose(2, 0, 1), strict=True):
        fading = reference.event_columns(t, "shock", model.get("alpha", 0))
        start = np.exp(-model.get("alpha", 0) * t)
        columns = np.array([shifts[40], shifts[255], bends[120], fading[77], start])
        for drifts in (0, 1):
            flat = [t**0, *covariates.T, *[t] * drifts]
            expected = reference.with_events(y, reference.covariance(t, **model), flat, columns, 7)
            np.testing.assert_allclose(result[drifts], expected[0], 0, 1e-4, err_msg=str(model))


def test_a_given_level_and_the_coefficients():
    series, y, t = example(False, 40)
    models, level = MODELS[4:7:2], 0.3
    columns = events.event_columns(series, jnp.array([9.0, 9, 9, 9]), whitening.line_columns())
    sums, _ = whitening.Whitener(series, stacked(models), columns).run()
    for given in (None, level):
        known = marginals.Known(40, series.trend, None, given)
        found = marginals.coefficients(sums, known, True, jnp.zeros(2, int), 5.0)
        free = [0, 1, 2] if given is None else [0, 2]
        design = np.column_stack([t, t**0, reference.event_columns(t, "shift")[9]])[:, free]
        for lane, model in enumerate(models):
            precision, z = np.linalg.inv(reference.covariance(t, **model)), y - (given or 0)
            spread = np.linalg.inv(
                design.T @ precision @ design + np.diag([0, 0, 1 / 5])[free][:, free]
            )
            mean = spread @ design.T @ precision @ z
            np.testing.assert_allclose(found.mean[np.array(free), lane], mean)
            np.testing.assert_allclose(found.variance[np.array(free), lane], np.diag(spread))
            assert found.squares[lane] == pytest.approx(z @ precision @ (z - design @ mean))


@pytest.mark.parametrize("even", [True, False])
@pytest.mark.parametrize("conditional", [True, False])
def test_the_plain_fast_path_is_the_filter(even, conditional):
    series, _, _ = example(even)
    model = stacked(MODELS[:3])

    @jax.jit
    def both():
        products = whitening.even_products(series)
        whitener = whitening.Whitener(series, model, whitening.line_columns(), conditional)
        return whitening.clean_sums(series, model, products, conditional), whitener.run()[0]

    for fast, general in zip(*both(), strict=True):
        np.testing.assert_allclose(fast, general, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("even", "count"), [(True, 60), (False, 300)])
def test_one_backward_pass_gives_every_date(even, count):
    series, y, t = example(even, count)
    models = [MODELS[k] for k in (0, 4, 6)] + [{"alpha": 0.1, "noise": 2.0}]

    def store(table, steps, marginal):
        found = logs(marginal, count - np.array([0, 1, 1, 1])[:, None, None])
        return table.at[:, steps.index.astype(int)].set(found)

    blank = jnp.zeros((4, series.size, 4))
    found = jax.jit(lambda: events.log_marginals_by_date(series, stacked(models), store, blank))()
    for lane, model in enumerate(models):
        matrix = reference.covariance(t, **model)
        unit = np.exp(np.linalg.slogdet(matrix)[1] / t.size)
        for case, (kind, flat, variance) in enumerate(
            [
                ("shift", [t**0], 100),
                ("shift", [t**0, t], 100),
                ("slope", [t**0, t], 0.3),
                ("shock", [t**0, t], 100),
            ]
        ):
            columns = reference.event_columns(t, kind, model.get("alpha", 0))
            (expected,) = reference.with_events(y, matrix, flat, columns, variance * unit)
            np.testing.assert_allclose(found[case, :count, lane], expected, rtol=0, atol=1e-6)


def series_of(kind):
    rng, k = np.random.default_rng(5), np.arange(40)
    shocks = rng.normal(size=40)
    return {
        "walk": shocks.cumsum(),
        "shift": lfilter([1], [1, -0.4], shocks) + 6 * (k > 24),
        "bend": shocks.cumsum() + 3 * k - 0.03 * k**2,
        "cooling": 20 + 30 * np.exp(-k / 4) + 0.5 * shocks,
    }[kind]


def assert_same_answer(result, totals):
    """Closely where a model has a chance, and to a tenth of its distance where it has none."""
    expected = np.append(0, reference.log_factors(totals))
    found = np.array(list(result.log_bayes_factor.values()))
    behind = expected.max() - expected
    assert np.all(np.abs(found.max() - found - behind) < 0.2 + 0.1 * behind), (found, expected)


@pytest.mark.parametrize("kind", ["walk", "shift", "bend", "cooling"])
def test_the_default_matches_dense_quadrature_over_every_date(kind):
    values, rates = series_of(kind), 64 if kind in ("cooling", "bend") else 16
    totals = reference.log_totals(values, np.arange(40.0), 0.25, rates)
    assert_same_answer(compare(values, **NO_CLEANING), totals)


def test_a_spike_between_the_first_nodes_is_found():
    """A clean decay fits only within a few percent of its own half-life."""
    times = np.arange(30.0)
    values = 20 + 30 * 0.5 ** (times / 3) + 0.05 * np.random.default_rng(6).normal(size=30)
    totals = reference.log_totals(values, times, 0.25, 32, within=(2.85, 3.15))
    assert_same_answer(compare(values, **NO_CLEANING), totals)


def test_the_two_clocks_are_averaged():
    steps = np.random.default_rng(7).uniform(0.5, 1.5, 39)
    times, values = np.append(0, steps.cumsum()) / steps.mean(), series_of("walk")
    elapsed = reference.log_totals(values, times, np.median(np.diff(times)) / 4, 16)
    by_observation = reference.log_totals(values, np.arange(40.0), 0.25, 16)
    result = compare(values, times, **NO_CLEANING)
    assert_same_answer(result, np.logaddexp(elapsed, by_observation))
    assert result.clock == ("elapsed" if elapsed[0] > by_observation[0] else "observations")


@pytest.mark.parametrize("rho", [1.0, 0.7])
def test_a_season_fitted_once_is_close_to_exact_columns(rho):
    """The marginals of the models near the truth differ from the exact ones by one constant."""
    t, rng = np.arange(240.0), np.random.default_rng(8)
    waves = [f(2 * np.pi * h * t / 12) for h in (1, 2) for f in (np.cos, np.sin)]
    values = lfilter([1], [1, -rho], rng.normal(size=240)) + np.dot([5, 2, -3, 1], waves)
    models = [{}, {"alpha": 0.1}, {"alpha": 0.4}, {"momentum": 0.3}, {"noise": 0.7}, MODELS[7]]

    @jax.jit
    def computed(model):
        series = Standardised.of(Observations.evenly(values))
        season = seasons.find_season(series, 1.0, 0.0, 0.5, 0.0)
        series = series.less(season.values)
        sums, _ = whitening.Whitener(series, model, whitening.line_columns()).run()
        known = marginals.Known(239 - season.columns.sum(), series.trend)
        fit = marginals.fit(marginals.without_level(sums, known), known)
        charge = seasons.log_information(model, season.columns, season.frequencies)
        return season, logs(marginals.flat_marginal(fit, True, known), 1) - charge / 2

    season, found = computed(stacked(models))
    assert (season.period, season.columns.sum()) == (12, 4)
    flat = [t**0, t, *waves]
    exact = [reference.log_marginal(values, reference.covariance(t, **x), flat) for x in models]
    assert np.ptp(found - np.array(exact)) < 0.15


def test_a_shocks_half_life_is_that_of_its_response():
    cases = [(1.3, -0.4), (0.5, 0.3), (1.39, -0.69), (1.9, -0.9025 + 1e-4), (0.3, 0.0), (0.2, -0.5)]
    for first, second in cases:
        roots = sorted(np.roots([1, -first, -second]), key=lambda x: -x.real - x.imag)
        model = {"alpha": -np.log(abs(roots[0])), "frequency": np.angle(roots[0])}
        model["momentum"] = 0 if model["frequency"] else roots[1].real
        response = np.abs(lfilter([1], [1, -first, -second], np.arange(500) == 0))
        last = np.flatnonzero(response >= 0.5).max()
        assert last <= shock_half_life(stacked([model]))[0] <= last + 1
    assert shock_half_life(stacked([{"alpha": -np.log(0.8), "momentum": 0.5}])) == pytest.approx(
        7.4, abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "fractional"},
        {"prior": (0.1, 0.5), "level": 4.0},
        {"alpha": 0.3, "sigma": 1.2},
    ],
    ids=str,
)
def test_with_every_part_left_out_the_default_is_the_plain_comparison(options):
    values, nothing = series_of("shift"), dict.fromkeys(DEFAULT_WEIGHTS, 0)
    plain, default = compare(values, plain=True, **options), compare(values, **options, **nothing)
    assert default.log_bayes_factor == pytest.approx(plain.log_bayes_factor, abs=0.15)
    for name, interval in plain.estimates().items():
        assert default.estimates()[name].median == pytest.approx(interval.median, rel=0.1)
