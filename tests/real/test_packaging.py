"""The image and `cargo install` each give a program that works away from the checkout."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from harness import ROOT, SAMPLE
from harness.browser import Ui, chromium, settle
from harness.documents import code_blocks
from harness.image import entrypoint, instructions
from harness.process import run
from harness.rows import assert_same_rows, expected_row, lines_of, read_dataset

# Shared with the checkout's builds, so that no dependency is compiled twice.
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BUILD_TIME = 1800


def cargo(*args, cwd=ROOT):
    run("cargo", *args, cwd=cwd, env={"CARGO_TARGET_DIR": str(TARGET)}, timeout=BUILD_TIME)


def copy_build_context(context):
    """With the files' times, by which Cargo sees that a build of the checkout is up to date."""
    everything, *exceptions = (ROOT / ".dockerignore").read_text().split()
    assert everything == "*" and all(line.startswith("!") for line in exceptions)
    context.mkdir()
    present = [line[1:] for line in exceptions if (ROOT / line[1:]).exists()]
    run("cp", "--archive", "--parents", *present, context, cwd=ROOT)


def test_the_image_runs_as_its_user_with_nothing_but_its_own_files(tmp_path):
    context = tmp_path / "context"
    copy_build_context(context)
    (context / "target").symlink_to(TARGET)
    for command in instructions("RUN"):
        if os.environ.get("IMAGE_PROFILE") == "dev":
            command = command.replace(" --release", "").replace("/release/", "/debug/")
        run("sh", "-c", command, cwd=context, timeout=BUILD_TIME)
    assert instructions("FROM")[-1] == "scratch" and instructions("COPY")[-1] == "--from=build /src/image /"
    root = context / "image"

    run(*entrypoint(root), "convert", "--policy=builtin:everything", "--output=/tmp/dataset", "--no-redact",
        stdin=SAMPLE.read_bytes())
    assert_same_rows(read_dataset(root / "tmp/dataset"), map(expected_row, lines_of(SAMPLE)))
    assert (root / "tmp/dataset").stat().st_uid != 0
    assert "BEGIN CERTIFICATE" in (root / "etc/ssl/certs/ca-certificates.crt").read_text()


def test_the_image_is_built_with_the_oldest_rust_that_is_promised():
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
    assert instructions("FROM")[0].startswith(f"rust:{package['rust-version']}-")


def from_the_package(folder):
    cargo("package", "--locked", "--no-verify", "--allow-dirty")
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
    name = f"{package['name']}-{package['version']}"
    # With the archive's old times, Cargo would take an earlier build for this one.
    run("tar", "--extract", "--touch", "--file", TARGET / f"package/{name}.crate", cwd=folder)
    return ["--path", folder / name]


def from_a_git_url(folder):
    run("git", "init", "--bare", "--initial-branch=main", folder / "origin")
    run("git", "fetch", "--update-shallow", ROOT, "HEAD:main", cwd=folder / "origin")
    return ["--git", (folder / "origin").as_uri(), "audit-proc"]


def readme_examples():
    """Those that end by themselves and need no more than the samples."""
    script = "".join(block for blocks in code_blocks("README.md", "sh").values() for block in blocks)
    script = re.sub(r"cargo run [^\n]*?-- |\S*target/release/audit-proc ", "audit-proc ", script.replace("\\\n", " "))
    needs_more = re.compile(r"^audit-proc (tail|serve|ui)|://|[ =]/\w")
    return [line for line in script.splitlines() if line.startswith("audit-proc ") and not needs_more.search(line)]


@pytest.mark.parametrize("source", [from_the_package, from_a_git_url])
def test_an_installed_program_runs_the_readmes_examples(tmp_path, source):
    # The profile has no bearing on which files are packaged, and optimising takes minutes.
    # A setting of its own keeps Cargo from later taking this build for the checkout's.
    cargo("install", "--debug", "--config=profile.dev.package.audit-proc.debug-assertions=false", "--locked",
          "--root", tmp_path, *source(tmp_path), cwd=tmp_path)
    elsewhere = tmp_path / "elsewhere"
    shutil.copytree(ROOT / "samples", elsewhere / "samples")

    for policy in ROOT.glob("rules/*.yaml"):
        shown = run(tmp_path / "bin/audit-proc", "policy", "show", policy.stem, cwd=elsewhere)
        assert shown.stdout == policy.read_bytes()
    assert readme_examples()
    for example in readme_examples():
        run("bash", "-o", "pipefail", "-c", example, cwd=elsewhere,
            env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})

    with Ui(elsewhere / "samples/incident.log.zst", program=tmp_path / "bin/audit-proc") as ui, chromium() as browser:
        page = browser.new_page()
        page.goto(ui.address())
        settle(page)
        assert "Grant of cluster-admin" in page.locator("article h1").inner_text()
        ui.stop()
