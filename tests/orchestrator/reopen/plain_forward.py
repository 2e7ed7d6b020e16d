"""The few-shot models written out again in NumPy, head by head and step by step, in float64.

`edit(name, array)` may replace an activation. In a recurrence it gets the position too.
"""

import jax
import numpy as np
from scipy.special import expit, softmax


def forward(model, items, labels, edit=lambda name, x, position=None: x):
    """The logits, and each activation by its documented name."""
    weights = jax.tree.map(np.float64, model.params)
    settings, seen = model.settings, {}

    def note(name, x):
        seen[name] = edit(name, x)
        return seen[name]

    batch, count = labels.shape
    x = np.zeros((batch, 2 * count - 1, settings["model.width"]))
    x[:, 0::2] = linear(weights["encoder"], items)
    x[:, 1::2] = weights["label_embedding"][labels[:, :-1]]
    x = note("embeddings", x)
    if settings["model.positions"] == "sinusoidal":
        angles = angles_of(x.shape[1], x.shape[2], 30)
        x = x + np.hstack([np.sin(angles), np.cos(angles)])
    for depth, own in enumerate(each_layer(weights["backbone"], settings["model.depth"])):
        prefix = f"layer{depth}."
        x = note(prefix + "input", x)
        if settings["model.arch"] == "transformer":
            y = transformer_layer(own, x, settings, lambda name, a, p=prefix: note(p + name, a))
        elif settings["model.arch"] in ("gla", "deltanet"):
            y = linear_attention_layer(own, x, settings)
        else:
            y, states = recur(*CELLS[settings["model.arch"]](own, x), x.shape[1], prefix, edit)
            seen |= states
        x = note(prefix + "output", x + note(prefix + "update", y - x))
    final = note("final", norm(weights["final_norm"], x))
    return linear(weights["head"], final[:, -1]), seen


def each_layer(backbone, depth):
    stacked = depth - ("last_layer" in backbone)
    for index in range(stacked):
        yield jax.tree.map(lambda leaf, index=index: leaf[index], backbone["layers"])
    if stacked < depth:
        yield backbone["last_layer"]


def linear(weights, x):
    return x @ weights["kernel"] + weights["bias"]


def norm(weights, x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weights["scale"] + weights["bias"]


def angles_of(time, size, base):
    return np.outer(np.arange(time), float(base) ** (-np.arange(0, size, 2) / size))


def turned(x):
    """As complex numbers, whose real parts are the first half."""
    real, imaginary = np.split(x, 2, -1)
    z = (real + 1j * imaginary) * np.exp(1j * angles_of(*x.shape[-2:], 10_000))
    return np.concatenate([z.real, z.imag], -1)


def transformer_layer(weights, x, settings, note):
    heads, normed = settings["model.heads"], norm(weights["attention_norm"], x)
    q, k, v = (
        np.stack(np.split(linear(weights[name], normed), heads, -1), 1)
        for name in ("query", "key", "value")
    )
    if settings["model.positions"] == "rotary":
        q, k = turned(q), turned(k)
    q, k, v = note("queries", q), note("keys", k), note("values", v)
    pattern = np.zeros((*q.shape[:3], q.shape[2]))
    for t in range(x.shape[1]):
        scores = (q[:, :, t, None] * k[:, :, : t + 1]).sum(-1) / np.sqrt(q.shape[-1])
        pattern[:, :, t, : t + 1] = softmax(scores, -1)
    pattern, kernels = note("pattern", pattern), np.split(weights["out"]["kernel"], heads)
    written = np.stack([pattern[:, h] @ v[:, h] @ kernels[h] for h in range(heads)], 1)
    x = x + note("attention", note("heads", written).sum(1) + weights["out"]["bias"])
    if settings["model.attention_only"]:
        return x
    return with_mlp(weights, x, note)


def with_mlp(weights, x, note=lambda name, x: x):
    x = note("middle", x)
    up = linear(weights["mlp_up"], norm(weights["mlp_norm"], x))
    neurons = note("neurons", up / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3))))
    return x + note("mlp", linear(weights["mlp_down"], neurons))


def silu(x):
    return x * expit(x)


def linear_attention_layer(weights, x, settings):
    """Its own activations are not noted."""
    normed, is_gated = norm(weights["attention_norm"], x), settings["model.arch"] == "gla"

    def by_head(a):
        return a.reshape(*x.shape[:2], settings["model.heads"], -1)

    def convolved(name):
        signal, taps = linear(weights[name], normed), weights[f"{name}_convolution"][::-1]
        mixed = np.zeros_like(signal)
        for back, tap in enumerate(taps):
            mixed[:, back:] += tap * signal[:, : x.shape[1] - back]
        return by_head(silu(mixed))

    q, k, v = map(convolved, ("query", "key", "value"))
    if is_gated:
        logit = linear(weights["forget_up"], linear(weights["forget_down"], normed))
        gate = by_head(expit(logit)) ** (1 / 16)
    else:
        gate = by_head(expit(linear(weights["beta"], normed)))
        q, k = (a / np.sqrt((a**2).sum(-1, keepdims=True) + 1e-6) for a in (q, k))
    state, read = np.zeros((len(x), *k.shape[2:], v.shape[-1])), np.zeros_like(v)
    for t in range(x.shape[1]):
        key, value, g = k[:, t, :, :, None], v[:, t, :, None], gate[:, t, :, :, None]
        if is_gated:
            state = g * state + key @ value
        else:
            state = state - g * key @ key.mT @ state + g * key @ value
        read[:, t] = np.einsum("bhk,bhkv->bhv", q[:, t], state) / np.sqrt(q.shape[-1])
    read = read / np.sqrt((read**2).mean(-1, keepdims=True) + 1e-5) * weights["head_norm"]["scale"]
    passed = silu(linear(weights["output_gate"], normed)) if is_gated else 1
    return with_mlp(weights, x + linear(weights["out"], read.reshape(x.shape) * passed))


def recur(step, first, time, prefix, edit):
    now, outputs, history = dict(first), [], {name: [] for name in first}
    for t in range(time):

        def keep(name, value, t=t):
            now[name] = edit(prefix + name, value, t)
            history[name].append(now[name])
            return now[name]

        outputs.append(step(t, dict(now), keep))
    return np.stack(outputs, 1), {prefix + name: np.stack(history[name], 1) for name in history}


def rnn(weights, x):
    def step(t, was, keep):
        driven = linear(weights["input"], x[:, t]) + linear(weights["recurrent"], was["state"])
        return keep("state", np.maximum(driven, 0))

    return step, {"state": 0 * x[:, 0]}


def lstm(weights, x):
    def step(t, was, keep):
        i, g, f, o = np.split(linear(weights["gates"], np.hstack([x[:, t], was["state"]])), 4, -1)
        cell = keep("cell", expit(f + 1) * was["cell"] + expit(i) * np.tanh(g))
        return keep("state", expit(o) * np.tanh(cell))

    return step, {"cell": 0 * x[:, 0], "state": 0 * x[:, 0]}


def gru(weights, x):
    def step(t, was, keep):
        r, z, n = np.split(linear(weights["input"], x[:, t]), 3, -1)
        own_r, own_z, own_n = np.split(linear(weights["recurrent"], was["state"]), 3, -1)
        new, kept = np.tanh(n + expit(r + own_r) * own_n), expit(z + own_z)
        return keep("state", new + kept * (was["state"] - new))

    return step, {"state": 0 * x[:, 0]}


def ssm(weights, x):
    signal, gate = np.split(linear(weights["in"], norm(weights["norm"], x)), 2, -1)
    taps, rates = weights["convolution"][::-1], np.exp(weights["log_rates"])

    def step(t, was, keep):
        u = sum(taps[back] * signal[:, t - back] for back in range(min(len(taps), t + 1)))
        u = silu(u)
        timing, b, c = np.split(linear(weights["select"], u), [-2 * len(rates), -len(rates)], -1)
        dt = np.logaddexp(0, linear(weights["timing"], timing) + weights["step"])[:, None]
        state = keep("state", np.exp(-dt * rates) * was["state"] + dt * b[..., None] * u[:, None])
        y = np.einsum("bs,bsc->bc", c, state) + u * weights["skip"]
        return x[:, t] + linear(weights["out"], y * silu(gate[:, t]))

    return step, {"state": np.zeros((len(x), *rates.shape))}


CELLS = {"rnn": rnn, "lstm": lstm, "gru": gru, "ssm": ssm}
