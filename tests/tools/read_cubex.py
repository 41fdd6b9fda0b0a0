"""Print what pycubexr reads from a .cubex file, as JSON: read_cubex.py FILE [METRIC ...]."""

import json
import sys
from typing import Any

from pycubexr import CubexParser
from pycubexr.utils.exceptions import MissingMetricError


def preorder(node: Any) -> list[Any]:
    """Return a cnode and all its descendants, in depth-first order."""
    return [node] + [below for child in node.get_children() for below in preorder(child)]


def read(path: str, only: list[str]) -> dict[str, Any]:
    """Return the names of the cnodes and locations, and each metric's exclusive values by cnode and location."""
    with CubexParser(path) as cubex:
        cnodes = [cnode for root in cubex.get_root_cnodes() for cnode in preorder(root)]
        values: dict[str, list[list[float]]] = {}
        for metric in cubex.all_metrics():
            if only and metric.name not in only:
                continue
            try:
                stored = cubex.get_metric_values(metric=metric)
            except MissingMetricError:
                continue
            rows = (stored.cnode_values(cnode, convert_to_exclusive=True) for cnode in cnodes)
            values[metric.name] = [[float(value) for value in row] for row in rows]
        return {
            "names": [cubex.get_region(cnode).name for cnode in cnodes],
            "locations": [location.name for location in cubex.get_locations()],
            "values": values,
        }


if __name__ == "__main__":
    json.dump(read(sys.argv[1], sys.argv[2:]), sys.stdout)
