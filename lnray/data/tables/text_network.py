"""The pretrained networks that lnray has for text: small BERT models from Hugging Face, run by ONNX Runtime.

Their publishers' weights are rounded to whole numbers as they are loaded, which doubles the speed on a CPU. Each text
passes through alone. So no time goes on padding, and its vector depends neither on other texts nor on the cores.
"""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from lnray.errors import InputError

WIDTH = 384
FIRST_TOKENS = 192
LAST_TOKENS = 64
"""Of a long text, a network reads the start and the end, where a verdict often stands."""
HUB_SECONDS = 5
"""The hub gets so long to answer before a download begins."""

_LAYERS = 12
_HEADS = 12
_LARGEST_WEIGHT = 63  # with all 8 bits, sums would overflow on processors that lack VNNI
_CHARACTERS_A_TOKEN = 10  # at most, on average over a text
_FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
_LETTER_BEYOND_ENGLISH = re.compile(r"[^\W\d\x00-\x7f]")


@dataclass(frozen=True)
class PublishedNetwork:
    """A model on the hub, at one commit."""

    name: str
    commit: str
    prefix: str = ""
    """What it was trained to find in front of a text."""


ENGLISH = PublishedNetwork("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", prefix="query: ")
MULTILINGUAL = PublishedNetwork(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
NETWORKS = {network.name: network for network in (ENGLISH, MULTILINGUAL)}


def network_for(texts: Sequence[str] | np.ndarray) -> PublishedNetwork:
    """Return the multilingual network if over a fifth of the texts have letters that English lacks."""
    foreign_count = sum(not text.isascii() and bool(_LETTER_BEYOND_ENGLISH.search(text)) for text in texts)
    return MULTILINGUAL if foreign_count > len(texts) / 5 else ENGLISH


def estimated_tokens(texts: Sequence[str]) -> int:
    """Return about how many tokens a network reads of these texts, which is what its time depends on."""
    byte_counts = np.array([len(text.encode(errors="replace")) for text in texts])
    return int(np.minimum(byte_counts // 4 + 4, FIRST_TOKENS + LAST_TOKENS).sum())


class LoadedNetwork:
    """A network that is ready to turn texts into vectors."""

    def __init__(self, published: PublishedNetwork) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        self._prefix = published.prefix
        self._tokenizer = Tokenizer.from_file(_file_of(published, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        weights = load_file(_file_of(published, "model.safetensors"))
        self._token_vectors = weights["embeddings.word_embeddings.weight"]
        first_segment = weights["embeddings.token_type_embeddings.weight"][0]
        self._position_vectors = weights["embeddings.position_embeddings.weight"] + first_segment
        self._session = _session_of(_Graph(weights).serialised())

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return a vector [WIDTH] of length 1 for each text. It takes as many threads as NumPy may."""
        if len(texts) == 1:
            return self._vector_of(texts[0])[None]
        threads = min((pool["num_threads"] for pool in threadpool_info()), default=os.cpu_count())
        with ThreadPoolExecutor(threads) as pool:
            return np.stack(list(pool.map(self._vector_of, texts)))

    def _vector_of(self, text: str) -> np.ndarray:
        """Return the direction of the mean of the last layer's states."""
        text = _ends_of(text, FIRST_TOKENS * _CHARACTERS_A_TOKEN, LAST_TOKENS * _CHARACTERS_A_TOKEN)
        valid_text = text.encode(errors="replace").decode()
        tokens = _ends_of(self._tokenizer.encode(self._prefix + valid_text).ids, FIRST_TOKENS, LAST_TOKENS)
        embedded = self._token_vectors[tokens] + self._position_vectors[: len(tokens)]
        (states,) = self._session.run(None, {"embedded": embedded[None]})
        mean_state = states[0].mean(axis=0)
        return mean_state / np.linalg.norm(mean_state)


@lru_cache(maxsize=len(NETWORKS))
def load_network(name: str) -> LoadedNetwork:
    """Return one of the NETWORKS. It is downloaded if Hugging Face's cache lacks it."""
    try:
        return LoadedNetwork(NETWORKS[name])
    except Exception as error:  # each HTTP library that the hub has used raises errors of its own
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"the text encoder {name} could not be loaded ({reason}). Offline, copy it from another machine's Hugging "
            "Face cache (HF_HOME)"
        ) from None


def _ends_of(sequence: Any, first: int, last: int) -> Any:
    """Return a text or a list without its middle, if it is longer than `first` and `last` together."""
    return sequence if len(sequence) <= first + last else sequence[:first] + sequence[-last:]


def _file_of(network: PublishedNetwork, file_name: str) -> str:
    """Return the path of a network's file. No connection is made if it is in the cache."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(network.name, file_name, revision=network.commit)
    if isinstance(cached, str):
        return cached
    # A download would try again and again. This asks once, so that a machine without a network is soon told.
    hub.get_hf_file_metadata(hub.hf_hub_url(network.name, file_name, revision=network.commit), timeout=HUB_SECONDS)
    return hub.hf_hub_download(network.name, file_name, revision=network.commit)


def _session_of(graph: bytes) -> Any:
    """Return ONNX Runtime's session for a graph, which runs in the thread that calls it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or else it reports to its makers, from its import on
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class _Graph:
    """BERT's layers as an ONNX graph, from embedded tokens [1, tokens, WIDTH] to their last states.

    Each step adds its operators, and returns the name of its result.
    """

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        import onnx

        self._onnx = onnx
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialised(self) -> bytes:
        """Build the graph, and return it as the content of an ONNX file."""
        states = self._add("LayerNormalization", "embedded", *self._parameters("embeddings.LayerNorm"), epsilon=1e-12)
        for number in range(_LAYERS):
            states = self._layer(states, f"encoder.layer.{number}")

        helper = self._onnx.helper
        number_type, shape = self._onnx.TensorProto.FLOAT, (1, "tokens", WIDTH)
        inputs = [helper.make_tensor_value_info("embedded", number_type, shape)]
        outputs = [helper.make_tensor_value_info(states, number_type, shape)]
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()

    def _layer(self, states: str, name: str) -> str:
        projections = [self._linear(states, f"{name}.attention.self.{role}") for role in ("query", "key", "value")]
        attended = self._add("MultiHeadAttention", *projections, num_heads=_HEADS, domain=_FUSED)
        states = self._residual(states, attended, f"{name}.attention.output")
        widened = self._add("Gelu", self._linear(states, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._residual(states, widened, f"{name}.output")

    def _residual(self, states: str, branch: str, name: str) -> str:
        """Project a branch, add it to the states, and normalise the sum."""
        projected = self._linear(branch, f"{name}.dense")
        norm = self._parameters(f"{name}.LayerNorm")
        return self._add("SkipLayerNormalization", states, projected, *norm, epsilon=1e-12, domain=_FUSED)

    def _linear(self, inputs: str, name: str) -> str:
        """Multiply by weights that are rounded to whole steps, with a size of step for each output."""
        weight, bias = self._parameters(name)
        steps = np.abs(weight).max(axis=1) / _LARGEST_WEIGHT
        rounded = np.round(weight.T / steps).astype(np.int8)
        no_zero_point = ""
        return self._add("DynamicQuantizeMatMul", inputs, rounded, steps, no_zero_point, bias, domain=_FUSED)

    def _parameters(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add an operator whose inputs are earlier results or constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"result {len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: np.ndarray) -> str:
        name = f"constant {len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name
