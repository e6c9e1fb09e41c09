"""Priors as pytrees that flatten alike in every process."""

from typing import Any

import equinox as eqx
import jax
import numpyro.distributions as dist

from jdiff.binary.priors import is_prior


class PackedPrior(eqx.Module):
    """A distribution whose leaves have names.

    NumPyro orders them by a set, differently in each process, which would defeat the cache of
    compiled programs.
    """

    fields: dict[str, Any]
    kind: type[dist.Distribution] = eqx.field(static=True)
    fixed: tuple = eqx.field(static=True)


def pack_priors(tree: Any) -> Any:
    """`tree` with each distribution as a `PackedPrior`."""

    def pack(node: Any) -> Any:
        if not is_prior(node):
            return node
        children, fixed = node.tree_flatten()
        fields = dict(zip(node.gather_pytree_data_fields(), children, strict=True))
        settings = sorted(zip(node.gather_pytree_aux_fields(), fixed, strict=True))
        return PackedPrior(pack_priors(fields), type(node), tuple(settings))

    return jax.tree.map(pack, tree, is_leaf=is_prior)


def unpack_priors(tree: Any) -> Any:
    """The inverse of `pack_priors`."""

    def unpack(node: Any) -> Any:
        if not isinstance(node, PackedPrior):
            return node
        fields = unpack_priors(node.fields)
        children = tuple(fields[name] for name in node.kind.gather_pytree_data_fields())
        fixed = tuple(dict(node.fixed)[name] for name in node.kind.gather_pytree_aux_fields())
        return node.kind.tree_unflatten(fixed, children)

    return jax.tree.map(unpack, tree, is_leaf=lambda node: isinstance(node, PackedPrior))
