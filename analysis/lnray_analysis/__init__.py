"""Theory, estimates and tables for lnray's results. Plots are in `figures` and the report is in `report`."""

from lnray_analysis import theory
from lnray_analysis.classes import add_minority_recall, flip_concentration
from lnray_analysis.comparison import compare_methods
from lnray_analysis.comparisons import method_ranks, paired_differences
from lnray_analysis.labels import label_curves
from lnray_analysis.published import published_differences, published_results
from lnray_analysis.real_labels import real_label_matches
from lnray_analysis.selection import select_epoch, select_options
from lnray_analysis.tables import paper_tables, summary
from lnray_analysis.tipping import tipping_points

__all__ = [
    "add_minority_recall",
    "compare_methods",
    "flip_concentration",
    "label_curves",
    "method_ranks",
    "paired_differences",
    "paper_tables",
    "published_differences",
    "published_results",
    "real_label_matches",
    "select_epoch",
    "select_options",
    "summary",
    "theory",
    "tipping_points",
]
