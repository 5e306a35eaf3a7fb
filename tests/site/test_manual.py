"""The commands as users meet them: the tutorial, the officer's page, the overview and the networked demo."""

import os
import re
import runpy
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

import unpooled
from unpooled import analyses, cli
from unpooled.site.deployed.hub import free_port
from unpooled.site.deployed.policy import Policy
from unpooled.site.membership import HubTable, Party, RoleTable
from unpooled.site.study import Study

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs" / "deploy.md").read_text()


def test_the_tutorial_runs_as_written(tmp_path, nats_server):
    script = "\n".join(re.findall(r"```bash\n(.*?)```", TUTORIAL, re.DOTALL)).replace(
        "4222", str(free_port())
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}, "text": True}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-ec", script], start_new_session=True, **pipes, **options) as shell:
        try:
            output = shell.communicate(timeout=200)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0 and not re.search("Error|Warning|Traceback", output), output
    sites = {site: tmp_path / f"{site}.csv" for site in ("north", "south", "west")}
    expected = unpooled.simulate(tmp_path / "study.toml", sites).curve
    for folder in ("result", "north-result", "south-result", "west-result"):
        assert unpooled.load(tmp_path / folder).curve.equals(expected)


def test_the_manual_names_every_key():
    keys = [
        key for table in (Policy, HubTable, Party, RoleTable) for key in table.model_fields if key != "format"
    ]
    assert not [key for key in keys if not re.search(rf"`\[?{key}\]?`", TUTORIAL)]


def test_the_officers_tables_have_not_drifted(tmp_path):
    script = runpy.run_path(ROOT / "scripts" / "disclosure_tables.py")
    page = script["PAGE"].read_text()
    assert page == script["page"](), "run scripts/disclosure_tables.py"
    for name in analyses.NAMES:
        (folder := tmp_path / name).mkdir()
        text = f'name = "test"\n{analyses.named(name).demo(folder).table}\n[publication]\n'
        (folder / "study.toml").write_text(text)
        for each in Study.load(folder / "study.toml").disclosures:
            assert f"`{each.name}` | {each.what} | {each.readers} |" in page


def test_the_overview_lists_each_commands_own_summary_and_imports_nothing_slow():
    for group in cli.COMMANDS.values():
        for name, (module, summary) in group.items():
            assert getattr(import_module(f"unpooled.cli.{module}"), name).__doc__.splitlines()[0] == summary
            assert callable(getattr(unpooled, name))
    for arguments, slow in {"--help": "typer|difflib|numpy", "run --help": "numpy|pydantic|nats"}.items():
        command = [sys.executable, "-X", "importtime", "-m", "unpooled", *arguments.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert "Usage: unpooled" in done.stdout and not re.search(rf"\| +({slow})\b", done.stderr)


@pytest.mark.parametrize(("verb", "needless"), [("keygen", "pandas"), ("check", "nats")])
def test_an_offline_verb_imports_only_what_it_needs(verb, needless):
    program = f"import sys, unpooled; unpooled.{verb}; assert {needless!r} not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_misspelt_command_gets_the_nearest(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["aprove"])
    assert "Did you mean 'approve'" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
def test_the_networked_demo_equals_the_pooled_results_and_leaves_no_process(tmp_path, nats_server):
    shown = unpooled.demo(tmp_path / "demo", network=True)
    assert list(shown) == list(analyses.NAMES)
    for each in shown.values():
        assert each.agreement.equal and each.result.run.mode == "deployed" and each.report.exists()
    children = "".join(file.read_text() for file in Path("/proc/self/task").glob("*/children")).split()
    assert not [child for child in children if b"tether" in Path(f"/proc/{child}/cmdline").read_bytes()]
