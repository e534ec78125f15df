"""The one place that knows what earlier releases left out of a manifest."""

from typing import Any


def upgrade(manifest: dict[str, Any]) -> dict[str, Any]:
    """Add each missing field, with the value that its absence meant. Files are never rewritten.

    Options need nothing here, since a missing one counts as its default. `meta` gains fields only
    after the fingerprint is taken, so that what was made from this artifact still matches it.
    """
    meta, summary = manifest["meta"], {"warnings": [], **manifest["summary"]}
    if manifest["kind"] == "model":
        meta = {"score": "dot" if meta["model"] == "sage" else meta["model"], **meta}
        if "negatives" in meta["settings"]:
            meta["settings"] = {"smooth": 0.0, "cold_lr": None, **meta["settings"]}
        if meta["model"] == "spectral":
            meta.setdefault("item_types", list(range(1, len(meta["sides"]))))
        summary.setdefault("settings", meta["settings"])
    return {**manifest, "meta": meta, "summary": summary}
