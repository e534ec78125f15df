"""The one place that knows what a manifest may leave out, and what that means."""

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
        inputs, options = manifest["inputs"], manifest["options"]
        meta.setdefault("graph", {"fingerprint": inputs.get("graph")})
        # A MODEL has a fingerprint, where a file of vectors has a list.
        keeps = options.get("freeze") or options.get("epochs") == 0
        kept = keeps and isinstance(inputs.get("init"), str)
        meta.setdefault("keeps_vectors_of", [inputs["init"]] if kept else [])
        summary.setdefault("settings", meta["settings"])
    if manifest["kind"] == "fit":
        on_model = meta["schema"]["form"] == "model"
        meta = {"vector_ids": [manifest["inputs"]["data"]] if on_model else [], **meta}
    return {**manifest, "meta": meta, "summary": summary}


def types_record(meta: dict[str, Any]) -> dict[str, Any]:
    """The types of any GRAPH or MODEL. Format 1 stores none: it has one type, or two sides.

    This is not added to `meta`, which is copied into artifacts that must stay in format 1.
    """
    if "types" in meta:
        return {"column": "type", **meta["types"]}
    is_plain = len(meta["sides"]) == 1
    return {
        "names": ["node"] if is_plain else ["head", "tail"],
        "column": None if is_plain else "side",
        "shared_names": is_plain,
        "resident": [],
        "signatures": [(each, 0, 0 if is_plain else 1) for each in range(meta["relations"])],
    }
