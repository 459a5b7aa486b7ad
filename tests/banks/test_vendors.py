"""Other tools' own layouts: their published samples, and round trips through ours."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bankaudit
from bankaudit import BankOptions, InputError, OutputError
from bankaudit.cli.main import main
from bankaudit.files.banks.options import WRITTEN_FORMATS
from tests.banks.cases import chances, full_bank, plain_bank
from tests.reference import real

ONE_TRAIT = ("catr", "irtq", "bilog", "winsteps")


def sample(name, **options):
    return bankaudit.read_bank(real("vendor_formats", name), BankOptions(**options))


def test_flexmirt_names_its_graded_items_and_reads_the_rest():
    with pytest.raises(InputError, match=r"CFR1, CFR2, AFR1, AFR2, AFR3.*--bank-skip-unsupported"):
        sample("flexmirt_sample-prm.txt")
    bank = sample("flexmirt_sample-prm.txt", skip_unsupported=True)
    expected = pd.read_csv(real("vendor_formats", "bank.csv"))
    assert list(bank.items) == list(expected.item)
    assert np.allclose(bank.parameters, expected[["a", "d", "c"]], atol=1e-12)
    assert np.allclose(sample("bank.csv").parameters, bank.parameters)
    nodes, shares = bank.population.histogram
    assert (nodes[0], nodes[-1], len(nodes)) == (-6, 6, 49)
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("model", ["2PLM", "3PLM"])
def test_flexmirts_printout_agrees_with_its_parameter_file(model):
    exact, printed = sample(f"{model}_example-prm.txt"), sample(f"{model}_example-irt.txt")
    assert list(exact.items) == list(printed.items)
    assert np.abs(exact.parameters - printed.parameters).max() <= 0.005
    assert printed.standard_errors()[0][0] == pytest.approx(0.07 if model == "2PLM" else 0.3)


def test_parscale_agrees_with_flexmirt_on_the_same_data():
    with pytest.raises(InputError, match="--bank-d"):
        sample("parscale_sample.PAR", skip_unsupported=True)
    bank = sample("parscale_sample.PAR", skip_unsupported=True, d=1)
    assert (bank.discrimination[1], bank.difficulty[1]) == pytest.approx((1.95256, -1.0359))
    assert np.median(np.abs(bank.difficulty - sample("bank.csv").difficulty)) < 0.03


def test_catrs_d_is_no_intercept():
    clean = bankaudit.read_bank(real("tcals", "bank.csv"), BankOptions(d=1))
    bank = bankaudit.read_bank(real("tcals", "original.txt"), BankOptions(d=1, ids=clean.items))
    assert bank.items.equals(clean.items)
    assert np.array_equal(bank.parameters, clean.parameters)
    assert list(bank.extras.Group) == list(clean.extras.content)


@pytest.mark.parametrize(
    "text",
    [
        "1\tv\t1\t1\t1\t2\t-1.0869292\t-0.5641917\t1.8390710\n0\tG\t1\t1\t0\t0.0\t1.0\n",
        "My bank\n\n1;v;1;1;1;2;-1,0869292;-0,5641917;1,8390710\r\n0;G;1;1;0;0;1;;\r\n",
        "v\t1\t1\t2\t1.8390710\t-0.5641917\t-1.0869292\nG\t1\t0\t0.0\t1.0\n",
        "v\t1\t1\t2\t1.8390710\t-0.5641917\t-1.0869292\t0.3068\t0.2522\n",
    ],
)
def test_flexmirt_and_irtpro_are_told_apart(read, text):
    bank = read(text)
    found = bank.discrimination[0], bank.difficulty[0], bank.guessing[0]
    assert found == pytest.approx((1.8391, 0.3068, 0.2522), abs=1e-4)


def test_groups_with_their_own_parameters_need_a_choice(read):
    text = "1\tv\t1\t1\t2\t2\t0.5\t1.0\n1\tv\t2\t1\t2\t2\t{}\t1.0\n"
    text += "0\tA\t1\t1\t0\t0\t1\n0\tB\t2\t1\t0\t0.4\t2\n"
    assert read(text.format(0.5)).n_items == 1
    with pytest.raises(InputError, match=r"A, B.*--bank-group"):
        read(text.format(0.7))
    bank = read(text.format(0.7), group="B")
    assert (bank.intercept[0], bank.population.mean[0], bank.population.cov[0, 0]) == (0.7, 0.4, 2)


def test_bilog_fields_may_run_together(read):
    values = [1.2, 0.1, 0.8, 0.07, -1.5, 0.2, 1.25, 0.1, 0.21, 0.05, 0, 0, 0]
    fields = "".join(f"{value:10.7f}" for value in values)
    text = f"Version 2.1 form\n>COMMENT\n    1    3    1\n    1\nITEM0001TEST0001{fields}   1 1\n"
    with pytest.raises(InputError, match="--bank-d"):
        read(text)
    bank = read(text, d=1.7)
    assert list(bank.items) == ["ITEM0001"]
    assert bank.parameters[0] == pytest.approx([1.36, 2.04, 0.21])
    with pytest.raises(InputError, match="line 6: expected a number"):
        read(text + f"ITEM0002TEST0001{fields[:40]}**********\n", d=1.7)


def test_winsteps_entries_are_positions(read):
    text = "; anchors\nIAFILE=*\n4 -.5 ; any remark\n1-2 1.25\n*\n"
    assert dict(zip(read(text).items, read(text).difficulty, strict=True)) == {
        "4": -0.5,
        "1": 1.25,
        "2": 1.25,
    }
    assert list(read(text, ids=list("wxyz")).items) == ["z", "w", "x"]
    with pytest.raises(InputError, match="not among the 3 ids"):
        read(text, ids=list("wxy"))
    bank = read("; ITEM\n;ENTRY MEASURE ST MODLSE NAME\n1 -.5 1 .2 long name\n2 .00 -3 .00 gone\n")
    assert (list(bank.items), list(bank.calibrated)) == (["long name", "gone"], [True, False])


IFILE = [
    ["ENTRY", "MEASURE", "STATUS", "COUNT", "SCORE", "MODLSE", "DISCRIM", "UPPER", "NAME"],
    [2, -0.89, 1, 75, 50, 0.2, 1.3, 0.97, "101"],
    [3, 0, -3, 0, 0, 0, 1, 1, "gone"],
    [7, 4.5, -1, 75, 0, 1.8, 1, 1, "hard"],
]


def ifile(folder, name, rows):
    """Winsteps' own text has `;` before the header, and before deleted and extreme items."""
    if name.endswith(".xlsx"):
        pd.DataFrame(rows[1:], columns=rows[0]).to_excel(folder / name, index=False)
    else:
        separator = "," if name.endswith(".csv") else "  "
        lines = [";" * (row[2] != 1) + separator.join(map(str, row)) for row in rows]
        (folder / name).write_text("\n".join(["; ITEM  My test", *lines]))
    return folder / name


def anchored_entries(bank, folder):
    bankaudit.bank.convert(bank, folder / "anchors.txt", to="winsteps")
    lines = (folder / "anchors.txt").read_text().splitlines()[1:]
    return {line.split()[-1]: int(line.split()[0]) for line in lines}


@pytest.mark.parametrize("name", ["ifile.out", "ifile.csv", "ifile.xlsx"])
def test_an_ifile_keeps_its_entries_and_has_no_measure_for_a_deleted_item(tmp_path, name):
    path = ifile(tmp_path, name, IFILE)
    bank = bankaudit.read_bank(path)
    assert (bank.model, list(bank.items)) == ("rasch", ["101", "gone", "hard"])
    np.testing.assert_allclose(bank.difficulty, [-0.89, np.nan, 4.5])
    np.testing.assert_allclose(bank.standard_errors()[1], [0.2, np.nan, 1.8])
    bankaudit.bank.convert(path, tmp_path / "ours.csv")
    for source in (path, tmp_path / "ours.csv"):
        assert anchored_entries(source, tmp_path) == {"101": 2, "hard": 7}


@pytest.mark.parametrize("name", ["ifile.out", "ifile.xlsx"])
@pytest.mark.parametrize(("score", "upper"), [(109, 1), (60, 2)])
def test_an_ifile_of_partial_credit_items_is_no_rasch_bank(tmp_path, name, score, upper):
    path = ifile(tmp_path, name, [*IFILE, [9, 0.3, 1, 75, score, 0.2, 1, upper, "rated"]])
    with pytest.raises(InputError, match="partial-credit"):
        bankaudit.read_bank(path, BankOptions(skip_unsupported=True))


def test_an_item_without_a_measure_keeps_its_entry_free(read, tmp_path):
    bank = read("item,b\nQ1,-1\nQ2,\nQ3,0.5\n")
    assert anchored_entries(bank, tmp_path) == {"Q1": 1, "Q3": 3}
    bank = read("item,b,max_score\nQ1,-1,1\nQ2,0,2\nQ3,0.5,1\n", skip_unsupported=True)
    assert anchored_entries(bank, tmp_path) == {"Q1": 1, "Q3": 3}
    with pytest.raises(InputError, match="has none for Q2"):
        anchored_entries(read("item,b,entry\nQ1,-1,4\nQ2,0,\n"), tmp_path)


def test_a_bilog_file_is_written_as_it_is_read(read, tmp_path):
    """Intercept, slope, threshold, loading, asymptote and drift, each with its error."""
    values = [0.9, 0.05, 0.75, 0.04, -1.2, 0.08, 0.6, 0.032, 0.2, 0.03, 0, 0]
    fields = "".join(f"{value:10.5f}" for value in values)
    lines = ["   1   1", "   1", f"Q1      TEST0001{fields}{'':10}   110"]
    bank = read("\n".join(["A title", "", *lines]), d=1.7)
    assert bank.to_frame()["se_intercept"][0] == pytest.approx(1.7 * 0.05)
    bankaudit.bank.convert(bank, tmp_path / "out.PAR", to="bilog", to_d=1.7)
    assert (tmp_path / "out.PAR").read_text().splitlines()[2:] == lines


PYIRT = {"ability": [0.1], "diff": [0.5, -1], "disc": [2, 1], "item_ids": {"1": "2", "0": "1"}}
# Each holds the items 1 (a = 2, b = 0.5) and 2 (a = 1, b = -1), and gives item 1 this guessing.
SAME_ITEMS = {
    "TAM": (
        '"","item","N","M","xsi.item","AXsi_.Cat1","B.Cat1.Dim1"\n'
        '"1","1",900,0.3,1,1,2\n"2","2",900,0.7,-1,-1,1\n',
        {},
        0,
    ),
    "TAM 3PL": ("item,est.guess,guess,AXsi_.Cat1,B.Cat1.Dim1\n1,1,0.2,1,2\n2,0,0,-1,1\n", {}, 0.2),
    "xsi and slope": ("item,xsi,slope\n1,1,2\n2,-1,1\n", {}, 0),
    "TestDesign": ("ID,MODEL,PAR1,PAR2,PAR3\n1,3PL,2,0.5,0.2\n2,1PL,-1,,\n", {}, 0.2),
    "TestDesign, one step": ("ID,MODEL,PAR1,PAR2\n1,GPC,2,0.5\n2,4,-1,NA\n", {}, 0),
    "Concerto": (
        "id,question,trait,fixedIndex,p1,p2,p3,p4,p5\n1,Why?,,,2,0.5,0.2,1,\n2,How?,,,1,-1,0,1,\n",
        {"d": 1},
        0.2,
    ),
    "catsim": ("2.0,0.5,0.2,1.0\n1.0,-1.0,0.0,1.0\n", {"d": 1}, 0.2),
    "catsim, named": ("2.0e+00 5.0e-01\n1.0e+00 -1.0e+00\n", {"format": "catsim"}, 0),
    "catsim, pandas": ("0,1,2,3\n2.0,0.5,0.2,1.0\n1.0,-1.0,0.0,1.0\n", {"format": "catsim"}, 0.2),
    "py-irt": (json.dumps(PYIRT | {"irt_model": "2pl"}), {}, 0),
    "py-irt 3PL": (
        json.dumps(PYIRT | {"irt_model": "3pl", "lambdas": [0.2, 0]}, indent=1),
        {},
        0.2,
    ),
    "flexMIRT GPC": ("1\t1\t1\t1\t3\t2\t0\t1.0\t2.0\t0\t-1.0\n1\t2\t1\t1\t2\t2\t1.0\t1.0\n", {}, 0),
}


@pytest.mark.parametrize(("text", "options", "guessing"), SAME_ITEMS.values(), ids=SAME_ITEMS)
def test_other_tools_tables_are_read_as_they_come(read, text, options, guessing):
    bank = read(text, **options)
    assert list(bank.items) == ["1", "2"]
    assert bank.parameters.tolist() == [[2, -1, guessing], [1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SAME_ITEMS["TAM"][0], {"columns": {"b": "xsi.item"}}, "drop that option"),
        (SAME_ITEMS["Concerto"][0], {}, "--bank-d"),
        (SAME_ITEMS["catsim"][0], {}, "--bank-d"),
        ("1.2,0.5\n0.9,-1.0\n", {}, "no column names"),
        ("q1,1.2,0.5\nq2,0.9,-1.0\n", {}, "no column names"),
        ("ID,MODEL,PAR1,PAR2\n1,1PL,1,0.5\n", {}, "row 2: MODEL = '1PL' has too many"),
        ("ID,MODEL,PAR1\n1,1PL,0.5\n2,NRM,1\n", {}, "row 3: MODEL = 'NRM' is no model"),
        (json.dumps(PYIRT | {"irt_model": "4pl", "lambdas": [0.9, 0.8]}), {}, "four-parameter"),
        (json.dumps(PYIRT | {"diff": [[0, 1], [1, 0]]}), {}, "of one trait"),
        (json.dumps(PYIRT)[:50], {}, "not a whole py-irt"),
    ],
)
def test_what_such_a_table_leaves_open_is_named(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize("model", ["rasch", "2pl", "3pl", "m2pl"])
@pytest.mark.parametrize("layout", WRITTEN_FORMATS)
def test_every_layout_gives_back_the_same_probabilities(tmp_path, layout, model):
    bank = plain_bank(model) if layout == "bilog" else full_bank(model)
    path, d = tmp_path / "bank.txt", 1.7 if layout in ONE_TRAIT[:3] else 1
    if (model == "m2pl" and layout in ONE_TRAIT) or (layout == "winsteps" and model != "rasch"):
        with pytest.raises(InputError, match=r"one trait|Rasch items only"):
            bankaudit.bank.convert(bank, path, to=layout, to_d=d)
        assert not path.exists()
        return
    notes = bankaudit.bank.convert(bank, path, to=layout, to_d=d).source["notes"]
    again = bankaudit.read_bank(path, BankOptions(d=d) if layout in ("irtq", "bilog") else None)
    kept = bank if layout == "bankaudit" else bank.take(bank.calibrated)
    assert list(again.items) == list(kept.items)
    assert kept.n_items == bank.n_items or "(thin)" in notes[-1]
    np.testing.assert_allclose(
        chances(again), chances(kept), atol=2e-5 if layout == "bilog" else 1e-9
    )
    if layout in ("bankaudit", "mirt", "catr"):
        assert list(again.extras.content) == list(kept.extras.content)
        assert again.times.equals(kept.times)
    if layout not in ("irtq", "bilog", "winsteps"):
        assert np.array_equal(again.population.cov, bank.population.cov)


def test_the_command_converts_and_never_overwrites_the_users_file(tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out-prm.txt"
    source.write_text("item,a,b,area\nq,1,0.5,algebra\n")
    arguments = ["bank", "convert", str(source), "-o", str(target), "--bank-d", "1.7"]
    assert "--to flexmirt" in CliRunner().invoke(main, arguments).stderr
    done = CliRunner().invoke(main, [*arguments, "--to", "flexmirt"])
    assert "no place for: the columns area" in done.stdout
    assert target.read_text().splitlines()[0] == "1\tq\t1\t1\t2\t2\t-0.85\t1.7"
    with pytest.raises(OutputError):
        bankaudit.bank.convert(target, source)
