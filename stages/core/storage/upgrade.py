"""The one place that knows what a manifest may leave out, and what that means."""

from typing import Any

Manifest = dict[str, Any]


def upgrade(manifest: Manifest) -> Manifest:
    """Add each missing field, with the value that its absence meant. Files are never rewritten.

    Options need nothing here, since a missing one counts as its default. `meta` gains fields only
    after the fingerprint is taken, so that what was made from this artifact still matches it.
    """
    upgraded = {"seconds": 0.0, **manifest}
    upgraded |= {"meta": dict(manifest["meta"]), "summary": dict(manifest["summary"])}
    upgraded.setdefault("work_seconds", upgraded["seconds"])
    if upgrade_kind := _BY_KIND.get(manifest["kind"]):
        upgrade_kind(upgraded)
    upgraded["summary"].setdefault("warnings", [])
    return upgraded


def _graph(manifest: Manifest) -> None:
    meta, summary = manifest["meta"], manifest["summary"]
    # None stands for a check that was not made.
    for key in ("columns", "held_out_in_train", "held_out_zero_weights"):
        summary.setdefault(key, None)
    meta["min_weight"] = manifest["options"].get("min_weight")
    # An earlier release counted the rows below `--min-weight`, and did not keep them.
    has_low_rows = bool(summary.get("below_min_weight"))
    meta["lacks_low_rows"] = has_low_rows and "low-buckets" not in manifest["files"]


def _order(manifest: Manifest) -> None:
    manifest["meta"].setdefault("workers", 1)


def _batches(manifest: Manifest) -> None:
    manifest["meta"].setdefault("graph_path", None)


def _model(manifest: Manifest) -> None:
    meta, inputs, options = manifest["meta"], manifest["inputs"], manifest["options"]
    meta.setdefault("score", "dot" if meta["model"] == "sage" else meta["model"])
    if "negatives" in meta["settings"]:
        meta["settings"] = {"smooth": 0.0, "cold_lr": None, **meta["settings"]}
    if meta["model"] == "sage":
        plain = {"centred": False, "skips": False, "unit_rows": False, "label_smoothing": 0.0}
        meta["settings"] = plain | meta["settings"]
    if meta["model"] == "spectral":
        meta.setdefault("item_types", list(range(1, len(meta["sides"]))))
    meta.setdefault("graph", {"fingerprint": inputs.get("graph")})
    meta.setdefault("inherits", False)
    # A MODEL has a fingerprint, where a file of vectors has a list.
    keeps = options.get("freeze") or options.get("epochs") == 0
    kept = keeps and isinstance(inputs.get("init"), str)
    meta.setdefault("keeps_vectors_of", [inputs["init"]] if kept else [])
    manifest["summary"].setdefault("settings", meta["settings"])


def _fit(manifest: Manifest) -> None:
    meta, summary = manifest["meta"], manifest["summary"]
    on_model = meta["schema"]["form"] == "model"
    meta.setdefault("vector_ids", [manifest["inputs"]["data"]] if on_model else [])
    meta.setdefault("fitted", None)
    if summary.get("converged") is False:
        summary.setdefault("warnings", ["the fit has not converged"])


def _report(manifest: Manifest) -> None:
    """Earlier releases gave three kinds of result that must be measured again.

    `--protocol auto` sampled its candidates, and a FIT was scored on rows that it had seen, or on
    other vectors, with only a warning. And scores by user counted repeats as misses.
    """
    asked, summary = manifest["options"].get("protocol"), manifest["summary"]
    was_sampled = (asked, summary.get("protocol")) == ("auto", "sampled")
    was_warned = "fit" in manifest["inputs"] and bool(summary.get("warnings"))
    missed_repeats = "users" in summary and "baselines" not in summary
    manifest["meta"].setdefault("is_outdated", was_sampled or was_warned or missed_repeats)


_BY_KIND = {
    "graph": _graph,
    "order": _order,
    "batches": _batches,
    "model": _model,
    "fit": _fit,
    "report": _report,
}


def same_inputs(stored: dict[str, Any], present: dict[str, Any]) -> bool:
    """Earlier releases knew a file by its name, size and time, without its place."""

    def without_places(files: Any) -> Any:
        is_list = isinstance(files, list) and all(isinstance(each, list) for each in files)
        return [each[:2] for each in files] if is_list else files

    return stored.keys() == present.keys() and all(
        stored[role] in (files, without_places(files)) for role, files in present.items()
    )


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
