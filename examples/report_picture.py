"""Photograph the top of a report for the README. It needs Playwright, and chromium on the path.

python examples/report.py && python examples/report_picture.py [report.html]
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

report = Path(sys.argv[1] if len(sys.argv) > 1 else "report.html").resolve()
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 800}, device_scale_factor=1.5)
    page.goto(report.as_uri())
    key = page.locator("#importance .key").bounding_box()
    top = {"x": 0, "y": 0, "width": 1000, "height": key["y"] + key["height"] + 20}
    shot = Image.open(io.BytesIO(page.screenshot(clip=top, full_page=True)))

path = Path(__file__).parents[1] / "docs" / "images" / "report.png"
shot.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
print(f"Saved {path}")
