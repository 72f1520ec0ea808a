"""Fills the gaps in a forecaster's input from the past alone. Targets are masked, never filled."""

import numpy as np


def steps_since_seen(values: np.ndarray) -> np.ndarray:
    """For each of `(batch, time, channels)` values, the steps since its channel had one."""
    time = np.arange(values.shape[1])[:, None]
    return time - np.maximum.accumulate(np.where(np.isnan(values), -1, time), axis=1)


def carry_forward(values: np.ndarray) -> np.ndarray:
    """Repeats the last value through each gap. A gap at the start takes the first value."""
    last = np.arange(values.shape[1])[:, None] - steps_since_seen(values)
    first = np.argmax(~np.isnan(values), axis=1, keepdims=True)
    return np.nan_to_num(np.take_along_axis(values, np.maximum(last, first), axis=1))


def predict_gaps(values: np.ndarray, next_step: np.ndarray) -> np.ndarray:
    """Fills each gap with forecasts of one step, whose `(channels, lookback)` weights are given."""
    is_gap, lookback = np.isnan(values), next_step.shape[1]
    if not is_gap.any():
        return values
    filled = np.pad(carry_forward(values), ((0, 0), (lookback, 0), (0, 0)), mode="edge")
    for time in np.flatnonzero(is_gap.any(axis=(0, 2))):
        window = filled[:, time : time + lookback]
        guess = np.einsum("blc,cl->bc", window, np.broadcast_to(next_step, window.shape[:0:-1]))
        # Fed back through a long gap, a slightly unstable map would blow up.
        reach = np.abs(np.diff(window, axis=1)).sum(axis=1) / lookback
        guess = guess.clip(window.min(axis=1) - reach, window.max(axis=1) + reach)
        np.copyto(filled[:, time + lookback], guess, where=is_gap[:, time])
    return filled[:, lookback:]
