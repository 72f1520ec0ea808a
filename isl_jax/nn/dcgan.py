"""The DCGAN generator and discriminator (Radford, Metz and Chintala, 2016), for any image size.

Their 4 × 4 convolutions of stride 2 are written as matrix products on 2 × 2 blocks of pixels. The
function is the same, and it avoids XLA's CPU convolutions, which slow down inside a loop.
"""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from isl_jax.storage.codec import storable

_SMALLEST_SIDE = 4
# Each network has one dense layer more than the original, which learns whole shapes cheaply.
_DENSE_UNITS = 256


def _halvings(height: int, width: int) -> int:
    return max(1, int(math.log2(max(1, min(height, width) // _SMALLEST_SIDE))))


def _mix_neighbours(images: Array, features: int, use_bias: bool) -> Array:
    """A 2 × 2 convolution with no padding."""
    sides = slice(None, -1), slice(1, None)
    patches = jnp.concatenate([images[:, rows, columns] for rows in sides for columns in sides], -1)
    return nn.Dense(features, use_bias)(patches)


def _downsample(images: Array, features: int) -> Array:
    n, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)))
    rows, columns = padded.shape[1] // 2, padded.shape[2] // 2
    blocks = padded.reshape(n, rows, 2, columns, -1).swapaxes(2, 3).reshape(n, rows, columns, -1)
    return _mix_neighbours(blocks, features, use_bias=True)


def _upsample(images: Array, features: int) -> Array:
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    blocks = _mix_neighbours(padded, 4 * features, use_bias=False)
    n, rows, columns, _ = blocks.shape
    pixels = blocks.reshape(n, rows, columns, 2, 2 * features).swapaxes(2, 3)
    return pixels.reshape(n, 2 * rows, 2 * columns, features)[:, 1:-1, 1:-1]


@storable
class DCGANGenerator(nn.Module):
    """Maps `(n, dim)` noise to images with values from about -1 to 1.

    Attributes:
        shape: `(height, width)` or `(height, width, channels)`.
        width: The channels of the last hidden layer. Each layer before has twice as many.
    """

    shape: tuple[int, ...]
    width: int = 16

    @nn.compact
    def __call__(self, noise: Array, train: bool) -> Array:
        height, width, channels = (*self.shape, 1)[:3]
        halvings = _halvings(height, width)
        sizes = [self.width * 2**level for level in reversed(range(halvings))]
        first = math.ceil(height / 2**halvings), math.ceil(width / 2**halvings), sizes[0]
        layer = nn.relu(nn.Dense(_DENSE_UNITS)(noise))
        layer = nn.Dense(math.prod(first))(layer).reshape(noise.shape[0], *first)
        for size in [*sizes[1:], channels]:
            layer = nn.BatchNorm(use_running_average=not train, momentum=0.9)(layer)
            layer = _upsample(nn.relu(layer), size)
        layer = layer[:, :height, :width] + self.param("bias", nn.initializers.zeros, (channels,))
        # Slightly past the range, so that black and white can be reached.
        return 1.02 * jnp.tanh(layer).reshape(noise.shape[0], *self.shape)


class DCGANDiscriminator(nn.Module):
    """Maps images to scores.

    Attributes:
        features: The number of outputs: 1, or more for "mmd".
        width: The channels of the first hidden layer. Each layer after has twice as many.
        batch_norm: Whether the later layers are normalised over the batch. That shows the
            discriminator a collapsed batch, but rules out a gradient penalty.
    """

    features: int = 1
    width: int = 16
    batch_norm: bool = False

    @nn.compact
    def __call__(self, images: Array) -> Array:
        def activate(layer: Array, is_first: bool = False) -> Array:
            if self.batch_norm and not is_first:
                layer = nn.BatchNorm(use_running_average=False)(layer)
            return nn.leaky_relu(layer, 0.2)

        layer = images.reshape(*images.shape[:3], -1)
        for level in range(_halvings(*images.shape[1:3])):
            layer = activate(_downsample(layer, self.width * 2**level), level == 0)
        layer = activate(nn.Dense(_DENSE_UNITS)(layer.reshape(len(images), -1)))
        return nn.Dense(self.features)(layer)
