"""What the links that reshape another link share."""

import abc
from typing import Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from jdiff.binary.links.base import AbstractLink
from jdiff.binary.priors import Parameter, Support


class AbstractWrappingLink(AbstractLink):
    """A link made from an inner `link`, whose parameters follow its own."""

    link: eqx.AbstractVar[AbstractLink]

    @abc.abstractmethod
    def own_supports(self) -> dict[str, Support]:
        """The values that each of its own fields may take. One that is None is no parameter."""

    def log_cdf(self, x: ArrayLike) -> Float[Array, "..."]:
        return self.log_probabilities(x)[0]

    def parameters(self) -> dict[str, Parameter]:
        own = {name: getattr(self, name) for name in self.own_supports()}
        return {name: x for name, x in own.items() if x is not None} | self.link.parameters()

    def with_parameters(self, values: dict[str, Parameter]) -> Self:
        own = {name: x for name, x in values.items() if name in self.own_supports()}
        inner = {name: x for name, x in values.items() if name not in own}
        return self.replace(link=self.link.with_parameters(inner), **own)

    def supports(self) -> dict[str, Support]:
        return self.own_supports() | self.link.supports()

    def prepared(self) -> Self:
        return self.replace(link=self.link.prepared())
