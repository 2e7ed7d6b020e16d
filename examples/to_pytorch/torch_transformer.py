"""Our transformer in plain PyTorch, from the folder that `model.save(folder)` wrote.

It needs `pip install torch safetensors numpy`, and nothing of icl-sweep.

    net = load("saved")
    logits = net(net.prepare(items), labels)  # few-shot; other tasks take their inputs as is
"""

import hashlib
import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load as read_tensors
from torch import nn
from torch.nn import functional

ANY = None
# The settings that change what a model computes, with the values that this file implements.
IMPLEMENTED = {
    "task.name": ["few_shot", "regression", "markov", "recall"],
    "model.arch": ["transformer"],
    "model.positions": ["sinusoidal", "learned", "rotary", "none"],
    "data.label_tokens": [1],
    "precision": ["float32"],
    **dict.fromkeys(["model.depth", "model.width", "model.heads", "model.embedding_std"], ANY),
    **dict.fromkeys(["model.attention_only", "model.tie_labels"], ANY),
    # These matter only before or during training.
    **dict.fromkeys(["model.dropout", "model.scale_residuals", "model.parameters"], ANY),
}


def load(folder):
    config = json.loads(Path(folder, "config.json").read_text())
    if missing := list(not_implemented(config)):
        raise NotImplementedError(f"{folder}: this example lacks {'; '.join(missing)}.")
    data = Path(folder, "model.safetensors").read_bytes()
    if hashlib.sha256(data).hexdigest() != config["weights_sha256"]:
        raise ValueError(f"{folder}: the weights are not those of config.json. Save them again.")
    weights = read_tensors(data)
    net = Model(config, {name: tensor.shape for name, tensor in weights.items()})
    net.load_state_dict(dict(in_torch_form(*each) for each in weights.items()))
    return net.eval()


def not_implemented(config):
    if config.get("format") != "icl-sweep-model-1":
        yield f"the format {config.get('format')}"
        return
    for key, value in config["settings"].items():
        values = IMPLEMENTED.get(key, [] if key.startswith("model.") else ANY)
        if values is not ANY and value not in values:
            yield f"{key}={value}"
    if config["settings"]["task.name"] == "few_shot" and len(config["inputs"][0]["shape"]) > 2:
        yield "the ResNet that encodes whole images"
    if config["constants"]["activation"] != "gelu_tanh":
        yield f"the activation {config['constants']['activation']}"
    for clamp in config["clamps"]:
        yield f"the clamp on {clamp['clamp']}"


def in_torch_form(name, tensor):
    """A Flax kernel is (inputs, outputs), and a weight of `nn.Linear` the other way round."""
    if name.endswith(".kernel"):
        return name.removesuffix("kernel") + "weight", tensor.T
    return name.replace(".scale", ".weight"), tensor


class Model(nn.Module):
    def __init__(self, config, shapes):
        super().__init__()
        self.config, self.settings = config, config["settings"]
        self.width, self.depth = self.settings["model.width"], self.settings["model.depth"]
        # Which of these a model has depends on its task.
        for name in ("encoder", "x_encoder", "y_encoder", "head"):
            if f"{name}.kernel" in shapes:
                self.add_module(name, nn.Linear(*shapes[f"{name}.kernel"]))
        for name in ("label_embedding", "state_embedding", "token_embedding", "positions"):
            if name in shapes:
                self.register_parameter(name, nn.Parameter(torch.empty(shapes[name])))
        for index in range(self.depth):
            self.add_module(f"layer{index}", Layer(self.settings, config["constants"]))
        self.final_norm = nn.LayerNorm(self.width, config["constants"]["layer_norm_epsilon"])

    def forward(self, *inputs):
        """The arrays that `model.probe()` gives in icl-sweep, as tensors."""
        return getattr(self, self.settings["task.name"])(*inputs)

    def prepare(self, items):
        """Few-shot items as the model learned on them, from your own vectors, or from images of
        (..., 105, 105, channels) with white at 1."""
        for step in self.config["input_transform"]:
            items = items.double()
            if step["step"] == "read_image":
                if items.shape[-3:] != (shape := (step["side"], step["side"], step["channels"])):
                    raise ValueError(f"Give images of {shape}, not {tuple(items.shape[-3:])}.")
            elif step["step"] == "average_by_area":
                new, old = step["side"], items.shape[-2]
                shares = torch.eye(old).repeat_interleave(new, 0).reshape(new, old, old).mean(1)
                shares = shares.to(items)
                items = torch.einsum("ay,...yxc,bx->...abc", shares, items, shares).flatten(-3)
            elif step["step"] == "whiten":
                items = (items - items.new_tensor(step["mean"])) @ items.new_tensor(step["matrix"])
            else:
                raise NotImplementedError(f"This example lacks the step {step['step']}.")
        return items.float()

    def few_shot(self, items, labels):
        """The logits of the last item's label, which is not read."""
        tokens = interleave(self.encoder(items), self.label_embedding[labels[:, :-1]])
        logits = self.logits(self.backbone(tokens)[:, -1], self.label_embedding)
        # A novel label competes only where the context shows it.
        every = torch.arange(logits.shape[1], device=logits.device)
        shown = (labels[:, :-1, None] == every).any(1)
        return logits - 1e9 * ((every >= self.config["labels"]["outputs"]) & ~shown)

    def regression(self, x, y):
        """Each y, as predicted at its x."""
        tokens = interleave(self.x_encoder(x), self.y_encoder(y[:, :-1, None]))
        return self.head(self.backbone(tokens)[:, ::2])[..., 0]

    def markov(self, states):
        """The logits of every state after the first."""
        return self.head(self.backbone(self.state_embedding[states[:, :-1]]))

    def recall(self, tokens, asked, answers=None):
        """The logits at the asked positions. `answers` is not read."""
        hidden = self.backbone(self.token_embedding[tokens])
        at_queries = hidden.take_along_dim(asked[..., None].long(), 1)
        return self.logits(at_queries, self.token_embedding, largest_scale=1)

    def logits(self, x, table, largest_scale=torch.inf):
        if not self.settings["model.tie_labels"]:
            return self.head(x)
        scale = self.width**-0.5 / self.settings["model.embedding_std"]
        return x @ table.T * min(scale, largest_scale)

    def backbone(self, x):
        if self.settings["model.positions"] == "sinusoidal":
            x = x + torch.cat(sin_and_cos(x, self.config["constants"]["sinusoid_base"]), -1)
        elif self.settings["model.positions"] == "learned":
            x = x + self.positions[: x.shape[1]]
        for index in range(self.depth):
            x = getattr(self, f"layer{index}")(x)
        return self.final_norm(x)


class Layer(nn.Module):
    def __init__(self, settings, constants):
        super().__init__()
        width, epsilon = settings["model.width"], constants["layer_norm_epsilon"]
        self.heads, self.has_mlp = settings["model.heads"], not settings["model.attention_only"]
        self.rotary_base = settings["model.positions"] == "rotary" and constants["rotary_base"]
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        if self.has_mlp:
            self.mlp_norm = nn.LayerNorm(width, epsilon)
            self.mlp_up, self.mlp_down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        normed = self.attention_norm(x)
        query, key, value = (
            dense(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for dense in (self.query, self.key, self.value)
        )
        if self.rotary_base:
            query, key = rotate(query, self.rotary_base), rotate(key, self.rotary_base)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        if not self.has_mlp:
            return x
        return x + self.mlp_down(functional.gelu(self.mlp_up(self.mlp_norm(x)), approximate="tanh"))


def interleave(questions, answers):
    """Each question and then its answer. The last has none."""
    pairs = torch.stack([questions[:, :-1], answers], 2).flatten(1, 2)
    return torch.cat([pairs, questions[:, -1:]], 1)


def sin_and_cos(x, base):
    time, size = x.shape[-2:]
    angles = torch.arange(time)[:, None] / base ** (torch.arange(0, size, 2).double() / size)
    return angles.sin().to(x), angles.cos().to(x)


def rotate(x, base):
    (sin, cos), (a, b) = sin_and_cos(x, base), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


if __name__ == "__main__":
    print(load(sys.argv[1]))
