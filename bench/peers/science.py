"""The twins of bench/science.c in JAX."""
from typing import Callable

import jax
import jax.numpy as jnp

from peers import scalars
from peers.models import Array
from peers.scalars import State

NAMES = (*scalars.NAMES, "kalman", "heat", "logistic", "clusters", "gravity", "springs")


def fold(step: Callable[[State, Array], State], state: State, xs: Array) -> State:
    return jax.lax.scan(lambda carry, x: (step(carry, x), None), state, xs)[0]


cartpole, predators = scalars.Scalars(jnp, fold).cartpole, scalars.Scalars(jnp, fold).predators


def kalman(a: Array, h: Array, observations: Array) -> Array:
    def observe(state: State, y: Array) -> State:
        mean, p = a @ state[0], a @ state[1] @ a.T + jnp.eye(4)
        hp, error = h @ p, y - h @ mean
        s = hp @ h.T + jnp.eye(2)
        scaled = jnp.linalg.solve(s, error)
        return [mean + scaled @ hp, p - hp.T @ jnp.linalg.solve(s, hp),
                state[2] + error @ scaled + jnp.linalg.slogdet(s)[1]]
    return fold(observe, [jnp.zeros(4), jnp.eye(4), 0.0], observations)[-1]


def heat(rates: Array, u0: Array) -> Array:
    def diffuse(_: Array, u: Array) -> Array:
        return u + rates * sum((jnp.roll(u, shift, axis) for axis in (0, 1) for shift in (-1, 1)), -4 * u)
    return (jax.lax.fori_loop(0, 100, diffuse, u0) ** 2).sum()


def squared_distances(a: Array, b: Array) -> Array:
    return ((a[:, None] - b) ** 2).sum(2)


def logistic(w: Array, x: Array, y: Array) -> Array:
    z = x @ w
    return (jax.nn.softplus(z) - y * z).sum() + (w ** 2).sum()


def clusters(centres: Array, points: Array) -> Array:
    return jax.nn.logsumexp(-squared_distances(points, centres), 1).sum()


def gravity(places: Array) -> Array:
    return jax.lax.rsqrt(squared_distances(places, places) + 0.1).sum()


def springs(places: Array, starts: Array, ends: Array) -> Array:
    return (jax.ops.segment_sum(jnp.tanh(places[starts] - places[ends]), ends, len(places)) ** 2).sum()
