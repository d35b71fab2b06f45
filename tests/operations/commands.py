"""Running `handrail` in this process."""

import json

from click.testing import CliRunner

from handrail.cli import main


def handrail(*words, status=0, **variables):
    result = CliRunner().invoke(main, list(map(str, words)), env=variables, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(*words, **options):
    return [json.loads(line) for line in handrail(*words, "--json", **options).stdout.splitlines()]


def complaints(checks, level="fault"):
    return {check["part"]: check["message"] for check in checks if check["level"] == level}
