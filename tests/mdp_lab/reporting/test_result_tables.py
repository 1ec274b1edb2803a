import csv
import math

from mdp_lab.reporting.tables import ResultTable

TABLE = ResultTable(["=name", "J"], [("<b>|\x1b", -1 / 3), (" @sum", math.nan), ("c", None)], "<i>")


def test_text_sets_words_left_and_numbers_right():
    assert str(TABLE).splitlines() == [
        "<i>",
        "=name           J",
        r"<b>|\x1b  -0.3333",
        " @sum           -",
        "c               -",
    ]


def test_users_text_is_no_markup():
    assert TABLE.markdown().splitlines()[:3] == ["| =name | J |", "|---|---|", r"| <b>\|\x1b | -0.3333 |"]
    page = TABLE._repr_html_()
    assert r"<tr><td>&lt;b&gt;|\x1b</td><td>-0.3333</td></tr>" in page
    assert "<caption>&lt;i&gt;</caption>" in page


def test_a_spreadsheet_gets_every_digit_and_no_formula(tmp_path):
    TABLE.write_csv(tmp_path / "table.csv")
    header, first, second, third = csv.reader((tmp_path / "table.csv").read_text().splitlines())
    assert (header[0], float(first[1]), second[0], third[1]) == ("'=name", -1 / 3, "' @sum", "")
