"""`/v1/sheets`, which the page uses. The docstrings here are the API's reference."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from prompttrans.service.exchanges import FILE, download, unless_abandoned
from prompttrans.service.schemas import Predictions, RowNumbers, SheetChange, SheetList, SheetRows
from prompttrans.service.sheets import Sheets
from prompttrans.service.store import Sheet
from prompttrans.tables import Format

router = APIRouter(prefix="/v1/sheets", tags=["sheets"])

_SHOWN_CHARS = 4000


async def _sheets(request: Request) -> Sheets:
    return request.state.sheets


AllSheets = Annotated[Sheets, Depends(_sheets)]


@router.post("", openapi_extra={"requestBody": FILE | {"required": True}})
async def upload_sheet(
    name: Annotated[str, Query(min_length=1, max_length=255, description="Its extension gives the format.")],
    sheets: AllSheets,
    request: Request,
) -> Sheet:
    """Store a file of rows to label. Once rows of two classes are labelled, a task has the same id."""
    return await sheets.upload(name, await request.body())


@router.get("")
def list_sheets(sheets: AllSheets) -> SheetList:
    """The most recently changed come first."""
    return SheetList(sheets=sheets.store.sheets())


@router.get("/{id}")
def read_sheet(id: str, sheets: AllSheets) -> Sheet:
    return sheets.store.sheet(id)


@router.patch("/{id}")
async def change_sheet(id: str, body: SheetChange, sheets: AllSheets) -> Sheet:
    """Choose columns, name classes or label rows. Rows are numbered from 0."""
    return await sheets.change(id, body)


@router.delete("/{id}", status_code=204)
async def delete_sheet(id: str, sheets: AllSheets) -> None:
    """Delete the file, its labels and its task."""
    await sheets.delete(id)


@router.get("/{id}/rows")
async def read_rows(id: str, sheets: AllSheets) -> SheetRows:
    """The start of each row's text, for showing."""
    opened = await sheets.open(id)
    return SheetRows(
        texts=[text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…" for text in opened.texts],
        predictions=[opened.answers.get(text) for text in opened.texts],
    )


@router.post("/{id}/predict")
async def predict_rows(id: str, body: RowNumbers, sheets: AllSheets, request: Request) -> Predictions:
    """`probabilities` holds only the likeliest classes."""
    work = sheets.predict(await sheets.open(id), body.rows)
    return Predictions(predictions=await unless_abandoned(request, work))


@router.get("/{id}/result", response_class=Response, responses={200: FILE})
async def download_result(
    id: str, sheets: AllSheets, request: Request, format: Format = Format.CSV
) -> Response:
    """The file with `prediction`, `confidence` and `note` added, as `prompttrans predict` writes it."""
    content = await unless_abandoned(request, sheets.result(await sheets.open(id), format))
    return download(content, f"{id}.{format}")
