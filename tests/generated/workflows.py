"""This repository runs the workflows that `trainstack init` writes."""

from trainstack.project.scaffold import project_files


def files():
    return {path: text for path, text in project_files("trainstack", "local").items() if path.startswith(".github/")}
