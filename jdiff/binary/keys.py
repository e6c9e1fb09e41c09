"""Random keys derived on the host, where splitting one compiles nothing."""

from typing import Any

import jax
import numpy as np

from jdiff.errors import InputError


class Keys:
    """Independent raw JAX keys, from a JAX key, an integer, or None for a fresh seed."""

    def __init__(self, key: Any) -> None:
        if key is None:
            key = np.random.default_rng().integers(2**31)
        if isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
            key = jax.random.key_data(key)
        words = np.asarray(key)
        if words.dtype.kind not in "iu" or words.shape not in ((), (2,), (4,)) or words.min() < 0:
            raise InputError(
                "key must be one JAX random key, or a whole number from 0 to 2^64 - 1."
            )
        # An integer means the same as the JAX key that is made from it.
        self.seed = sum(int(word) << 32 * i for i, word in enumerate(words.ravel()[::-1])) % 2**64
        self.generator = np.random.default_rng(self.seed)

    @property
    def own(self) -> Any:
        """The raw key that was given, so that a traced call draws the same numbers."""
        return np.array(divmod(self.seed, 2**32), np.uint32)

    def __call__(self, *shape: int) -> Any:
        return self.generator.integers(2**32, size=(*shape, 2), dtype=np.uint32)
