"""The examples of docs/architecture.md, added to a copy of the source in the way that it describes."""

import re
import shutil

from tests.builders import ROOT

EXAMPLES = re.findall(
    r"```python\n# (trainstack/\S+)\.py\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL
)


def test_a_volume_kind_and_a_recipe_each_take_one_module_and_one_entry(files, tmp_path, monkeypatch):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "trainstack", source / "trainstack")
    shutil.copytree(ROOT / "components", source / "trainstack/components")
    for module, code in EXAMPLES:
        (source / f"{module}.py").write_text(code)
        index, name = (source / module).with_name("__init__.py"), re.search(r"class (\w+)", code)[1]
        entry = rf"from {module.replace('/', '.')} import {name}\n\g<0>{name}, "
        index.write_text(re.sub(r"(?m)^[A-Z]+: tuple.* = \(", entry, index.read_text()))
    monkeypatch.setenv("PYTHONPATH", str(source))

    files.write_stack(volumes={"weights": {"kind": "image", "reference": "example.com/weights:1"}})
    files.write_job(kind="notebook", command=None, notebook="eval.ipynb", mounts={"/weights": "weights"})
    refused = files.trainstack("check", "-s", "dev")
    assert refused.returncode == 1 and "notebook: is not in the job's folder" in refused.stdout + refused.stderr

    objects = files.write("jobs/dev/train/eval.ipynb", "{}").render()
    (pod,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Job")
    assert pod["containers"][0]["command"][:2] == ["papermill", "/job/eval.ipynb"]
    assert {"name": "weights", "image": {"reference": "example.com/weights:1"}} in pod["volumes"]
