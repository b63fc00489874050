import pytest

from prompttrans.errors import InputError
from prompttrans.jobs.job import Job, jobs_for


def test_no_output_claims_to_have_macros(tmp_path):
    book = tmp_path / "March.XLSM"
    book.touch()
    [job] = jobs_for([tmp_path], Job(book, tmp_path / "out"))
    assert job.output.name == "March.xlsx"
    with pytest.raises(InputError, match="Macros are not kept"):
        jobs_for([book], Job(book, tmp_path / "out.xlsm"))
