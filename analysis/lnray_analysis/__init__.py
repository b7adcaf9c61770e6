"""Theory, estimates and tables for lnray's results. Plots are in `figures` and the report is in `report`."""

from lnray_analysis import theory
from lnray_analysis.labels import label_curves
from lnray_analysis.tipping import tipping_points

__all__ = ["label_curves", "theory", "tipping_points"]
