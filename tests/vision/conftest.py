"""Tests with the real vision libraries. Whatever would skip here fails."""

import os

import pytest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for its newest version
os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"


def refuse_skip(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"A vision test must not skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
