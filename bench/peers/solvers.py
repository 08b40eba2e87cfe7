"""The twins of bench/solvers.c in JAX. Each gives a solution, whose sum of squares is differentiated."""
import jax.numpy as jnp
from jax.experimental.ode import odeint
from jax.scipy.sparse.linalg import cg

from peers.models import Array

NAMES = ("lotka_volterra", "conjugate_gradient")
ODE_TOLERANCE = 1e-8  # the gradient errs by 3e-7 of its norm
LINEAR_TOLERANCE = 1e-8


def lotka_volterra(rates: Array, y0: Array, times: Array) -> Array:
    def growth(y: Array, _: Array, k: Array) -> Array:
        return jnp.stack([y[0] * (k[0] - k[1] * y[1]), y[1] * (k[3] * y[0] - k[2])])
    return odeint(growth, y0, times, rates, rtol=ODE_TOLERANCE, atol=ODE_TOLERANCE)


def conjugate_gradient(absorption: Array, b: Array) -> Array:
    def diffusion(u: Array) -> Array:
        padded = jnp.pad(u, 1)
        return ((absorption + 4) * u - padded[:-2, 1:-1] - padded[2:, 1:-1]
                - padded[1:-1, :-2] - padded[1:-1, 2:])
    return cg(diffusion, b, tol=LINEAR_TOLERANCE)[0]
