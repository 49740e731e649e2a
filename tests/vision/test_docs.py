import pytest

from tests.project.test_docs import PAGES, VISION, run_page


@pytest.mark.parametrize("page", [p for p in PAGES if p.name in VISION], ids=lambda p: p.name)
def test_examples_run_and_print_what_the_page_says(page, tmp_path):
    run_page(page, tmp_path)
