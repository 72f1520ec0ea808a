"""The law of a linear forecast's errors: their size, their shape, and how they move together."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from isl_jax.stats.arrays import Values
from isl_jax.stats.marginal import fit_marginal
from isl_jax.storage.codec import storable

SCORES = np.linspace(-5, 5, 41)
_MOST_OWN_CORRELATIONS = 2**23
_MOST_TABLE_VALUES = 50_000
# With this many independent errors, their own shape and the normal one count equally.
_SHAPE_PRIOR = 100
# Errors are widened by this over their number of independent stretches.
_DOUBT = 2.0


@storable
class Errors(NamedTuple):
    """An error is `spread * (volatility / usual) ** power` times a value from `table`.

    Attributes:
        usual, power: `(channels,)`. Volatility is the window's standard deviation.
        spread: `(channels, horizon)`.
        table: `(channels, scores)`, the standardised errors at the normal `SCORES`.
        over_time: `(channels or 1, horizon, horizon)`, from shocks to scores along a path.
        over_channels: `(channels, channels)`, from independent shocks to the channels' shocks.
    """

    usual: Values
    power: Values
    spread: Values
    table: Values
    over_time: Values
    over_channels: Values


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    return np.nansum(values, axis=axis) / np.maximum(np.sum(~np.isnan(values), axis=axis), 1)


def _correlation(products: np.ndarray) -> np.ndarray:
    products = products + 1e-4 * np.eye(products.shape[-1]) * (products.max() + 1e-12)
    sizes = np.sqrt(np.diagonal(products, axis1=-2, axis2=-1))
    return products / (sizes[..., :, None] * sizes[..., None, :])


def _channel_mixing(scores: np.ndarray, over_time: np.ndarray) -> np.ndarray:
    """Mixes the shocks so that the channels' scores at one step have the correlation seen."""
    flat, factors = scores.reshape(len(scores), -1), over_time.reshape(len(over_time), -1)
    overlap = factors @ factors.T / over_time.shape[1]
    sizes, axes = np.linalg.eigh((_correlation(flat @ flat.T) / overlap.clip(0.05)).clip(-1, 1))
    mixing = axes * np.sqrt(sizes.clip(0))
    return mixing / np.linalg.norm(mixing, axis=1, keepdims=True)


def _table(
    rng: np.random.Generator, errors: np.ndarray, independent: float, is_log: bool
) -> np.ndarray:
    errors = errors[~np.isnan(errors)]
    errors = rng.choice(errors, min(len(errors), _MOST_TABLE_VALUES), replace=False)
    if len(errors) < 2:
        return SCORES
    # On a logarithmic scale an exponential tail is already a power law.
    index = (0.0, 0.0) if is_log else (None, None)
    law = fit_marginal(
        errors.astype(float), bounds=(-np.inf, np.inf), tail_index=index, rounding=False
    )
    centre = law.quantile(ndtri((np.arange(200) + 0.5) / 200)).mean()
    trust = independent / (independent + _SHAPE_PRIOR)
    return trust * (law.quantile(SCORES) - centre) + (1 - trust) * SCORES


def fit_errors(
    rng: np.random.Generator,
    errors: np.ndarray,
    volatility: np.ndarray,
    steps: int,
    is_log: list[bool],
) -> Errors:
    """Fits `(channels, n, horizon)` errors, which may be NaN.

    Args:
        rng: Thins the errors.
        errors: From windows that the linear fit had not seen.
        volatility: `(channels, n)`, each window's standard deviation.
        steps: The length of time that the windows start in.
        is_log: Whether each channel is on a logarithmic scale.
    """
    channels, _, horizon = errors.shape
    usual = np.maximum(volatility.mean(axis=1), 1e-6)
    logs = np.log(relative_volatility(volatility, usual[:, None]))
    sizes = _mean(np.abs(errors), axis=2)
    log_sizes = np.log(sizes + 0.05 * sizes.mean(axis=1, keepdims=True) + 1e-12)
    slopes = np.mean((logs - logs.mean(axis=1, keepdims=True)) * log_sizes, axis=1)
    power = np.clip(slopes / (logs.var(axis=1) + 0.02), 0, 1)

    errors = errors / np.exp(power[:, None] * logs)[..., None]
    spread = np.maximum(_mean(np.abs(errors), axis=1) * np.sqrt(np.pi / 2), 1e-6)
    errors = (errors / spread[:, None]).astype(np.float32)
    scores = np.nan_to_num(np.arcsinh(errors))
    products = (scores.mT @ scores).astype(float)
    is_own = channels * horizon**2 <= _MOST_OWN_CORRELATIONS
    correlation = _correlation(products if is_own else products.mean(axis=0, keepdims=True))
    over_time = np.linalg.cholesky(correlation)

    independent = steps / np.broadcast_to(correlation.sum(axis=2).mean(axis=1).clip(1), channels)
    table = [_table(rng, *own) for own in zip(errors, independent, is_log, strict=True)]
    # The errors of the best of many maps, over few independent stretches, flatter it.
    spread *= 1 + _DOUBT / independent[:, None]
    return Errors(
        usual, power, spread, np.array(table), over_time, _channel_mixing(scores, over_time)
    )


def relative_volatility(volatility: Values, usual: Values) -> Values:
    """The volatility over the usual one, kept away from zero."""
    return volatility / usual + 0.1
