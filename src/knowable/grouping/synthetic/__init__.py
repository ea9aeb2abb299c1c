"""Rows that an oversampler such as SMOTE interpolated between two others of their class."""
