import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from handrail.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "opentelemetry_trace.py"


def test_a_drift_planted_in_a_trace_from_the_opentelemetry_sdk_is_found(tmp_path):
    file = tmp_path / "trace.json"
    lines = subprocess.check_output([sys.executable, EXAMPLE, file], text=True).splitlines()
    assert lines[:3] == ["researcher: verified", "writer: break", "editor: downstream"]
    assert CliRunner().invoke(main, ["check", str(file)]).exit_code == 1
    file.write_text(file.read_text().replace("$8,420", "$84.20"))
    assert CliRunner().invoke(main, ["check", str(file)]).exit_code == 0
