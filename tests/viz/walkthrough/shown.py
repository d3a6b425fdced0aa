"""Reading what a walkthrough shows, from the data in its page."""

import json
import re

import numpy as np

import minigrad as mg


def data_of(loss):
    """Return the page's data, with the top level's steps and boxes beside the rest."""
    page = mg.walkthrough(loss).html
    data = json.loads(re.search(r'type="application/json">(.*)</script>', page)[1])
    return data["levels"][0] | data


def numbers_of(shown, term):
    tile = shown["tiles"][term["tile"]]
    return np.array(" ".join(tile["rows"]).split(), float).reshape(tile["dims"])


def rows_of(shown):
    return [row for level in shown["levels"] for step in level["steps"] for row in step["rows"]]
