"""Implicit generative models in JAX, trained with the Invariant Statistical Loss."""

from isl_jax import plot
from isl_jax.forecasting.backtest import Backtest
from isl_jax.forecasting.fit import fit_forecaster
from isl_jax.forecasting.forecaster import Forecaster
from isl_jax.losses.binned import isl_loss, marginal_isl_loss, sliced_isl_loss
from isl_jax.losses.conditional import conditional_isl_loss, crps_isl_loss
from isl_jax.losses.ranks import hard_ranks, rank_discrepancy, rank_histogram
from isl_jax.losses.scores import crps_loss, energy_score
from isl_jax.losses.slicing import (
    Ascent,
    Axes,
    Combined,
    Features,
    Given,
    LearnedFeatures,
    Orthogonal,
    Slicer,
    Sphere,
    View,
    WorstOf,
)
from isl_jax.losses.surrogate import marginal_surrogate_loss, sliced_surrogate_loss, surrogate_loss
from isl_jax.models.fine_tune import fine_tune
from isl_jax.models.fit import fit
from isl_jax.models.model import Model
from isl_jax.models.saving import load
from isl_jax.nn.critics import Critic
from isl_jax.nn.dcgan import DCGANDiscriminator, DCGANGenerator
from isl_jax.nn.generators import MLP, ConditionalMLP
from isl_jax.stats import targets
from isl_jax.stats.forecast_metrics import coverage, crps, mae, mse, quantile_loss
from isl_jax.stats.joint_metrics import (
    classifier_accuracy,
    js_divergence,
    kl_divergence,
    mode_scores,
    novelty,
)
from isl_jax.stats.metrics import (
    ccdf_area,
    ks_distance,
    quantile_mae,
    quantile_mse,
    quantile_ratios,
)
from isl_jax.stats.noise import GeneralizedPareto, LogNormal, Noise, NoiseMixture, Normal, Uniform
from isl_jax.stats.tails import estimate_tail, hill_curve
from isl_jax.stats.uniformity import uniformity_test
from isl_jax.training.adversarial import with_critic
from isl_jax.training.checkpoint import Checkpoint, load_state, save_state
from isl_jax.training.loop import TrainingDiverged, TrainingInterrupted, train
from isl_jax.training.matching import Progressive
from isl_jax.training.progress import History
from isl_jax.training.state import StepInfo, TrainState
from isl_jax.training.steps import init, step

__all__ = [
    "MLP",
    "Ascent",
    "Axes",
    "Backtest",
    "Checkpoint",
    "Combined",
    "ConditionalMLP",
    "Critic",
    "DCGANDiscriminator",
    "DCGANGenerator",
    "Features",
    "Forecaster",
    "GeneralizedPareto",
    "Given",
    "History",
    "LearnedFeatures",
    "LogNormal",
    "Model",
    "Noise",
    "NoiseMixture",
    "Normal",
    "Orthogonal",
    "Progressive",
    "Slicer",
    "Sphere",
    "StepInfo",
    "TrainState",
    "TrainingDiverged",
    "TrainingInterrupted",
    "Uniform",
    "View",
    "WorstOf",
    "ccdf_area",
    "classifier_accuracy",
    "conditional_isl_loss",
    "coverage",
    "crps",
    "crps_isl_loss",
    "crps_loss",
    "energy_score",
    "estimate_tail",
    "fine_tune",
    "fit",
    "fit_forecaster",
    "hard_ranks",
    "hill_curve",
    "init",
    "isl_loss",
    "js_divergence",
    "kl_divergence",
    "ks_distance",
    "load",
    "load_state",
    "mae",
    "marginal_isl_loss",
    "marginal_surrogate_loss",
    "mode_scores",
    "mse",
    "novelty",
    "plot",
    "quantile_loss",
    "quantile_mae",
    "quantile_mse",
    "quantile_ratios",
    "rank_discrepancy",
    "rank_histogram",
    "save_state",
    "sliced_isl_loss",
    "sliced_surrogate_loss",
    "step",
    "surrogate_loss",
    "targets",
    "train",
    "uniformity_test",
    "with_critic",
]
