"""Formatted cells, and helpers that save and read workbooks."""

import datetime
from datetime import time, timedelta

import openpyxl

from fsdialog.formats import read

TIMESTAMP = datetime.datetime(2024, 3, 4, 14, 5, 9)
# The expected texts are LibreOffice's; test_libreoffice.py compares them.
FORMATTED_VALUES = [
    (0.1 + 0.2, "General", "0.3"),
    (447700900123, "General", "447700900123"),
    (True, "General", "TRUE"),
    (1234.5, '"£"#,##0.00', "£1,234.50"),
    (-1234.5, "$#,##0.00", "-$1,234.50"),
    (-5, "#,##0.00_);[Red](#,##0.00)", "(5.00)"),
    (12.5, "#,##0.00\\ [$€-1]", "12.50 €"),
    (12, '_($* #,##0.00_);_($* (#,##0.00);_($* "-"??_);_(@_)', "$12.00"),
    (0, '0;-0;"none"', "none"),
    (2.675, "0.00", "2.68"),
    (0.5, "#.##", ".5"),
    (0.125, "0.0%", "12.5%"),
    (7, "000", "007"),
    (2500000, '0.0,,"M"', "2.5M"),
    (12345, "0.00E+00", "1.23E+04"),
    (3, '0" days"', "3 days"),
    (3, 'General" kg"', "3 kg"),
    (5550100, "[<=9999999]###-####;(###) ###-####", "555-0100"),
    (2025550100, "[<=9999999]###-####;(###) ###-####", "(202) 555-0100"),
    (0.5, "# ?/?", "1/2"),
    (2.75, "# ??/??", "2 3/4"),
    (1.5, "# ?/8", "1 4/8"),
    (TIMESTAMP, "dd/mm/yyyy", "04/03/2024"),
    (TIMESTAMP, "d-mmm", "4-Mar"),
    (TIMESTAMP, "[$-409]dddd, mmmm d, yyyy", "Monday, March 4, 2024"),
    (TIMESTAMP, "m/d/yy hh:mm;@", "3/4/24 14:05"),
    (time(14, 5), "h:mm AM/PM", "2:05 PM"),
    (time(0, 2), "mm:ss", "02:00"),
    (time(0, 1, 2, 500_000), "mm:ss.0", "01:02.5"),
    (timedelta(hours=25, minutes=30), "[h]:mm", "25:30"),
    (timedelta(minutes=75, seconds=3), "[mm]:ss", "75:03"),
]


def save_workbook(path, rows, merged_ranges=()):
    """Save `rows` as xlsx at `path`. A cell is a value or a (value, number format) pair."""
    workbook = openpyxl.Workbook()
    for row_number, row in enumerate(rows, 1):
        for column, cell in enumerate(row, 1):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            workbook.active.cell(row_number, column, value).number_format = code
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    return path


def read_turns(path):
    return [turn for dialogue in read(path) for turn in dialogue.turns]
