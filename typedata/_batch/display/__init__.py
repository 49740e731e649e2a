"""Showing samples, in a notebook and in the report.

`pictures` chooses what to draw of a sample, with `frames` for videos and volumes, and `lines` for
audio and series. `html` writes a picture and the page around it, and `notebook` a batch's page.
"""
