"""Against differences of the exact grid solution. One model's programs serve nearly every test."""

import functools
import json

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import optimize, special

from jdiff import binary, datasets
from jdiff.binary import AR1, LocalLevel, Model, Regression, StudentT, log_evidence
from jdiff.binary.priors import half_normal
from jdiff.binary.sensitivity.numbers import free_numbers, numbers_of, with_numbers
from jdiff.binary.sensitivity.surface import Surface
from jdiff.binary.series import lay_out
from jdiff.cli import main
from jdiff.errors import InputError
from tests.binary.statistical import grid

DATA = datasets.seattle()[150:210]
Y, TRIALS = DATA["y"].to_numpy(float), DATA["n"].to_numpy(float)
Y[[7, 8, 30]] = np.nan  # and 60 steps are padded to 64
AT = {"nu": 4.0, "level_sd.scale": 0.5, "level_start.scale": 2.0}


def model(nu=4.0, scale=0.5):
    return Model(LocalLevel(half_normal(scale), dist.Normal(0.0, 2.0)), StudentT(nu))


@functools.cache
def solve(nu, scale, start=2.0):
    return grid.solve(Y, TRIALS, grid.link_cdf("t", nu), sd_scale=scale, start_sd=start, reach=30)


def exact(field, name, order=1):
    step = AT[name] / 100
    low, middle, high = (
        getattr(solve(*(AT | {name: AT[name] + move}).values()), field) for move in (-step, 0, step)
    )
    return (high - low) / (2 * step) if order == 1 else (high - 2 * middle + low) / step**2


def evidence(numbers):
    return log_evidence(model(*numbers), Y, TRIALS, key=0).value


@pytest.fixture(scope="module")
def fit():
    return binary.fit(model(), Y, TRIALS, key=0, draws=8000)


@pytest.mark.parametrize("float64", [True, False])
def test_the_evidences_gradient_is_the_grids(float64):
    with jax.enable_x64(float64):
        gradient = jax.grad(evidence)([4.0, 0.5])
    np.testing.assert_allclose(gradient, [exact("log_evidence", x) for x in list(AT)[:2]], 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("float64", [True, False])
def test_second_derivatives_of_the_evidence_under_jit_and_vmap(float64):
    def twice(numbers):
        return jax.jacrev(lambda x: (jax.grad(evidence)(x),) * 2, has_aux=True)(numbers)

    with jax.enable_x64(float64):
        hessian, gradient = jax.jit(jax.vmap(twice))(np.array([[3.0, 1.0], [4.0, 0.5]]))
    names = list(AT)[:2]
    np.testing.assert_allclose(gradient[1], [exact("log_evidence", x) for x in names], 0.05)
    second = [exact("log_evidence", x, 2) for x in names]
    np.testing.assert_allclose(np.diag(hessian[1]), second, 0.05)


@pytest.mark.parametrize("name", AT)
def test_posterior_derivatives_are_the_grids(fit, name):
    found = fit.sensitivity()
    for quantity, field in [("level_sd", "sd_mean"), ("probability", "smoothed")]:
        (value, error), truth = found.derivative(quantity, name), exact(field, name)
        assert np.all(np.abs(value - truth) < 4.5 * error)
    assert np.abs(truth / error).max() > (4 if name == "nu" else 8)
    slope, error = found.evidence.derivative[name], found.evidence.error[name]
    assert slope == pytest.approx(exact("log_evidence", name), abs=4 * error)


def test_posterior_derivatives_predict_a_refit(fit):
    low, high = (binary.fit(model(scale=x), Y, TRIALS, key=1, draws=16000) for x in (0.45, 0.55))
    low, high = low.parameters["level_sd"], high.parameters["level_sd"]
    value, error = fit.sensitivity().derivative("level_sd", "level_sd.scale")
    noise = np.hypot(0.1 * error, low.sd * np.sqrt(2 / low.ess))
    assert high.mean - low.mean == pytest.approx(0.1 * value, abs=3.5 * noise)
    assert 0.1 * value > 5 * noise


def test_case_weights_and_powers_against_the_grid(fit):
    """The grid takes fractional counts. Powers of the normal priors only change their scales."""
    found, cdf = fit.sensitivity(), grid.link_cdf("t", 4.0)

    def slope(weights):
        low, high = (
            grid.solve(Y * w, TRIALS * w, cdf, reach=30) for w in (1 - weights, 1 + weights)
        )
        return (high.sd_mean - low.sd_mean) / 0.02

    value, error = found.weight_derivative("level_sd")
    day = np.abs(value).argmax()
    assert value[day] == pytest.approx(slope(0.01 * (np.arange(60) == day)), abs=4 * error[day])
    scaling = found.power_scaling["level_sd"]
    assert scaling.likelihood_shift == pytest.approx(slope(np.full(60, 0.01)), rel=0.1)
    through_scales = -sum(AT[name] * exact("sd_mean", name) for name in list(AT)[1:]) / 2
    assert scaling.prior_shift == pytest.approx(through_scales, rel=0.1)
    assert found.influence.values[[7, 8, 30]].tolist() == [0, 0, 0]
    assert len(found.plot().axes) == 2


def test_a_rankings_tipping_point_is_the_grids():
    ranking = binary.rank({"heavy": model(2.0), "light": model(8.0)}, Y, TRIALS, key=0, draws=4000)

    def factor(nu):
        return solve(nu, 0.5).log_evidence - solve(8.0, 0.5).log_evidence

    halfway = (factor(2.0) + factor(3.0)) / 2
    found = ranking.sensitivity({"heavy.nu": (1.5, 4)}, model="heavy", threshold=halfway)
    assert factor(found.tipping.point["heavy.nu"]) == pytest.approx(
        halfway, abs=3 * found.tipping.noise
    )
    assert found.tipping.noise < 0.03
    slope = (factor(2.01) - factor(1.99)) / 0.02
    assert found.local.derivative["heavy.nu"] == pytest.approx(slope, rel=0.05)
    assert {"light.nu", "level_sd.scale"} < found.local.at.keys()

    time, influence = found.influence.largest()[0]
    weights = [1 + move * (np.arange(60) == time) for move in (-0.01, 0.01)]
    (a, b), (c, d) = (
        [
            grid.solve(Y * w, TRIALS * w, grid.link_cdf("t", nu), reach=30).log_evidence
            for w in weights
        ]
        for nu in (2, 8)
    )
    assert influence == pytest.approx((b - a - d + c) / 0.02, abs=4 * found.influence.error.max())
    for bounds in [{"heavy.nu": (0, 3)}, {"level_sd.scale": (0, 1)}, {"nu": (1, 2)}]:
        with pytest.raises(InputError, match=next(iter(bounds))):
            ranking.sensitivity(bounds)


def test_other_priors_reuse_runs_only_where_their_weights_stay_even():
    target = lay_out(model(), Y, TRIALS).target
    surface, names = Surface(target, jax.random.PRNGKey(0), 1), list(numbers_of(target))
    error = surface.sampled(surface.start).error
    for name, number, sampled in [
        ("level_sd.scale", 1.5, 1),
        ("level_start.scale", 1.2, 1),
        ("level_sd.scale", 0.02, 2),
        ("nu", 3.0, 3),
    ]:
        value, _ = surface(np.where(np.array(names) == name, number, surface.start))
        wanted = solve(*(AT | {name: number}).values()).log_evidence
        assert value == pytest.approx(wanted, abs=6 * error)
        assert len(surface._known) == sampled


@pytest.mark.slow
def test_runs_are_reweighted_within_their_own_bounds():
    def over_sd(high, scale):
        nodes, weights = np.polynomial.legendre.leggauss(16)
        sds = high * (nodes + 1) / 2
        logs = [grid.solve(Y, TRIALS, sd=sd).log_evidence for sd in sds]
        prior = weights * np.exp(-0.5 * (sds / scale) ** 2)
        return special.logsumexp(logs, b=prior / prior.sum())

    prior = dist.TruncatedNormal(0.0, 0.3, low=0.0, high=1.0)
    target = lay_out(Model(LocalLevel(prior)), Y, TRIALS).target
    surface, names = Surface(target, jax.random.PRNGKey(0), 1), list(numbers_of(target))
    numbers = surface.start.copy()
    for high, scale in [(0.3, 0.3), (0.3, 0.2)]:
        numbers[[names.index("level_sd.high"), names.index("level_sd.scale")]] = high, scale
        assert surface(numbers)[0] == pytest.approx(over_sd(high, scale), abs=0.015)
    assert len(surface._known) == 1


def test_the_best_prior_scale_is_the_grids():
    found = binary.maximise_evidence(model(scale=2.0), Y, TRIALS, wrt="level_sd.scale", key=0)
    best = optimize.minimize_scalar(
        lambda x: -solve(4.0, x).log_evidence, bounds=(0.02, 2), options={"xatol": 1e-3}
    )
    bend = sum(solve(4.0, best.x * x).log_evidence + best.fun for x in (0.99, 1.01))
    error = 0.01 * best.x / np.sqrt(-bend)
    assert found.converged
    assert found.estimate["level_sd.scale"] == pytest.approx(best.x, abs=0.1 * error)
    assert found.standard_error["level_sd.scale"] == pytest.approx(error, rel=0.15)
    with pytest.raises(InputError, match="starting numbers"):
        binary.maximise_evidence(Model(LocalLevel()), Y, TRIALS)


def test_the_command_on_one_link_and_on_two(tmp_path, capsys):
    DATA.assign(y=Y).to_csv(tmp_path / "rain.csv")
    command = ["fit", str(tmp_path / "rain.csv"), "--link", "t:4"]
    assert main([*command, "--sensitivity", "--out", str(tmp_path)]) == 0
    assert "The fit leans most on" in capsys.readouterr().out
    assert (tmp_path / "sensitivity.png").exists()
    assert main([*command, "--link", "t:8", "--bound", "level_sd.scale=0.1:0.4", "--json"]) == 0
    best, other = json.loads(capsys.readouterr().out)
    assert best["verdict_sensitivity"]["tipping"]["curves"]["level_sd.scale"]["holds"] == [0.1, 0.4]
    assert {row["name"] for row in other["sensitivity"]["assumptions"]} > AT.keys()
    assert main([*command, "--bound", "nu=1:3"]) == 2


def test_every_prior_number_has_a_name_and_moves_its_whole_prior():
    x = np.column_stack([np.ones(60), np.arange(60)])
    parts = AR1(dist.Uniform(-1, 1), dist.TruncatedNormal(0.2, 1.0, low=0.0)) + Regression(
        x, names=["one", "day"]
    )
    parts += LocalLevel(sd=dist.LogNormal(-2.0, 1.0), start=0.0) + LocalLevel(sd=0.1)
    target = lay_out(Model(parts, StudentT()), Y, TRIALS).target
    numbers = numbers_of(target)
    names = (
        "ar_sd.loc ar_sd.scale coefficients.loc[one] coefficients.loc[day] coefficients.scale[one] "
        "coefficients.scale[day] level_sd.loc level_sd.scale level_start level_sd_2 "
        "level_start_2.loc level_start_2.scale nu.concentration nu.rate"
    )
    assert free_numbers(numbers) == names.split()
    changes = {"ar_phi.low": 0.5, "level_sd.loc": 1.0, "level_sd_2": 0.3}
    values = np.array([changes.get(name, number.value) for name, number in numbers.items()])
    moved = jax.jit(with_numbers)(target, values).model.parameters()
    assert (moved["ar_phi"].support.lower_bound, moved["level_sd_2"]) == (0.5, 0.3)
    assert moved["level_sd"].base_dist.loc == 1


@pytest.mark.slow
def test_a_uniform_priors_bounds_and_a_fixed_sd():
    def over_sd(low, high):
        nodes, weights = np.polynomial.legendre.leggauss(12)
        sds = low + (high - low) * (nodes + 1) / 2
        logs = [grid.solve(Y, TRIALS, sd=sd).log_evidence for sd in sds] + np.log(weights / 2)
        return np.array([special.logsumexp(logs), special.softmax(logs) @ sds])

    def uniform(ends):
        return Model(LocalLevel(sd=dist.Uniform(*ends)))

    ends = np.array([0.05, 0.25])
    found = binary.fit(uniform(ends), Y, TRIALS, key=0, draws=16000).sensitivity()
    gradient = jax.grad(lambda x: log_evidence(uniform(x), Y, TRIALS, key=0).value)(ends)
    for name, move, slope in zip(
        ["level_sd.low", "level_sd.high"], 1e-3 * np.eye(2), gradient, strict=True
    ):
        truth = (over_sd(*ends + move) - over_sd(*ends - move)) / 2e-3
        value, error = found.derivative("level_sd", name)
        assert value == pytest.approx(truth[1], abs=4 * error)
        assert error < 0.05 * abs(truth[1])
        assert found.evidence.derivative[name] == pytest.approx(
            truth[0], abs=4 * found.evidence.error[name]
        )
        assert slope == pytest.approx(truth[0], rel=0.05, abs=0.05)

    best = optimize.minimize_scalar(
        lambda sd: -grid.solve(Y, TRIALS, sd=sd).log_evidence, bounds=(0.01, 1)
    )
    fitted = binary.maximise_evidence(Model(LocalLevel(sd=1.0)), Y, TRIALS, key=0)
    assert fitted.estimate["level_sd"] == pytest.approx(
        best.x, abs=0.1 * fitted.standard_error["level_sd"]
    )


@pytest.mark.slow
def test_ten_priors_of_a_regression_predict_refits():
    x = np.column_stack([np.ones(60), np.linspace(-1, 1, 60)])
    at = {"ar_phi.concentration1": 4.0, "ar_phi.concentration0": 3.0, "ar_sd.concentration": 3.0}
    at |= {"ar_sd.rate": 8.0, "coefficients.loc[x0]": 0.0, "coefficients.loc[x1]": 0.2}
    at |= {"coefficients.scale[x0]": 0.5, "coefficients.scale[x1]": 0.4}
    at |= {"nu.concentration": 3.0, "nu.rate": 0.5}

    def refit(values, key):
        v = np.array(list(values.values()))
        parts = AR1(dist.Beta(*v[:2]), dist.Gamma(*v[2:4])) + Regression(
            x, dist.Normal(v[4:6], v[6:8])
        )
        link = StudentT(binary.GammaAboveOne(*v[8:]))
        return binary.fit(Model(parts, link), Y, TRIALS, key=key, draws=4000)

    rows, scores = refit(at, 0).sensitivity().to_dict()["assumptions"], []
    assert {row["name"] for row in rows} == at.keys()
    for key, row in enumerate(rows, 1):
        name, step = row["name"], max(0.15 * row["value"], 0.06)
        low, high = (
            refit(at | {name: at[name] + s * step}, 100 + s * key).parameters for s in (-1, 1)
        )
        for label, slope in row["derivative"].items():
            noise = np.hypot(*(e.sd / e.ess**0.5 for e in (low[label], high[label])))
            miss = high[label].mean - low[label].mean - 2 * step * slope
            scores.append(
                [miss, 2 * step * slope] / np.hypot(noise, 2 * step * row["error"][label])
            )
    misses, signals = np.sqrt(np.mean(np.square(scores), 0))
    print(f"Misses {misses:.2f} and changes {signals:.1f}, in stated errors (rms of {len(scores)})")
    assert misses < 1.4
    assert signals > 5


@pytest.mark.parametrize("name", ["probit", "logit", "t", "slash", "variance-gamma"])
def test_link_gradients_far_into_the_tails(name):
    @jax.jit
    def both(predictor, nu):
        def terms(predictor, nu):
            return binary.link_named(name, nu).binomial_log_likelihood(predictor, 2.0, 1.0)

        return jax.vmap(jax.value_and_grad(terms, (0, 1)), (0, None))(predictor, nu)

    at = np.array([-1e6, -300.0, -40.0, -1.0, 0.5, 8.0, 40.0, 1e4])
    slopes = both(at, 3.0)[1]
    by_predictor = (both(at * (1 + 1e-5), 3.0)[0] - both(at * (1 - 1e-5), 3.0)[0]) / (2e-5 * at)
    np.testing.assert_allclose(slopes[0], by_predictor, 1e-6)
    np.testing.assert_allclose(slopes[1], (both(at, 3.0001)[0] - both(at, 2.9999)[0]) / 2e-4, 1e-6)
