"""What keeps the tree readable: small folders that explain themselves, and names that mean one thing."""

import re
from collections import defaultdict

import pytest
from sources import ROOT, source_files

MOST_MODULES = 20
LIBRARY = [(name, path) for name, path in source_files() if not name.startswith("keyrange.tools.")]


def modules_by_folder():
    folders = defaultdict(set)
    for _, path in source_files():
        if path.stem != "__init__":
            folders[path.parent].add(path.stem)
    return folders


def test_no_folder_is_crowded():
    assert {folder: len(names) for folder, names in modules_by_folder().items() if len(names) > MOST_MODULES} == {}


@pytest.mark.parametrize("folder", sorted(str(each.relative_to(ROOT)) for each in modules_by_folder()))
def test_a_folder_lists_its_modules_and_no_others(folder):
    text = (ROOT / folder / "__init__.py").read_text()
    listed = {name for names in re.findall(r"^(\w+(?:, \w+)*)  ", text, re.MULTILINE) for name in names.split(", ")}
    # Its modules are the commands that `engine --help` lists.
    assert listed == (set() if folder == "tools/commands" else modules_by_folder()[ROOT / folder])


def test_the_architecture_page_lists_every_folder_of_the_library():
    page = (ROOT / "docs/architecture.md").read_text()
    folders = {path.parent.relative_to(ROOT) for _, path in LIBRARY}
    assert [folder for folder in folders if len(folder.parts) <= 2 and f"`{folder}/`" not in page] == []


def test_no_two_classes_have_one_name():
    homes = defaultdict(set)
    # The service's models give their names to its OpenAPI document, where clients may depend on them.
    for name, path in (each for each in LIBRARY if each[0] != "keyrange.service.bodies"):
        for kind in re.findall(
            r"^(?:(?:cdef )?class|ctypedef (?:packed )?struct) (\w+)", path.read_text(), re.MULTILINE
        ):
            homes[kind].add(name)
    assert {kind: names for kind, names in homes.items() if len(names) > 1} == {}


def test_compiled_modules_use_no_private_names_but_their_own():
    """Ruff checks the Python files for the same."""
    for _, path in LIBRARY:
        if path.suffix == ".pyx":
            declarations = "".join(each.read_text() for each in path.parent.glob(f"{path.stem}.p*"))
            used = set(re.findall(r"(?<!\bself)(?<!\bsys)\.(_[a-z]\w*)", path.read_text()))
            assert [name for name in used if not re.search(rf"cdef .* {name}\b", declarations, re.MULTILINE)] == [], (
                path
            )
