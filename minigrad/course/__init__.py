"""Build your own autograd: `python -m minigrad course`, or `check()` in a notebook."""

from minigrad.course.checking.checker import check
from minigrad.course.checking.report import Report
from minigrad.course.content.broken_runs import attempt, broken_run, examine
from minigrad.course.content.pictures import draw_attention, draw_boundary, draw_graph
from minigrad.course.content.problems import read_text, sorting_rows, spirals, text_batches
from minigrad.course.content.steps import solution

__all__ = [
    "Report", "attempt", "broken_run", "check", "draw_attention", "draw_boundary", "draw_graph",
    "examine", "read_text", "solution", "sorting_rows", "spirals", "text_batches",
]  # fmt: skip
