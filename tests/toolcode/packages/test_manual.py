import re


def test_the_examples_run(wheel, start_python, tmp_path, manual):
    page = manual("packages")
    _, aliases, package, *examples = page.examples  # The first downloads a package, and has a test of its own.
    wheel("lab_tools", "1.0.0", {"lab_tools/__init__.py": package})
    wheel("lab_tools", "2.0.0", {"lab_tools/__init__.py": package.replace("0.25", "0.5")})
    (tmp_path / "manual.py").write_text("\n".join([aliases, *examples]), encoding="utf-8")

    process = start_python("import runpy; runpy.run_path('manual.py')")

    assert process.communicate()[0].splitlines() == re.findall(r"print\(.*\)  # (.*)", page.text)
    assert process.returncode == 0
