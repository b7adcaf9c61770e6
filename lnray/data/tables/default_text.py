"""How a diagnosis and a `Classifier` encode text when no encoder is named: by a pretrained network too, if they can.

The choice depends on the texts, and never on the clock or the cores, so that a table gets the same inputs in each run.
"""

import os
from dataclasses import replace

import numpy as np

from lnray.data.tables.layout import Cells
from lnray.data.tables.text import COUNTS, PRETRAINED, network_vectors
from lnray.data.tables.text_network import estimated_tokens, network_for
from lnray.errors import InputError, listing

MOST_TOKENS = 5_000_000
TOKENS_A_MINUTE = 600_000
"""About so many are encoded on two cores."""
ENCODER_VARIABLE = "LNRAY_TEXT_ENCODER"
"""The environment variable that names an encoder in place of this choice."""


def with_text_encoder(cells: Cells, named_encoder: str | None) -> tuple[Cells, str | None]:
    """Return the cells with the encoder of text that is named, or else with the best that can be had.

    The second result is a warning, if the word counts have to do alone.
    """
    encoder = named_encoder or os.environ.get(ENCODER_VARIABLE)
    obstacle = None
    if not encoder:
        obstacle = _obstacle_to_pretrained(cells)
        encoder = COUNTS if obstacle else PRETRAINED
    layout = cells.layout.model_copy(update={"text_encoder": encoder, "learns_text_quickly": True})
    warning = f"text is judged by its word counts alone, since {obstacle}" if obstacle else None
    return replace(cells, layout=layout), warning


def _obstacle_to_pretrained(cells: Cells) -> str | None:
    """Put the networks' vectors of all texts in the cache. Return what is in the way instead, if anything is."""
    columns = [cells.words[name] for name in cells.layout.names("text")]
    tokens = sum(estimated_tokens(column.remove_unused_categories().categories) for column in columns)
    if tokens > MOST_TOKENS:
        return (
            f"a pretrained encoder would take about {tokens / TOKENS_A_MINUTE:,.0f} minutes on two cores. To wait for "
            f"it, set text_encoder to {PRETRAINED}"
        )
    try:
        for texts in map(np.asarray, columns):
            network_vectors(network_for(texts).name, texts)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"a pretrained encoder's vectors cannot be kept ({error}). Set LNRAY_DATA to a folder for them"
    return None


def describe_text_encoders(cells: Cells) -> str | None:
    """Return a line that names the pretrained networks that will encode these cells, if any will."""
    if cells.layout.text_encoder != PRETRAINED:
        return None
    networks = {network_for(np.asarray(cells.words[name])).name for name in cells.layout.names("text")}
    return f"text is encoded by its word counts and by {listing(sorted(networks))}" if networks else None
