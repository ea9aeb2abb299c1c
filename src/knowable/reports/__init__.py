"""Outputs, made from findings alone."""

from knowable.reports.report import Report
