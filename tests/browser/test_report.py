"""Opens reports in headless Chromium, and checks their figures, layout and requests.

    BOARDCHECK_COMMAND=target/release/boardcheck python tests/browser/test_report.py

Needs playwright, skl2onnx and scikit-learn, and `chromium` on PATH or its path in CHROMIUM.
"""

import json
import math
import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, Literal

import numpy as np
from playwright.sync_api import Browser, Locator, Page, sync_playwright
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

ROOT = Path(__file__).resolve().parents[2]
PHONE_CSV = ROOT / "tests/fixtures/report/phone.csv"
INT8, FLOAT = ROOT / "testdata/digits-int8.tflite", ROOT / "testdata/digits-float.tflite"
DIGITS = ROOT / "testdata/digits"
DETECTOR = ROOT / "tests/fixtures/run/detector"
QUICK = ["--repeat", "2", "--number", "3"]
MARKUP = "<img src=x onerror=alert(1)>&amp;{{7}}"
MODELS = ["person", "keywords", MARKUP]
TARGETS = ["cpu", "npu", "dsp", "gpu", "cortex-a53-xnnpack", "mcu"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def boardcheck(*arguments: str | Path, status: int = 0) -> None:
    command = shlex.split(os.environ.get("BOARDCHECK_COMMAND", "boardcheck"))
    no_board_answers = {**os.environ, "BOARDCHECK_SSH": "false"}
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, env=no_board_answers)
    assert done.returncode == status, done.stderr


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def rows(table: Locator) -> list[list[str]]:
    return table.locator("tbody tr").evaluate_all("all => all.map(r => [...r.cells].map(c => c.textContent))")


class Reports(unittest.TestCase):
    browser: Browser
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        assert chromium, "put chromium on PATH, or its path in CHROMIUM"
        playwright = cls.enterClassContext(sync_playwright())
        cls.browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        cls.addClassCleanup(cls.browser.close)

        files = [folder / f"{name}.json" for name in ["int8", "float", "comparison", "bench"]]
        boardcheck("run", INT8, "-d", DIGITS, "--min-accuracy", "0.9", "--json", files[0])
        boardcheck("run", FLOAT, "-d", DIGITS, "--require-correct", "--json", files[1], status=1)
        boardcheck("compare", FLOAT, INT8, "-d", DIGITS, "--layers", "--json", files[2])
        boardcheck("bench", INT8, "--batch", "1,10", "--profile", *QUICK, "--json", files[3])
        boardcheck("report", *files, PHONE_CSV, "--output", folder / "all.html")

    def open(
        self, name: str, width: int = 1280, scheme: Literal["light", "dark"] = "light", unfold: bool = True
    ) -> Page:
        """The test fails if the page asks for anything, or if the browser refuses it anything."""
        page = self.browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        address = (self.folder / name).as_uri()
        requests: list[str] = []
        complaints: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        if unfold:
            page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
        page.wait_for_load_state("networkidle")
        self.addCleanup(page.close)
        self.assertEqual([url for url in requests if not url.startswith("data:")], [address])
        self.assertEqual(complaints, [])
        return page

    def test_verdicts_come_first_and_accuracy_is_the_records(self) -> None:
        page = self.open("all.html")
        verdicts = rows(page.locator("section").first)
        self.assertEqual([row[0] for row in verdicts], ["FAIL", "PASS", "not judged"])

        cases = read_json(self.folder / "int8.json")["cases"]
        labels, predictions = [case["label"] for case in cases], [case["top5"][0]["class"] for case in cases]
        expected = confusion_matrix(labels, predictions)
        run = page.locator("section.run").first
        shown = [[int(cell) for cell in row[1:]] for row in rows(run.locator(".matrix"))]
        self.assertEqual(shown, expected.tolist())
        self.assertEqual(run.locator("strong").first.inner_text(), f"{expected.trace() / len(cases):.2%}")
        widths = run.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
        self.assertEqual(len(widths), len(cases) - expected.trace())
        self.assertGreater(min(widths), 0)

        pairs = read_json(self.folder / "comparison.json")["layers"]["pairs"]
        levels = ["exact" if pair["sqnr_db"] is None else f"{pair['sqnr_db']:.1f} dB" for pair in pairs]
        self.assertEqual([row[2] for row in rows(page.locator(".layers"))], levels)
        self.assertEqual(page.locator("section.runs circle").count(), 2)

    def test_ratios_are_in_words_and_colours_and_the_page_fits(self) -> None:
        backgrounds = set()
        schemes: list[Literal["light", "dark"]] = ["light", "dark"]
        for width, scheme in zip([1280, 360], schemes, strict=True):
            page = self.open("all.html", width, scheme)
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            for text, strongest in [("1.49x faster", 1), ("1.20x slower", 0)]:
                cell = page.locator("td", has_text=text).first
                colour = cell.evaluate("cell => getComputedStyle(cell).color.match(/\\d+/g).map(Number)")
                self.assertEqual(np.argmax(colour), strongest)
        self.assertEqual(len(backgrounds), 2)
        gpu = rows(page.locator("section:has(h2:has-text('GPU')) .summary"))
        self.assertEqual(
            [row[:3] + row[6:8] for row in gpu if row[2] == "iree"],
            [
                ["example_net", "fp32", "iree", "9.00", "1.20x slower"],
                ["example_net_fp16", "fp16", "iree", "3.20", "1.25x faster"],
            ],
        )

    def test_forests_make_a_family_on_a_log_axis(self) -> None:
        features, labels = load_iris(return_X_y=True)
        sizes = range(5, 51, 5)
        models = [self.folder / f"forest_{trees}.onnx" for trees in sizes]
        for trees, path in zip(sizes, models, strict=True):
            forest = RandomForestClassifier(trees, random_state=0).fit(features, labels)
            path.write_bytes(to_onnx(forest, features[:1].astype(np.float32)).SerializeToString())
        ours, theirs = self.folder / "forests.json", self.folder / "forests.csv"
        boardcheck("bench", *sorted(models), *QUICK, "--json", ours)
        lines = [f"forest_{trees},other,1,cpu,{trees / 10},1000" for trees in sizes]
        theirs.write_text(
            "\n".join(["model,runtime,threads,driver/delegate,latency (ms),vmhwm (KB)", *lines])
        )
        boardcheck("report", ours, theirs, "--output", self.folder / "forests.html")

        figure = self.open("forests.html").locator("figure", has_text="forest_N")
        self.assertEqual(figure.locator("li").all_inner_texts(), ["tract", "other"])
        medians = {
            row["model"]: row["measurement"]["latency_ms"]["median"] for row in read_json(ours)["rows"]
        }
        times = [medians[f"forest_{trees}"] for trees in sizes] + [trees / 10 for trees in sizes]
        dots = figure.locator("circle").evaluate_all(
            "all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value])"
        )
        # Right with the trees and up with the logarithm of the time, to a pixel.
        for axis, values, direction in [
            (0, [*sizes, *sizes], 1),
            (1, [math.log(time) for time in times], -1),
        ]:
            pixels = np.array(dots)[:, axis]
            line = np.polyfit(values, pixels, 1)
            self.assertGreater(line[0] * direction, 1)
            self.assertLess(np.abs(np.polyval(line, values) - pixels).max(), 1.5)

    def detector_page(self, name: str, command: str, *arguments: str | Path, status: int = 0) -> Any:
        """Writes NAME.html, and gives the same result's JSON."""
        data: list[str | Path] = ["-d", DETECTOR / "parts.csv", "--class-names", DETECTOR / "names.txt"]
        html, record = self.folder / f"{name}.html", self.folder / f"{name}.json"
        boardcheck(command, *arguments, *data, "--html", html, "--json", record, status=status)
        return read_json(record)

    def test_failures_filter_by_class_and_the_roc_curve_is_scikit_learns(self) -> None:
        cases = self.detector_page("detector", "run", DETECTOR / "model.onnx", "--threshold", "0.1")["cases"]
        labels = np.array([case["label"] for case in cases])
        scores = np.array([case["scores"][1] for case in cases])
        wrong = np.flatnonzero((scores >= 0.1) != labels)
        distance = np.abs(scores - 0.1) / np.where(scores < 0.1, 0.1, 0.9)
        gravest_first = wrong[np.argsort(-distance[wrong], kind="stable")]
        for width in (1280, 360):
            page = self.open("detector.html", width)
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
            auc = page.locator(".tiles div", has_text="ROC AUC").locator("strong").inner_text()
            self.assertEqual(auc, f"{roc_auc_score(labels, scores):.2%}")
            for choice, classes in [("1", [1]), ("0", [0]), ("all", [0, 1])]:
                page.get_by_label("Class").select_option(choice)
                shown = page.locator(".cases tbody tr:visible td:first-child").all_inner_texts()
                self.assertEqual(shown, [str(case) for case in gravest_first if labels[case] in classes])
            for table in (".thresholds", ".cases"):
                fits = "table => table.offsetWidth <= table.parentNode.offsetWidth"
                self.assertTrue(page.locator(table).evaluate(fits), table)

        line = page.locator("figure", has_text="ROC curve").locator("polyline[stroke-width='2']")
        pixels = np.array(line.evaluate("line => [...line.points].map(point => [point.x, point.y])"))
        drawn = (pixels - pixels[0]) / (pixels[-1] - pixels[0])
        true = np.column_stack(roc_curve(labels, scores, drop_intermediate=False)[:2])
        self.assertGreater(len(drawn), 50)
        self.assertLess(np.abs(drawn[:, None] - true).max(axis=2).min(axis=1).max(), 0.01)

    def test_a_comparison_leads_with_the_answer_and_the_broken_cases(self) -> None:
        models = [DETECTOR / "model.onnx", DETECTOR / "model-int8.onnx"]
        gates = ["--threshold", "0.6", "--max-drop", "1%", "--max-class-drop", "10%"]
        accuracy = self.detector_page("review", "compare", *models, *gates, status=1)["accuracy"]
        for width in (1280, 360):
            page = self.open("review.html", width)
            self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
            verdicts, review = page.locator("section").nth(0), page.locator("section").nth(1)
            self.assertEqual([row[0] for row in rows(verdicts)], ["FAIL", "PASS, undecided"])
            lead = review.locator(".lead").inner_text()
            self.assertRegex(lead, f"^Worse: .* {accuracy['lost']} broken and {accuracy['gained']} fixed")
            before, after = (f"{accuracy[side] / 2000:.2%}" for side in ("a_correct", "b_correct"))
            self.assertEqual(rows(review)[0][:3], ["top-1 accuracy", before, after])
            self.assertIn("FAIL", rows(review)[1][4])
            self.assertTrue(
                review.locator("table").evaluate("t => t.offsetWidth <= t.parentNode.offsetWidth")
            )
            titles = [title.split()[0] for title in review.locator("h3").all_inner_texts()]
            self.assertEqual(titles[:2], ["Broken", "Fixed"])
            self.assertTrue(page.locator("article p").first.inner_text().startswith("Broken."))
            page.get_by_label("Class").select_option("0")
            self.assertEqual(page.locator(".cases tbody tr:visible").count(), accuracy["gained"])

    def test_releases_benchmarks_and_sizes_fit(self) -> None:
        records, benchmarks = [], []
        for tag, model in [("v1", FLOAT), ("v2", INT8)]:
            records.append(self.folder / f"{tag}.json")
            benchmarks.append(self.folder / f"{tag}-bench.json")
            boardcheck("run", model, "-d", DIGITS, "--tag", tag, "--json", records[-1])
            boardcheck("bench", model, "--profile", *QUICK, "--tag", tag, "--json", benchmarks[-1])
        boardcheck("report", *records, *benchmarks, "--output", self.folder / "releases.html")
        boardcheck("compare", *benchmarks, "--html", self.folder / "changes.html")
        boardcheck("inspect", INT8, "--html", self.folder / "memory.html")
        for name in ("releases", "changes", "memory"):
            for width in (1280, 360):
                page = self.open(f"{name}.html", width)
                self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width, name)
                self.assertGreater(page.locator(f"table.{name} tbody tr:visible").count(), 0, name)
        table = self.open("releases.html").locator("table.releases").first
        self.assertEqual([row[0] for row in rows(table)], ["v1", "v2"])

    def night(self, name: str, faults: str = "", status: int = 0) -> None:
        """Writes NAME.html and NAME.json for three models on six targets. `faults` are the last model's."""
        suite = self.folder / "rack.toml"
        defaults = f"[defaults]\nmodel = '{INT8}'\ndata = '{DIGITS}'\nsample = 50\nmin-accuracy = 0.6\n"
        targets = "".join(f"[target.{target}]\n" for target in TARGETS)
        tests = "".join(f"[[test]]\nname = '{model}'\n" for model in MODELS)
        suite.write_text(defaults + targets + tests + faults)
        html, results = self.folder / f"{name}.html", self.folder / f"{name}.json"
        flags = ["--board-retries", "0", "--tag", name + MARKUP]
        boardcheck("check", suite, *flags, "--html", html, "--json", results, status=status)

    def assert_fits(self, name: str, width: int) -> None:
        page = self.open(name, width)
        self.assertEqual(page.evaluate("document.documentElement.scrollWidth"), width)
        self.assertTrue(page.locator(".grid").evaluate("t => t.offsetWidth <= t.parentNode.offsetWidth"))
        self.assertEqual(page.locator("script, [onerror]").count(), 0)

    def test_a_green_night_is_one_screen(self) -> None:
        self.night("green")
        for width in (1280, 360):
            page = self.open("green.html", width, unfold=False)
            self.assertEqual(rows(page.locator("table").first), [[name] + ["passed"] * 6 for name in MODELS])
            self.assertLess(page.locator(".grid").evaluate("grid => grid.getBoundingClientRect().bottom"), 800)
            self.assertLess(page.evaluate("document.documentElement.scrollHeight"), 1200)
            self.assert_fits("green.html", width)
        page.get_by_text("What passed").click()
        page.get_by_text("person (npu on local): passed").click()
        self.assertEqual(page.locator("li:visible", has_text="PASS min-accuracy").count(), 1)

    def test_a_red_night_and_its_history_lead_with_the_causes(self) -> None:
        faults = "target.npu.mean = 250\ntarget.npu.std = 255\ntarget.dsp.boards = 'dsp.lab'\n"
        self.night("before")
        self.night("red", faults, status=2)
        nights = [self.folder / f"{name}.json" for name in ("red", "before")]
        boardcheck("report", *nights, "--output", self.folder / "nights.html")
        cells = [MARKUP, "passed", "FAILED: accuracy too low", "ERROR: board down", *["passed"] * 3]
        schemes: list[Literal["light", "dark"]] = ["light", "dark"]
        for width, scheme in zip([1280, 360], schemes, strict=True):
            for name in ("nights.html", "red.html"):
                self.assert_fits(name, width)
                page = self.open(name, width, scheme, unfold=False)
                self.assertEqual(rows(page.locator("table").first)[2], cells)
            colours = page.locator(".grid tr:last-child td").evaluate_all(
                "all => all.slice(1, 4).map(cell => getComputedStyle(cell).backgroundColor)"
            )
            self.assertEqual(len(set(colours)), 3)
            self.assertIn("16 passed, 1 failed, 1 could not be done", page.locator("h1").inner_text())
            failed, down = page.locator(".failures summary:visible").all()
            self.assertRegex(failed.inner_text(), r"\(npu on local\): accuracy too low: .* minimum of 60%")
            self.assertIn("(dsp on dsp.lab): board down", down.inner_text())
            failed.click()
            self.assertEqual(page.locator("li:visible", has_text="FAIL min-accuracy").count(), 1)
        # On a phone the grid has no head, so each cell names its target.
        label = "cell => getComputedStyle(cell, '::before').content"
        self.assertEqual(page.locator(".grid .bad").evaluate(label), '"npu"')

        series = self.open("nights.html").locator("section", has_text=f"{MARKUP} (npu)")
        self.assertEqual(series.locator("figcaption").all_inner_texts(), ["Accuracy", "Latency", "Activations"])
        dots = series.locator("figure").first.locator("circle")
        before, after = dots.evaluate_all("all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value])")
        self.assertTrue(before[0] < after[0] and before[1] < after[1], "the accuracy falls to the right")

    def test_names_stay_text(self) -> None:
        model, names, data = (self.folder / name for name in [f"{MARKUP}.tflite", "names.txt", "data"])
        shutil.copy(INT8, model)
        names.write_text("".join(f"{MARKUP}{digit}\n" for digit in range(10)))
        data.mkdir()
        shutil.copy(min((DIGITS / "3").iterdir()), data / f'"{MARKUP}.png')
        files = [self.folder / name for name in ["names.json", "names-bench.json", "names.csv"]]
        boardcheck("run", model, "-d", data, "--class-names", names, "--json", files[0])
        labels = self.folder / "labels.txt"
        labels.write_text("5\n")
        boardcheck(
            "run",
            model,
            "-d",
            data,
            "--class-names",
            names,
            "-l",
            labels,
            "--html",
            self.folder / "wrong.html",
        )
        page = self.open("wrong.html")
        self.assertEqual(page.locator("script, [onerror]").count(), 0)
        for place in ["option", ".cases td", ".classes td"]:
            self.assertGreater(page.locator(place, has_text=MARKUP).count(), 0, place)
        boardcheck("bench", model, "--batch", "1,2", *QUICK, "--json", files[1], "--csv", files[2])
        boardcheck("report", *files, "--output", self.folder / "names.html")

        page = self.open("names.html")
        self.assertEqual(page.locator("script, [onerror]").count(), 0)
        self.assertEqual(page.locator("img").get_attribute("alt"), f'Case 0: "{MARKUP}.png')
        for place in ["h2", "h4", ".ranking li", ".summary td", "figcaption", "svg text"]:
            self.assertGreater(page.locator(place, has_text=MARKUP).count(), 0, place)


if __name__ == "__main__":
    unittest.main()
