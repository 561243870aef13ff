"""A 2-50-2 neural ODE, shared by the cases that put JAX's compilation cache under strain."""

import diffrax
import jax
import jax.numpy as jnp


def build(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return {
        "hidden": jax.random.normal(first, (2, 50)) / 2**0.5,
        "bias": jnp.zeros(50),
        "readout": jax.random.normal(second, (50, 2)) / 50**0.5,
    }


def field(t, state, weights):
    return jnp.tanh(state @ weights["hidden"] + weights["bias"]) @ weights["readout"]


def model(module, start):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        t0=0.0,
        t1=1.5,
        dt0=0.1,
        y0=start,
        args=module,
        stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-6),
        max_steps=256,
        # Raising from compiled code needs a host callback, and JAX caches no program that has one.
        throw=False,
    )
    return solution.ys[-1]
