"""A series' average cycle, and where in that cycle a history without dates stands."""

from typing import NamedTuple

import numpy as np
import scipy

from isl_jax.storage.codec import storable


def _deviations(values: np.ndarray, period: int) -> np.ndarray:
    """`(time, ...)` values less their mean over the period around them. NaN stays NaN."""
    is_seen = ~np.isnan(values)
    sums, counts = (
        scipy.ndimage.uniform_filter1d(x, period, axis=0, mode="constant")
        for x in (np.where(is_seen, values, 0), is_seen.astype(float))
    )
    # Near the ends, the nearest whole period stands in.
    nearest = np.arange(len(values)).clip(period // 2, len(values) - (period + 1) // 2)
    return values - (sums / np.maximum(counts, 1e-9))[nearest]


def _mean_by_phase(values: np.ndarray, period: int) -> np.ndarray:
    """`(period, ...)` means, less their own mean. The first row has phase zero."""
    padding = [(0, -len(values) % period)] + [(0, 0)] * (values.ndim - 1)
    cycles = np.pad(values, padding, constant_values=np.nan).reshape(-1, period, *values.shape[1:])
    counts = np.sum(~np.isnan(cycles), axis=0)
    means = np.nansum(cycles, axis=0) / np.maximum(counts, 1)
    overall = means.sum(axis=0) / np.maximum(np.sum(counts > 0, axis=0), 1)
    return np.where(counts > 0, means - overall, 0)


def _signature(deviations: np.ndarray, period: int) -> np.ndarray:
    return np.stack([_mean_by_phase(x, period) for x in (deviations, np.abs(deviations))], axis=-1)


@storable
class Seasons(NamedTuple):
    """The cycle of each channel.

    Attributes:
        table: `(period, channels)`, what is added at each phase.
        signature: `(period, channels, 2)`, the level and the size of changes, weighted by their
            precision, to recognise the phase by.
    """

    table: np.ndarray
    signature: np.ndarray

    def at(self, positions: np.ndarray) -> np.ndarray:
        return self.table[positions % len(self.table)]

    def find_position(self, histories: np.ndarray) -> np.ndarray:
        """The phase of the first row of each of `(batch, time, channels)` histories."""
        period = len(self.table)
        if period == 1:
            return np.zeros(len(histories), int)
        own = _signature(_deviations(np.moveaxis(histories, 1, 0), period), period)
        spectra = np.fft.rfft(own, axis=0).conj(), np.fft.rfft(self.signature, axis=0)
        return np.fft.irfft(np.einsum("fbck,fck->fb", *spectra), period, axis=0).argmax(axis=0)


def fit_seasons(values: np.ndarray, period: int, position: int) -> Seasons:
    """Fits `(time, channels)` values whose first row is at `position`."""
    deviations = _deviations(values, period)
    signature = _signature(deviations, period)
    table, seen = signature[..., 0], np.sum(~np.isnan(values), axis=0)
    variance = np.nansum(deviations**2, axis=0) / seen + 1e-12
    # Shrinking by the table's own noise leaves nothing of a cycle that is not there.
    noise = np.maximum(variance - table.var(axis=0), 0) * period / np.maximum(seen - period, 1)
    trust = np.maximum(1 - noise / (table.var(axis=0) + 1e-12), 0)
    parts = table * trust, signature / variance[:, None]
    return Seasons(*(np.roll(part, position, axis=0) for part in parts))
