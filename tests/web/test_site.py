"""The whole site, under a sub-path of a real nginx with its stock settings."""

import csv
import functools
import html
import http.server
import io
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from urllib.parse import unquote

import pytest

from minigrad.course.content.steps import FILES, solution_source, starter_source
from minigrad.web import building
from tests.course.folders import course
from tests.course.teaching.test_teaching import RMSPROP
from tests.helpers import ROOT
from tests.playground import hosts
from tests.playground.visits import expect, visit

pytestmark = pytest.mark.slow
SCRIPT = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("sphinx")
    if not (shutil.which("npm") and shutil.which("nginx")):
        pytest.skip("npm or nginx is not installed")
    folder = tmp_path_factory.mktemp("www")
    (folder / "rmsprop.py").write_text(RMSPROP, "utf-8")
    command = [ROOT / "docs/build_site.py", "root/our class", "--exercise", "rmsprop.py"]
    printed = subprocess.check_output([sys.executable, *command], cwd=folder, text=True)
    assert printed.endswith("--directory 'root/our class'\n")
    return folder / "root/our class"


@pytest.fixture(scope="module")
def address(site):
    """Only the stock file's paths, its user and its list of sites are changed."""
    folder, port = site.parents[1], hosts.free_port()
    settings = Path("/etc/nginx/nginx.conf").read_text().replace("user www-data;", "")
    settings = re.sub(r"/(run|var/log/nginx)/", f"{folder}/", settings)
    server = f"server {{ listen 127.0.0.1:{port}; root {site.parent}; }}"
    (folder / "nginx.conf").write_text(
        settings.replace("include /etc/nginx/sites-enabled/*;", server)
    )
    command = ["nginx", "-c", folder / "nginx.conf", "-g", "daemon off; master_process off;"]
    with hosts.listening(command, port) as home:
        yield f"{home}our%20class/"


def code(page):
    return page.evaluate("ace.edit('editor').getValue()")


def paste(page, file, text):
    page.select_option("#file", f"{file}.py")
    page.evaluate("text => ace.edit('editor').setValue(text, -1)", text)


def result_of(page, button):
    page.click(button)
    expect(page.locator("#stop")).to_be_hidden(timeout=240_000)
    return page.inner_text("#result")


def test_a_student_works_by_keyboard_reloads_and_hands_in(browser, address, tmp_path):
    with visit(browser, f"{address}course/") as page:
        expect(page.locator("#lesson h1")).to_have_text("1. A slope by finite differences")
        page.focus("#skip")
        for keys in ("Enter", "Control+a"):
            page.keyboard.press(keys)
        page.keyboard.type("def slope(f, x, h=1e-5):\nreturn (f(x + h) - f(x - h)) / h")
        page.keyboard.press("Control+Enter")
        expect(page.locator("#result")).to_contain_text("Your slope is twice")
        expect(page.locator("#result details").first).to_contain_text("rise over run")
        page.keyboard.type(" / 2\n")
        page.keyboard.press("Shift+Tab")
        page.keyboard.insert_text(
            "import numpy as np\n" + solution_source("slopes").split("\n\n\n")[2]
        )
        page.keyboard.press("Control+Enter")
        expect(page.locator("#result")).to_contain_text("Step 1 passes.")
        for keys in ("Escape", "Tab"):
            page.keyboard.press(keys)
        expect(page.locator("#result")).to_be_focused()

        typed = code(page)
        page.goto(f"{address}course/#1-slopes.md")
        page.reload()
        expect(page.locator("#score")).to_have_text("1 of 14 pass")
        assert code(page) == typed
        with page.context.new_page() as other:
            other.goto(page.url)
            paste(other, "engine", solution_source("engine"))
            paste(other, "slopes", typed := f"# from the other tab\n{typed}")
            page.wait_for_function("text => ace.edit('editor').getValue() === text", arg=typed)
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(work := tmp_path / "work.zip")
    (row,) = csv.DictReader(io.StringIO(course("--mark", work).stdout))
    assert (row["steps_passed"], row["step_4"], row["step_5"]) == ("4", "1", "0")

    with visit(browser, f"{address}course/") as page:  # another computer
        page.wait_for_selector("#lesson h1")
        page.set_input_files("#chooser", work)
        expect(page.locator("#result")).to_contain_text("Loaded")
        assert code(page) == typed


def test_our_solutions_pass_every_step_and_their_pictures_show(browser, address, site):
    assert not any(b"self.beta * state" in path.read_bytes() for path in site.glob("course/*.*"))
    with visit(browser, f"{address}course/#13-gpt.md") as page:
        for file in FILES:
            paste(page, file, solution_source(file))
        assert "Step 14: rmsprop, in rmsprop.py, is yours" in result_of(page, "#check-all")
        expect(page.locator("#score")).to_have_text("13 of 14 pass")
        paste(page, "rmsprop", RMSPROP)
        page.click("#steps a:last-child")
        expect(page.locator("#lesson h1")).to_have_text("RMSprop")
        assert "Step 14 passes" in result_of(page, "#check")

        script = starter_source("gpt").replace("if __name", f"{solution_source('gpt')}\nif __name")
        paste(page, "gpt", script.replace("32, 48, 2000", "8, 8, 250"))
        assert "new rows are sorted right" in result_of(page, "#run")
        assert page.get_by_alt_text("attention.svg").evaluate("image => image.naturalWidth") > 300
        page.fill("#arguments", "lessons/12-attention.md")
        assert "Step 250 of 250" in result_of(page, "#run")
        paste(page, "repairs", starter_source("repairs").replace("= ...", '= "dead units"'))
        page.fill("#arguments", "4")
        assert "It overfits" in result_of(page, "#run")


def test_code_that_hangs_crashes_or_holds_markup_does_no_harm(browser, address):
    with visit(browser, f"{address}course/", is_quiet=False) as page:
        for source, words in [
            ("print('first')\nwhile True: pass", "loop that never ends"),
            ("import os\nos.abort()", "Python stopped"),
            (f'print("{SCRIPT}")\nraise ValueError("{SCRIPT}")', f"ValueError: {SCRIPT}"),
            ("input()", "EOFError"),
            (solution_source("slopes"), "Step 1 passes"),
        ]:
            paste(page, "slopes", source)
            assert words in (found := result_of(page, "#check"))
            assert "print(" not in source or "Your code printed" in found

        picture = f"<svg xmlns='http://www.w3.org/2000/svg'>{SCRIPT}</svg>"
        paste(page, "slopes", f'open("a.svg", "w").write("{picture}")\nraise OSError("{SCRIPT}")')
        assert f"OSError: {SCRIPT}" in result_of(page, "#run")
        paste(page, "slopes", "import numpy\nnumpy.asarray = numpy.sum = None")
        result_of(page, "#run")
        paste(page, "slopes", solution_source("slopes"))
        assert "Step 1 passes" in result_of(page, "#check")
        for source in (
            "while True: print('again')",
            "for i in range(3000): print(i)\nprint('again')\nwhile True: pass",
        ):
            paste(page, "slopes", source)
            page.click("#run")
            expect(page.locator("#result")).to_contain_text("again")
            result_of(page, "#stop")
            expect(page.get_by_text("You stopped it")).to_be_in_viewport()
        page.click("#run")  # while Python is starting again
        assert "You stopped it" in result_of(page, "#stop")
        assert page.evaluate("window.hacked") is None


def test_work_that_cannot_be_saved_or_loaded_says_so_at_once(browser, address, tmp_path):
    with visit(browser, f"{address}course/") as page:
        paste(page, "slopes", "x = 1")
        paste(page, "slopes", "# " + "x" * 6_000_000)  # more than a browser stores
        expect(page.locator("#alert")).to_contain_text("cannot save")
        paste(page, "slopes", "x = 2")
        expect(page.locator("#alert")).to_be_hidden()

        with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
            archive.writestr("notes.txt", "")
        (tmp_path / "cut.zip").write_bytes((tmp_path / "other.zip").read_bytes()[:20])
        (tmp_path / "slopes.py").write_text("x = 3", "utf-16")
        for name, words in [
            ("other.zip", "none of"),
            ("cut.zip", "whole zip"),
            ("slopes.py", "UTF-8"),
        ]:
            page.set_input_files("#chooser", tmp_path / name)
            expect(page.locator("#alert")).to_contain_text(words)
        (tmp_path / "slopes.py").write_text("x = 3")
        with page.expect_event("dialog") as asked:
            page.once("dialog", lambda dialog: dialog.dismiss())
            page.set_input_files("#chooser", tmp_path / "slopes.py")
        assert "replaces your slopes.py" in asked.value.message and code(page) == "x = 2"


def test_work_that_version_1_of_the_page_saved_still_opens(browser, address):
    with visit(browser, f"{address}index.html") as page:
        page.evaluate("""() => Object.assign(localStorage, {
            "minigrad-course-1/engine.py": "# mine", "minigrad-course-1/passed": "1",
        })""")
        page.get_by_text("take the course").click()
        expect(page.locator("#lesson h1")).to_contain_text("2. A node")
        assert code(page) == "# mine"


@pytest.mark.parametrize("size", [(1366, 768), (768, 1024), (1024, 768)])
def test_the_course_is_one_screen_and_its_pictures_load(browser, address, size):
    with visit(
        browser, f"{address}course/#12-attention.md", dict(zip(("width", "height"), size))
    ) as page:
        for part in ("#steps", "#lesson", "#editor", "#check", "#result"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        page.wait_for_function(
            "() => [...document.images].filter((x) => x.naturalWidth).length === 5"
        )
        page.get_by_role("link", name="a GPT", exact=True).click()
        expect(page.locator("#file")).to_have_value("gpt.py")


def test_the_playground_starts_and_makes_its_run_again_after_a_reload(browser, address):
    with visit(browser, f"{address}playground/") as page:
        expect(page.locator(".counter")).to_have_text(re.compile(r"step \d\d\d"))
        page.click("[name=code]")
        script = page.input_value("dialog textarea")
        shown = page.inner_text(".predictions")
        page.reload()
        page.click("[name=code]")
        assert page.input_value("dialog textarea") == script
        assert page.inner_text(".predictions") == shown


@pytest.mark.parametrize("where", ["course", "playground"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("missing", "error 404 for pyodide.asm.wasm"),
        ("other", "sent 4 bytes of pyodide.asm.wasm"),
        ("cut", "pyodide.asm.wasm broke off"),
        ("untyped", None),
    ],
)
def test_a_host_with_a_fault(browser, site, where, fault, words):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def guess_type(self, path):
            return "text/plain" if path.endswith((".wasm", ".mjs")) else super().guess_type(path)

        def do_GET(self):
            if fault == "untyped" or not self.path.endswith(".wasm"):
                return super().do_GET()
            self.send_response(404 if fault == "missing" else 200)
            self.send_header("Content-Length", "9999" if fault == "cut" else "4")
            self.end_headers()
            self.wfile.write(b"page")

    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=site)
    )
    home = f"http://127.0.0.1:{server.server_port}/{where}/"
    with hosts.running(server), visit(browser, home, is_quiet=False) as page:
        expect(page.locator("body")).to_contain_text(words or re.compile("Ready|training: loss"))


def test_the_manual_has_search_signatures_source_and_a_live_walkthrough(browser, address):
    with visit(browser, f"{address}search.html?q=clip_grad_norm_") as page:
        page.get_by_role("link", name="minigrad.nn.utils.clip_grad_norm_").click()
        entry = page.locator("dt", has_text="clip_grad_norm_")
        expect(entry).to_contain_text("max_norm: float")
        entry.get_by_text("[source]").click()
        expect(page.locator(":target")).to_contain_text(re.compile("def clip_grad_norm_|^@"))
        page.goto(f"{address}docs/seeing.html")
        page.frame_locator("iframe").locator("#next").click()
        expect(page.frame_locator("iframe").locator("#position")).to_contain_text("step 2")


def test_every_link_stays_inside_and_leads_somewhere_and_licences_go_along(site):
    for page in site.rglob("*.html"):
        for target in set(re.findall(r'<[^>]* (?:href|src)="([^"#?]+)', page.read_text("utf-8"))):
            if not target.startswith(("https://", "data:")):
                path = (page.parent / unquote(html.unescape(target))).resolve()
                assert path.exists() and site.resolve() in path.parents, (page, target)
    assert len(list(site.rglob("*.wasm"))) == 1
    for name in (
        "MPL-2.0",
        "numpy",
        "tqdm",
        "ace-builds",
        "markdown-it",
        "fflate",
        "furo",
        "sphinx",
    ):
        assert (site / f"licences/{name}.txt").stat().st_size > 500


@pytest.mark.parametrize("link", ["nowhere.md", "../minigrad/nowhere.py", "api.md#nowhere"])
def test_a_broken_link_fails_the_build(link, site, tmp_path):
    for name in ("docs", "examples", "minigrad", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "docs/adam.md").write_text(f"{(ROOT / 'docs/adam.md').read_text()}\n[x]({link})")
    script = "from build_site import *; MODULES[:] = ['.datasets']; add_manual(Path('site'))"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "docs", capture_output=True, text=True
    )
    assert done.returncode and "nowhere" in done.stderr


def test_the_course_can_be_built_alone(browser, site, tmp_path):
    assert course("--export", tmp_path / "alone").returncode == 0
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        hosts.running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server,
        visit(browser, f"http://127.0.0.1:{server.server_port}/alone/") as page,
    ):
        page.wait_for_selector("#lesson h1")
        assert "is yours to write" in result_of(page, "#check")
        expect(page.locator("#manual")).to_be_hidden()


def test_an_environment_without_pip_is_told_so(site, tmp_path):
    venv.create(tmp_path / "bare")
    script = "import building, pathlib; building.new_site(pathlib.Path('site')).__enter__()"
    command = [tmp_path / "bare/bin/python", "-B", "-c", script]
    done = subprocess.run(command, cwd=building.HERE, capture_output=True, text=True)
    assert "uv pip install pip" in done.stderr and "network" not in done.stderr
