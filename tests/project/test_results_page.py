import sys

import pytest

from support import ROOT

sys.path.append(str(ROOT))

from benchmarks.results_page import page
from benchmarks.results_page.claims import Claim
from benchmarks.results_page.data import Figure


def test_the_page_is_what_the_committed_results_give():
    assert page.PAGE.read_text(encoding="utf-8") == page.text()


@pytest.mark.parametrize(("other", "answer"), [(0.7, True), (0.55, None), (0.3, False)])
def test_a_comparison_counts_only_outside_the_interval(other, answer):
    assert Figure(0.5, 0.4, 0.6).below(other) is answer


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ([True, True], "Held"),
        ([True, None], "Held in 1 of 2"),
        ([None, None], "Not shown"),
        ([False, None], "Not held"),
    ],
)
def test_a_claim_holds_only_where_it_was_shown(answers, verdict):
    assert Claim("", "", dict(zip("ab", answers, strict=True))).verdict == verdict
