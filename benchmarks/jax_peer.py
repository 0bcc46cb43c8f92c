"""jax-sysid's neural state space. Run it in that library's environment: `python jax_peer.py IN.npz OUT.npy`.

IN holds standardized `u`, `y` and `test_u`, and `epochs`. OUT gets the free run on `test_u`.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import Model

STATES, UNITS = 4, 24


def layer(x, u, bypass, hidden, readout):
    z = jnp.concatenate([x, u, jnp.ones(1)])
    return bypass @ z + readout @ jnp.tanh(hidden @ z)


def first_weights(random, results, width):
    return [
        scale * random.normal(size=shape)
        for scale, shape in ((0.1, (results, width)), (0.3, (UNITS, width)), (0.03, (results, UNITS)))
    ]


given = np.load(sys.argv[1])
nu, ny, epochs = given["u"].shape[1], given["y"].shape[1], int(given["epochs"])
random = np.random.default_rng(0)
weights = [*first_weights(random, STATES, STATES + nu + 1), *first_weights(random, ny, STATES + nu + 1)]
weights[0][:, :STATES] = 0.5 * np.eye(STATES)
model = Model(
    STATES,
    ny,
    nu,
    state_fcn=jax.jit(lambda x, u, weights: layer(x, u, *weights[:3])),
    output_fcn=jax.jit(lambda x, u, weights: layer(x, u, *weights[3:])),
)
model.init(params=weights)
model.loss(rho_x0=1e-4, rho_th=1e-4)
model.optimization(adam_epochs=epochs, lbfgs_epochs=epochs)
model.fit(given["y"], given["u"])
np.save(sys.argv[2], model.predict(np.zeros(STATES), given["test_u"])[0])
