"""What is wrong with the files that `save:` keeps."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from lnray.store.faults import Fault, restored, surplus, unusable
from lnray.store.folder import Store
from lnray.store.saved import ENCODERS, SUFFIXES, parse_model, parse_predictions

_AGAIN = "is made again when its sweep is next run or resumed"


def saved_faults(store: Store, *, with_models: bool) -> list[Fault]:
    """Models can be very large, so they are read only on request."""
    faults = _folder_faults(store, "predictions", SUFFIXES["predictions"], parse_predictions)
    faults += _folder_faults(store, ENCODERS, "", _unpacked)
    if not with_models:
        return faults
    named: set[str] = set()

    def card_of(content: bytes) -> object:
        found = parse_model(content)
        if found and "encoder" in found[1]:
            named.add(found[1]["encoder"])
        return found and found[1]

    faults += _folder_faults(store, "models", SUFFIXES["models"], card_of)
    missing = {path for path in named if not store.files.exists(path)} - {fault.path for fault in faults}
    return faults + [Fault(path, "is missing", f"It {_AGAIN}.") for path in sorted(missing)]


def _unpacked(content: bytes) -> bytes | None:
    try:
        return zlib.decompress(content)
    except zlib.error:
        return None


def _folder_faults(store: Store, folder: str, suffix: str, parse: Callable[[bytes], object]) -> list[Fault]:
    """Each file is named by an id, which a sync tool's copy keeps. A file without one is the user's own."""
    families: dict[str, list[str]] = defaultdict(list)
    for name in store.files.names(folder):
        if found := re.search("[0-9a-f]{20}", name):
            families[f"{folder}/{found[0]}{suffix}"].append(f"{folder}/{name}")
    paths = [path for family in families.values() for path in family]
    is_whole = dict(zip(paths, store.files.each(partial(_is_whole, store, parse), paths), strict=True))

    faults = []
    for original, family in families.items():
        whole = [path for path in family if is_whole[path]]
        if not whole:
            faults += [unusable(store, path, _AGAIN) for path in family]
            continue
        if original not in whole:
            faults.append(restored(store, original, whole[0]))
        faults += [surplus(store, path, original) for path in family if path != original]
    return faults


def _is_whole(store: Store, parse: Callable[[bytes], object], path: str) -> bool:
    return parse(store.files.read(path)) is not None
