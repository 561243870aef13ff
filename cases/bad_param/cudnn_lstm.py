"""JAX's cuDNN LSTM and its CPU form, shared by the cases that pass it impossible lengths."""

import jax.numpy as jnp
from jax.experimental import rnn

HIDDEN = 8


def prepare(rng):
    count = rnn.get_num_params_in_lstm(10, HIDDEN, 1, False)
    return {"weights": rng.uniform(-0.3, 0.3, count).astype("float32")}


def model(x, lengths, weights, target):
    batch, _, features = x.shape
    state = jnp.zeros((1, batch, HIDDEN), x.dtype)
    layout = {"input_size": features, "hidden_size": HIDDEN, "num_layers": 1, "bidirectional": False}
    if target.device == "gpu":
        return rnn.lstm(x, state, state, weights, lengths, dropout=0.0, **layout)[0]
    matrices = rnn.unpack_lstm_weights(weights, **layout)
    return rnn.lstm_ref(x, state, state, *matrices, lengths, dropout=0.0, **layout)[0]
