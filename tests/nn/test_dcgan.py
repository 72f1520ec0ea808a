import flax.linen as nn
import jax
import numpy as np
import pytest

import isl_jax as isl
from isl_jax.nn import dcgan

KEY = jax.random.key(0)


class Down(nn.Module):
    @nn.compact
    def __call__(self, images):
        return dcgan._downsample(images, 5)


def test_the_block_product_is_a_strided_convolution():
    images = jax.random.normal(KEY, (2, 8, 6, 3))
    output, variables = Down().init_with_output(KEY, images)
    blocks = variables["params"]["Dense_0"]["kernel"].reshape(2, 2, 2, 2, 3, 5)
    kernel = blocks.swapaxes(1, 2).reshape(4, 4, 3, 5)
    layout = "NHWC", "HWIO", "NHWC"
    expected = jax.lax.conv_general_dilated(
        images, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=layout
    )
    np.testing.assert_allclose(output, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(28, 28), (17, 33, 3), (64, 64, 1), (5, 5)])
def test_any_image_size_works(shape):
    def shapes():
        images, _ = isl.DCGANGenerator(shape).init_with_output(KEY, np.zeros((3, 8)), False)
        return images, isl.DCGANDiscriminator().init_with_output(KEY, images)[0]

    assert [x.shape for x in jax.eval_shape(shapes)] == [(3, *shape), (3, 1)]
