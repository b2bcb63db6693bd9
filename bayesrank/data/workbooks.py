"""The cells of a workbook. An error, or a formula that was never worked out, must not pass for a blank."""

import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from bayesrank.data.table import ERROR_MARK
from bayesrank.errors import InputError
from bayesrank.results import listing

# As programs such as openpyxl write it. A formula whose value is empty text has the type "str".
_NO_VALUE = re.compile(
    rb'<c(?![^>]* t="str")( r="\w+")?[^>]*(?<!/)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v ?/>|<v></v>)?\s*</c>'
)
_STAND_IN = rb'<c\1 t="str"><v>a formula with no value%s</v></c>' % ERROR_MARK.encode()


def _with_stand_ins(file: IO[bytes]) -> IO[bytes]:
    """Calamine shows no formulas, so those without a value are given one."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as book:
            parts = {name: book.read(name) for name in book.namelist() if name.endswith((".xml", ".rels"))}
        if any(re.search(rb"<f\b", part) and _NO_VALUE.search(part) for part in parts.values()):
            with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
                for name, part in parts.items():
                    book.writestr(name, _NO_VALUE.sub(_STAND_IN, part))
    file.seek(0)
    return file


def read_sheets(path: Path, sheet: str | None) -> dict[str, list[list[Any]]]:
    """The rows of that sheet, or of each."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(_with_stand_ins(file)) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"{path.name} has no sheet {sheet!r}. Name one of {listing(book.sheet_names)}."
                )
            return {
                name: [
                    [cell.value + ERROR_MARK if type(cell) is CellError else cell for cell in row]
                    for row in book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                        skip_empty_area=False, preserve_errors=True
                    )
                ]
                for name in (book.sheet_names if sheet is None else [sheet])
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path.name} is not a workbook ({error}). Save it again as xlsx or CSV.") from None
