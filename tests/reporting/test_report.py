"""`report`, without a browser."""

import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from openpyxl import load_workbook

import bankaudit
from bankaudit.cli.main import main
from bankaudit.model.run import Run
from bankaudit.reporting.render import render_run
from tests.reporting.conftest import AWKWARD_ID


def action_on(item, report):
    return report.recommendations.set_index("item")["action"][item]


def test_the_last_audit_decides_and_the_history_keeps_them_all(runs):
    report = bankaudit.report(runs / "bank", runs / "may", runs / "june")
    history = report.history[report.history["item"] == AWKWARD_ID].set_index("run")
    assert history.index.tolist() == ["bank", "may", "june"]
    assert history["flags"]["may"] == ""
    assert "rapid_guessing" in history["flags"]["june"]
    assert action_on(AWKWARD_ID, report) != "keep"
    assert action_on(AWKWARD_ID, bankaudit.report(runs / "june", runs / "may")) == "keep"


def test_a_saved_audit_gives_the_same_recommendations_again(runs):
    saved = pd.read_csv(runs / "june" / "recommendations.csv").set_index("item")
    again = bankaudit.report(runs / "june").recommendations.set_index("item").loc[saved.index]
    assert (
        again[["action", "reason"]].values.tolist() == saved[["action", "reason"]].values.tolist()
    )


def test_no_report_holds_a_person(runs):
    for page in runs.rglob("*.html"):
        assert "secret1" not in page.read_text(encoding="utf-8")


def test_the_command_writes_the_page_and_the_spreadsheet(runs, tmp_path):
    page, sheet = tmp_path / "r.html", tmp_path / "r.xlsx"
    line = ["report", str(runs / "june"), "-o", str(page), "--spreadsheet", str(sheet)]
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 0, result.output
    assert "SHA-256" in page.read_text(encoding="utf-8")
    assert AWKWARD_ID in [cell.value for cell in load_workbook(sheet)["Actions"]["A"]]


def test_a_file_of_the_users_is_not_replaced(runs, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(bankaudit.OutputError):
        bankaudit.report(runs / "june", output=tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_what_is_not_a_whole_run_is_refused(runs, tmp_path):
    for wrong in ([], [tmp_path], [pd.DataFrame()]):
        with pytest.raises(bankaudit.InputError):
            bankaudit.report(wrong)
    shutil.copytree(runs / "june", tmp_path / "cut")
    findings = pd.read_csv(tmp_path / "cut" / "findings.csv")
    findings.drop(columns="status").to_csv(tmp_path / "cut" / "findings.csv", index=False)
    with pytest.raises(
        bankaudit.InputError, match=r"findings\.csv is missing, cut short or edited"
    ):
        bankaudit.report(tmp_path / "cut")


def test_folders_of_one_name_are_told_apart(runs, tmp_path):
    for month in ("may", "june"):
        shutil.copytree(runs / month, tmp_path / month / "audit")
    report = bankaudit.report(tmp_path / "may" / "audit", tmp_path / "june" / "audit")
    assert report.history["run"].unique().tolist() == ["may/audit", "june/audit"]


def test_a_command_without_a_page_shows_its_tables_but_no_persons():
    tables = {
        "changes": pd.DataFrame({"item": ["kept"]}),
        "people": pd.DataFrame({"person": ["hid"]}),
    }
    html = render_run(Run("bank diff", {"headline": ["One <change>."]}, tables))
    assert "One &lt;change&gt;." in html
    assert '"kept"' in html
    assert '"hid"' not in html
