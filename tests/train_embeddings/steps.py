"""Settings for tests that drive an engine themselves."""

from dataclasses import fields

from stages.train_embeddings.table.settings import Settings


def step_settings(**given):
    """Whatever an engine does not read is None."""
    unread = dict.fromkeys(each.name for each in fields(Settings))
    return Settings(**unread | {"device": "cpu", "staleness": 0, "per_element": True} | given)
