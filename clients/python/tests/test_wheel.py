import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_wheel_builds_from_a_git_url_and_runs_the_readme_with_no_rust(app, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "target", "node_modules", "__pycache__"))
    for step in ["init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"]:
        subprocess.run(["git", *step.split()], cwd=clone, check=True, capture_output=True)
    # A debug build, which shares what the other tests have compiled.
    building = {**os.environ, "CARGO_TARGET_DIR": str(ROOT / "target"), "MATURIN_PEP517_ARGS": "--profile dev --strip"}
    url = f"git+{clone.as_uri()}#subdirectory=clients/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, url], env=building, check=True
    )

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    scripts = tmp_path / "venv/bin"
    env = {**os.environ, "PATH": "/nowhere", "LIVELITE_BINARY": ""}
    subprocess.run([scripts / "pip", "install", "-q", *tmp_path.glob("*.whl")], env=env, check=True)
    assert subprocess.check_output([scripts / "livelite", "--version"]).startswith(b"livelite ")

    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    with subprocess.Popen(
        [scripts / "python", "-uc", code], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
    ) as program:
        try:
            assert program.stdout.readline() == "[]\n"
            app.execute("INSERT INTO tasks VALUES (9, 7, 'hello')")
            assert "hello" in program.stdout.readline()
        finally:
            program.kill()
