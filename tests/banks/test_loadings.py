import pandas as pd
import pyarrow as pa
import pytest

import bankaudit
from bankaudit import BankOptions, InputError, LimitError
from bankaudit.files.banks.loadings import read_loadings
from tests.banks.cases import plain_bank
from tests.reference import ROOT


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "loadings.csv").write_bytes(text.encode())
        return read_loadings(tmp_path / "loadings.csv")

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "item,math,verbal\n007,1,0\n7,1,1\n",
        "\ufeffQ matrix;;\r\n\r\nItem ID;math;verbal\r\n007;1,0;0,0\r\n;;\r\n7;1,0;1,0\r\n",
        "item\tmath\tverbal\n007\tTRUE\tFALSE\n7\tyes\tx\n",
        "math,verbal,item,wording,\n1,,007,Add two,\n1,1,7,A story,\n",
        '"","math","verbal"\n"007",1,0\n"7",1,1\n',
        "item,math,verbal\n007,1.00E+00,0.00E+00\n7,1.00E+00,1.00E+00\n",
        "item,trait\n007,math\n7,verbal\n7,math\n",
    ],
)
def test_loadings_as_people_save_them(load, text):
    assert load(text).to_dict("index") == {
        "007": {"math": True, "verbal": False},
        "7": {"math": True, "verbal": True},
    }


def test_a_frame_may_be_indexed_by_item_and_be_read_twice():
    once = read_loadings(pd.DataFrame({"x": [1, 0], "y": [0.0, 1.0]}, index=["p", "q"]))
    assert once.to_numpy().tolist() == [[True, False], [False, True]]
    assert read_loadings(once).equals(once)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,x,y\np,1,0\nq,0.7,1\n", "row 3: x = '0.7' is neither 0 nor 1"),
        ("item,x,y\np,1,0\nq,1,0\n", "no item loads on y"),
        ("item,x,y\np,1,1\nq,0,0\n", "no trait is marked for q"),
        ("item,x,y\np,1,0\np,0,1\n", "different rows for the same item"),
        ("x,y\n1,0\n0,1\n1,1\n", "no column named item"),
        ("x,y\n1,0\n0,1\n", "no column named item"),
        ("item\np\n", "a column of 0 and 1"),
    ],
)
def test_faults_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_at_most_eight_traits():
    with pytest.raises(LimitError, match="the limit is 8"):
        read_loadings(pd.DataFrame({"item": ["p"]} | {f"t{k}": 1 for k in range(9)}))


def test_loadings_come_from_any_dataframe():
    expected = {"1": {"x": False, "y": True}, "2": {"x": True, "y": False}}
    marks = {"x": [1, 0], "y": [0, 1]}
    for table in (pa.table({"ID": [2, 1], **marks}), pd.DataFrame(marks, index=[2, 1])):
        assert read_loadings(table).to_dict("index") == expected


def test_loadings_take_the_encoding_of_the_bank_or_the_log(tmp_path):
    table = pd.read_csv(ROOT / "sample_data" / "loadings.csv").rename(columns={"number": "algèbre"})
    table.to_csv(path := tmp_path / "loadings.csv", index=False, encoding="cp1252")
    log = ROOT / "sample_data" / "two_traits.csv"
    quick = {"loadings": path, "max_iterations": 1, "standard_errors": False, "times": False}
    with pytest.raises(InputError, match="--bank-encoding cp1252"):
        bankaudit.calibrate(log, **quick)
    for given in (
        {"bank_options": BankOptions(encoding="cp1252")},
        {"log_options": {"encoding": "cp1252"}},
    ):
        assert bankaudit.calibrate(log, **quick, **given).bank.traits == ("verbal", "algèbre")


def test_attributes_come_in_any_encoding_or_dataframe_with_any_spelling_of_id(tmp_path):
    table = pd.DataFrame({"ID": [f"i{k}" for k in range(12)], "area": ["géo"] * 2 + ["x"] * 10})
    table[::-1].to_csv(path := tmp_path / "attributes.csv", index=False, encoding="cp1252")

    def items_given(**given):
        design = {"length": 2, "examinees": 20, "quotas": {"area": {"géo": 2}}}
        log = bankaudit.simulate_log(plain_bank(), "mi", design=design, **given)
        return set(log.to_frame()["item"])

    with pytest.raises(InputError, match="--encoding cp1252"):
        items_given(attributes=path)
    assert items_given(attributes=path, encoding="cp1252") == {"i0", "i1"}
    assert items_given(attributes=path, bank_options=BankOptions(encoding="cp1252")) == {"i0", "i1"}
    assert items_given(attributes=pa.table(table)) == {"i0", "i1"}
