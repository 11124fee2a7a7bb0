"""The speech model wav2vec 2.0 (Baevski, Zhou, Mohamed and Auli, 2020), in its base form."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gridstride as gs
from gridstride import nn

SAMPLE_RATE = 16_000
FILES = ["config.json", "model.safetensors", "vocab.json"]
_FORM = {
    "model_type": "wav2vec2",
    "feat_extract_norm": "group",
    "do_stable_layer_norm": False,
    "feat_extract_activation": "gelu",
    "hidden_act": "gelu",
}


class Model:
    """It takes the configuration and the weights of Hugging Face's `Wav2Vec2ForCTC`."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, gs.Array]) -> None:
        for key, value in _FORM.items():
            if config.get(key, value) != value:
                raise ValueError(f"the model has {key} = {config[key]!r}, but must have {value!r}")
        self.config = config
        self.weights = {name.removeprefix("wav2vec2."): it for name, it in weights.items()}

        # The weight of the convolution for positions is stored as a direction and a length.
        name = "encoder.pos_conv_embed.conv."
        parts = ["weight_g", "weight_v"]
        if name + parts[0] not in self.weights:
            parts = [f"parametrizations.weight.original{k}" for k in range(2)]
        length, direction = (self.weights.pop(name + it) for it in parts)
        norm = gs.linalg.vector_norm(direction, axis=(0, 1), keepdims=True)
        self.weights[name + "weight"] = direction * (length / norm)

    @classmethod
    def load(cls, folder: Path, device: str) -> "Model":
        weights, _ = gs.io.load_safetensors(folder / "model.safetensors", device=device)
        return cls(json.loads((folder / "config.json").read_bytes()), weights)

    def __call__(self, samples: gs.Array) -> gs.Array:
        """Logits for (items, frames, classes), from sound that is (items, samples)."""
        x = self._norm("feature_projection.layer_norm", self._features(samples))
        x = self._linear("feature_projection.projection", x)
        x = self._norm("encoder.layer_norm", x + self._positions(x))
        for layer in range(self.config["num_hidden_layers"]):
            name = f"encoder.layers.{layer}."
            x = self._norm(name + "layer_norm", x + self._attention(name + "attention.", x))
            inner = nn.gelu(self._linear(name + "feed_forward.intermediate_dense", x))
            x = x + self._linear(name + "feed_forward.output_dense", inner)
            x = self._norm(name + "final_layer_norm", x)
        return self._linear("lm_head", x)

    def _pair(self, name: str) -> tuple[gs.Array, gs.Array | None]:
        return self.weights[name + ".weight"], self.weights.get(name + ".bias")

    def _linear(self, name: str, x: gs.Array) -> gs.Array:
        return nn.linear(x, *self._pair(name))

    def _norm(self, name: str, x: gs.Array) -> gs.Array:
        return nn.layer_norm(x, x.shape[-1], *self._pair(name), self.config["layer_norm_eps"])

    def _features(self, samples: gs.Array) -> gs.Array:
        x = samples[:, None, :]
        for layer, stride in enumerate(self.config["conv_stride"]):
            name = f"feature_extractor.conv_layers.{layer}."
            x = nn.conv1d(x, *self._pair(name + "conv"), stride)
            if layer == 0:
                x = nn.group_norm(x, x.shape[1], *self._pair(name + "layer_norm"))
            x = nn.gelu(x)
        return x.mT

    def _positions(self, x: gs.Array) -> gs.Array:
        weight, bias = self._pair("encoder.pos_conv_embed.conv")
        groups = self.config["num_conv_pos_embedding_groups"]
        y = nn.conv1d(x.mT, weight, bias, padding=weight.shape[2] // 2, groups=groups)
        return nn.gelu(y[..., : x.shape[1]]).mT

    def _attention(self, name: str, x: gs.Array) -> gs.Array:
        def heads(part: str) -> gs.Array:
            shape = (*x.shape[:2], self.config["num_attention_heads"], -1)
            return gs.moveaxis(gs.reshape(self._linear(name + part, x), shape), 2, 1)

        y = nn.scaled_dot_product_attention(heads("q_proj"), heads("k_proj"), heads("v_proj"))
        return self._linear(name + "out_proj", gs.reshape(gs.moveaxis(y, 1, 2), x.shape))
